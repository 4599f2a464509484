"""A Spark session that listens on loopback only, and leaves no process behind."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

ROOT = Path(__file__).parents[2]
LOOPBACK = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost"}
SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "2",
}


@contextmanager
def local_spark(master, settings):
    import pyspark
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    with TemporaryDirectory() as home:
        # A local cluster writes into its home, which would otherwise be the installed package.
        for part in ("bin", "jars", "python"):
            Path(home, part).symlink_to(Path(pyspark.__file__).with_name(part))
        environment = {"PYSPARK_PYTHON": sys.executable, "SPARK_HOME": home}
        with patch.dict(os.environ, LOOPBACK | environment):
            paths = {"spark.executorEnv.PYTHONPATH": str(ROOT), "spark.sql.warehouse.dir": home}
            builder = SparkSession.builder.master(master).config(map=SETTINGS | paths | settings)
            spark = builder.getOrCreate()
        spark.sparkContext.setLogLevel("OFF")
        gateway = SparkContext._gateway
        try:
            yield spark
        finally:
            spark.stop()
            gateway.shutdown()
            gateway.proc.stdin.close()  # The JVM ends when its input does.
            gateway.proc.wait()
            SparkContext._gateway = SparkContext._jvm = None
