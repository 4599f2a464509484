"""How valid, how realistic and how revealing the new rows of a rebalanced table are."""
