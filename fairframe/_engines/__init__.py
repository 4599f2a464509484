"""One machine and Spark. This file imports nothing: see `spark/tasks.py`."""
