"""A scheduled job from Parquet to Parquet that publishes only a table that passes its gate.

    python examples/etl_job.py 'raw/*.parquet' published/

The input needs the Adult census table's `race`, `sex` and `income`; change GROUPS for your own.
It streams, so it may be larger than memory.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import fairframe as ff

GROUPS = {"sensitive": ["race", "sex"], "label": "income", "favorable": ">50K"}


def run(source: str, published: Path) -> None:
    published.mkdir(parents=True, exist_ok=True)
    # On the same disk, so that publishing is a rename and readers never see a failed run.
    with TemporaryDirectory(prefix=".staging-", dir=published) as folder:
        table, record = Path(folder, "train.parquet"), Path(folder, "_record.json")
        ff.write(ff.rebalance(ff.scan(source), **GROUPS, record=record), table)

        # The gate reads what was written. A group with too few favorable rows to grow fails it.
        audit = ff.audit(table, **GROUPS)
        print(audit)
        audit.check(impact_ratio=0.8, min_rows=30)

        for file in (table, record):
            file.replace(published / file.name)


if __name__ == "__main__":
    try:
        run(sys.argv[1], Path(sys.argv[2]))
    except ff.FairnessCheckError as failure:
        sys.exit(str(failure))
