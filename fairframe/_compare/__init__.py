"""`compare`. The defaults are here so that `--help` loads no model."""

from typing import Final

from fairframe._options import METHOD

METHODS: Final = ("none", "drop-sensitive", "reweigh", "smote", METHOD, "tune", "parity")
REPEATS = 10
