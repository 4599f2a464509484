"""A Spark job from Parquet to Parquet that writes nothing unless its input passes a gate.

    spark-submit examples/spark_job.py raw/ balanced/

The input needs the Adult census table's `race`, `sex` and `income`; change GROUPS for your own.
Every executor needs fairframe installed. docs/spark.md says how to size the cluster.
"""

import sys

from pyspark.sql import SparkSession

import fairframe as ff

GROUPS = {"sensitive": ["race", "sex"], "label": "income", "favorable": ">50K"}
LEAST_RATIO = 0.1  # Adult's is 0.17. Far below the usual, suspect a fault upstream.


def run(spark: SparkSession, source: str, destination: str) -> None:
    rows = spark.read.parquet(source)

    # The gate reads the real rows: rebalancing would close any gap, however it came about.
    audit = ff.audit(rows, **GROUPS)
    print(audit)
    audit.check(impact_ratio=LEAST_RATIO, min_rows=30)

    ff.rebalance(rows, **GROUPS).write.parquet(destination)


if __name__ == "__main__":
    with SparkSession.builder.appName("fairframe").getOrCreate() as session:
        try:
            run(session, sys.argv[1], sys.argv[2])
        except ff.FairnessCheckError as failure:
            sys.exit(str(failure))
