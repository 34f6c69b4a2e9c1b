package weir.spark

import org.apache.spark.{Partition, SparkContext, TaskContext}
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.execution.datasources.FilePartition

/** Each partition is one [[ScanShare]], which its consumer opens as batches or as a stream. */
private[spark] class ScanRDD(
    @transient private val spark: SparkContext,
    @transient private val filePartitions: Seq[FilePartition],
    task: ScanTask,
    verifier: Option[Verifier])
    extends RDD[ScanShare](spark, Nil) {

  override protected def getPartitions: Array[Partition] = filePartitions.toArray

  override protected def getPreferredLocations(partition: Partition): Seq[String] =
    partition.asInstanceOf[FilePartition].preferredLocations().toSeq

  override def compute(partition: Partition, context: TaskContext): Iterator[ScanShare] = {
    val splits = partition.asInstanceOf[FilePartition].files.toSeq
    verifier.foreach(own => task.metrics.foreach(_.addVerified(own.checkSome(splits, context))))
    Iterator(new ScanShare(splits, task, context))
  }
}
