"""`tune`, and the replay of its targets. The defaults are here so that `--help` loads no model."""

IMPACT_RATIO = 0.8  # The four-fifths rule.
SAMPLE = 50_000
