package org.apache.spark.sql.weir

import org.apache.spark.SparkContext

object TestInternals {
  def drainListeners(spark: SparkContext) = spark.listenerBus.waitUntilEmpty()
}
