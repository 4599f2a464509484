"""`compare`. The defaults are here so that `--help` loads no model."""

from fairframe._options import METHOD

METHODS = ("none", "drop-sensitive", "reweigh", "smote", METHOD, "tune", "parity")
REPEATS = 10
