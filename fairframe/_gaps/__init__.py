"""Gaps in a number, such as pay, and how much of them other columns explain."""
