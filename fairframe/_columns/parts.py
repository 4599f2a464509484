from fairframe._columns.splitting import deal_folds, hold_out

__all__ = ["deal_folds", "hold_out"]
