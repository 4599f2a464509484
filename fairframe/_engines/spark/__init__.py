"""Spark as an engine: it counts rows and moves them, and the code of one machine does the rest.

PySpark is imported inside functions only, so that these modules load without it. Rows cross to
Python through `mapInArrow` alone, which every release since 3.5 has, on Spark Connect too.
"""
