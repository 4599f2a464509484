"""Spark as an engine: it counts rows and moves them, and the code of one machine does the rest.

PySpark is imported inside functions only, so that these modules load without it.
"""
