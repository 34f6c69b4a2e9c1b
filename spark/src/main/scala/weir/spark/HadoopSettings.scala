package weir.spark

import org.apache.hadoop.conf.Configuration
import org.apache.spark.SparkContext
import org.apache.spark.broadcast.Broadcast

/**
 * A Hadoop configuration to send to tasks. Hadoop's own serialization is slow, because it
 * compresses each entry.
 */
private[spark] class HadoopSettings private (keysAndValues: Array[String]) extends Serializable {
  @transient lazy val configuration: Configuration = {
    val all = new Configuration(false)
    keysAndValues.grouped(2).foreach(entry => all.set(entry(0), entry(1)))
    all
  }
}

private[spark] object HadoopSettings {
  def broadcast(spark: SparkContext, hadoop: Configuration): Broadcast[HadoopSettings] = {
    val all = Array.newBuilder[String]
    hadoop.forEach(entry => all += entry.getKey += entry.getValue)
    spark.broadcast(new HadoopSettings(all.result()))
  }
}
