"""An ordinary PySpark job. The README has the command that runs it with Weir."""

import os

from pyspark.sql import SparkSession

spark = SparkSession.builder.getOrCreate()
orders = spark.read.format("delta").load(os.path.abspath("examples/orders")).where("total > 100")
orders.explain()
orders.show()
