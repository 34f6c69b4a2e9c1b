"""The jars of Weir's Spark plugin, which `weir.spark.configure` chooses from."""
