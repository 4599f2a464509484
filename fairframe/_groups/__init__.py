"""Groups and outcomes, their counts, and the targets that follow from those."""
