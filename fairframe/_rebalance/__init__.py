"""The functions that change a table: `rebalance`, `plan`, `reweigh`, `split` and `Rebalancer`."""
