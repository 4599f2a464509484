"""The defaults of `compare` and `tune`, apart so that `fairframe --help` loads no model."""

from fairframe._options import METHOD

CONTENDERS = ("none", "drop-sensitive", "reweigh", "smote", METHOD, "tune", "parity")
REPEATS = 10
IMPACT_RATIO = 0.8
SAMPLE = 50_000
