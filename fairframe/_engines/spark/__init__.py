"""Spark as an engine: it counts rows and moves them, and the code of one machine does the rest.

Rows cross to Python by `mapInArrow` alone, which every release since 3.5 has, on Spark Connect too.
"""
