"""From a table to counts by group, and from counts to plans, weights and splits."""
