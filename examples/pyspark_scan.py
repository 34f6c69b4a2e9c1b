import os

from delta import configure_spark_with_delta_pip
from pyspark.sql import SparkSession

jar = os.environ.get("WEIR_JAR", "spark/target/weir-spark-4.1_2.13-0.1.0.jar")
extensions = "io.delta.sql.DeltaSparkSessionExtension,weir.spark.WeirExtension"
builder = (
    SparkSession.builder.config("spark.jars", jar)
    .config("spark.sql.extensions", extensions)
    .config("spark.sql.catalog.spark_catalog", "org.apache.spark.sql.delta.catalog.DeltaCatalog")
)
spark = configure_spark_with_delta_pip(builder).getOrCreate()

orders = spark.read.format("delta").load(os.path.abspath("examples/orders")).where("total > 100")
orders.explain()
orders.show()
