package weir.spark

import org.apache.spark.{Partition, SparkContext, TaskContext}
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.execution.datasources.{FilePartition, PartitionedFile}
import org.apache.spark.sql.types.DataType
import org.apache.spark.sql.vectorized.ColumnarBatch
import org.apache.spark.util.SerializableConfiguration

/** Where an output column's values come from. */
private[spark] sealed trait Source extends Serializable

private[spark] object Source {
  case class Native(dataType: DataType) extends Source
  case class Partition(ordinal: Int, dataType: DataType) extends Source
  case class Metadata(name: String, dataType: DataType) extends Source

  /** The deleted flag of rows that were not deleted. */
  case object Live extends Source
}

/**
 * What every task of a scan is sent.
 *
 * @param vectorRoot the table's own root, when the scan applies deletion vectors
 */
private[spark] case class ScanTask(
    plan: Array[Byte],
    sources: Seq[Source],
    vectorRoot: Option[String],
    metadataExtractors: Map[String, PartitionedFile => Any],
    metrics: ScanMetrics)

private[spark] class ScanRDD(
    @transient private val spark: SparkContext,
    @transient private val filePartitions: Seq[FilePartition],
    task: ScanTask,
    hadoop: Broadcast[SerializableConfiguration])
    extends RDD[ColumnarBatch](spark, Nil) {

  override protected def getPartitions: Array[Partition] = filePartitions.toArray

  override protected def getPreferredLocations(partition: Partition): Seq[String] =
    partition.asInstanceOf[FilePartition].preferredLocations().toSeq

  override def compute(partition: Partition, context: TaskContext): Iterator[ColumnarBatch] =
    new Batches(
      partition.asInstanceOf[FilePartition].files.iterator,
      task,
      hadoop.value.value,
      context)
}
