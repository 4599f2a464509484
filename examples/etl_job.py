"""A scheduled job from Parquet to Parquet that publishes only if its input passes a gate.

    python examples/etl_job.py 'raw/*.parquet' published/

The input needs the Adult census table's `race`, `sex` and `income`; change GROUPS for your own.
It streams, so it may be larger than memory. The first run that passes becomes the baseline of the
later ones: delete `_baseline.json` to accept a change.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import fairframe as ff

GROUPS = {"sensitive": ["race", "sex"], "label": "income", "favorable": ">50K"}


def run(source: str, published: Path) -> None:
    rows, baseline = ff.scan(source), published / "_baseline.json"

    # The gate reads the real rows: rebalancing would close any gap, however it came about.
    audit = ff.audit(rows, **GROUPS)
    print(audit)
    audit.check(impact_ratio=0.1, baseline=baseline if baseline.exists() else None, min_rows=30)

    published.mkdir(parents=True, exist_ok=True)
    # On the same disk, so that publishing is a rename and readers never see a failed run.
    with TemporaryDirectory(prefix=".staging-", dir=published) as folder:
        table, record = Path(folder, "train.parquet"), Path(folder, "_record.json")
        ff.write(ff.rebalance(rows, **GROUPS, record=record), table)
        for file in (table, record):
            file.replace(published / file.name)
    if not baseline.exists():
        audit.to_json(baseline)


if __name__ == "__main__":
    try:
        run(sys.argv[1], Path(sys.argv[2]))
    except ff.FairnessCheckError as failure:
        sys.exit(str(failure))
