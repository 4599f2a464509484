"""From counts to rates, intervals and reports."""
