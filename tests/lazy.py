"""How an error in a lazy result arrives."""

import polars as pl

from fairframe import FairframeError

# Polars 1 wraps it in an error of its own, with our message inside.
LAZY_ERROR = (
    (FairframeError, pl.exceptions.ComputeError) if pl.__version__ < "2" else FairframeError
)
