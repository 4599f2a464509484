"""A Spark job from Parquet to Parquet that fails unless the table it wrote passes its gate.

    spark-submit examples/spark_job.py raw/ balanced/

The input needs the Adult census table's `race`, `sex` and `income`; change GROUPS for your own.
Every executor needs fairframe installed. docs/spark.md says how to size the cluster.
"""

import sys

from pyspark.sql import SparkSession

import fairframe as ff

GROUPS = {"sensitive": ["race", "sex"], "label": "income", "favorable": ">50K"}


def run(spark: SparkSession, source: str, destination: str) -> None:
    ff.rebalance(spark.read.parquet(source), **GROUPS).write.parquet(destination)

    # The gate reads what was written. A group with too few favorable rows to grow fails it.
    audit = ff.audit(spark.read.parquet(destination), **GROUPS)
    print(audit)
    audit.check(impact_ratio=0.8, min_rows=30)


if __name__ == "__main__":
    with SparkSession.builder.appName("fairframe").getOrCreate() as session:
        try:
            run(session, sys.argv[1], sys.argv[2])
        except ff.FairnessCheckError as failure:
            sys.exit(str(failure))
