"""scikit-learn models on Polars frames, for the methods and checks that need one."""
