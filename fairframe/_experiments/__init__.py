"""Experiments with models: `compare` and `tune`."""
