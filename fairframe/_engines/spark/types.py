from fairframe._engines.spark.batches import polars_dtype, spark_type_name

__all__ = ["polars_dtype", "spark_type_name"]
