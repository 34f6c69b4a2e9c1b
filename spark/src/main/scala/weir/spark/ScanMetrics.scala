package weir.spark

import java.util.concurrent.TimeUnit.NANOSECONDS

import org.apache.spark.SparkContext
import org.apache.spark.sql.execution.metric.SQLMetric
import org.apache.spark.sql.execution.metric.SQLMetrics.{
  createMetric,
  createSizeMetric,
  createTimingMetric
}

/** Updates the SQL metrics of a [[WeirDeltaScanExec]] from its tasks. */
private[spark] class ScanMetrics(metrics: Map[String, SQLMetric]) extends Serializable {
  def addVector(bytes: Int, nanos: Long): Unit = {
    metrics("dvSize").add(bytes.toLong)
    metrics("dvLoadTime").add(NANOSECONDS.toMillis(nanos))
  }

  def addVerified(splits: Int): Unit = metrics("splitsVerified").add(splits.toLong)

  /** Called once, as a task's scan closes. */
  def addTotals(totals: TaskTotals): Unit = {
    val native = totals.counters
    metrics("numOutputRows").add(native(Native.ROWS_SCANNED))
    metrics("dvRows").add(native(Native.ROWS_DELETED))
    metrics("rowGroupsSkipped").add(native(Native.ROW_GROUPS_SKIPPED))
    metrics("chunksFused").add(native(Native.CHUNKS_FUSED))
    metrics("chunksStock").add(native(Native.CHUNKS_STOCK))
    metrics("peakMemory").add(totals.peakBytes)
    metrics("scanTime").add(NANOSECONDS.toMillis(totals.nanos))
  }
}

private[spark] object ScanMetrics {
  val PeakMemory: String = "peak native memory"

  def create(spark: SparkContext): Map[String, SQLMetric] = Map(
    "numOutputRows" -> createMetric(spark, "number of output rows"),
    "numFiles" -> createMetric(spark, "number of files read"),
    "filesSize" -> createSizeMetric(spark, "size of files read"),
    "scanTime" -> createTimingMetric(spark, "scan time"),
    "dvRows" -> createMetric(spark, "rows dropped by deletion vectors"),
    "dvSize" -> createSizeMetric(spark, "size of deletion vectors"),
    "dvLoadTime" -> createTimingMetric(spark, "deletion vector load time"),
    "rowGroupsSkipped" -> createMetric(spark, "row groups skipped"),
    "chunksFused" -> createMetric(spark, "column chunks decoded by SIMD kernels"),
    "chunksStock" -> createMetric(spark, "column chunks decoded by the stock reader"),
    "joinKeys" -> createMetric(spark, "keys from joins"),
    "splitsVerified" -> createMetric(spark, "splits verified with Spark's reader"),
    "peakMemory" -> createSizeMetric(spark, PeakMemory)
  )
}
