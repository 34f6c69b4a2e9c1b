package weir.spark

import org.apache.spark.TaskContext
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{
  InterpretedUnsafeProjection,
  BoundReference,
  Literal
}
import org.apache.spark.sql.execution.datasources.PartitionedFile
import org.apache.spark.sql.types._
import org.apache.spark.sql.vectorized.ColumnarBatch
import org.apache.spark.sql.weir.SparkInternals
import org.apache.spark.unsafe.types.UTF8String

/**
 * What every task of a scan is sent.
 *
 * @param joinKeys the messages of each join's filter
 * @param constants the columns that have one value for each split
 * @param vectorRoot the table's own root, when the scan applies deletion vectors
 */
private[spark] case class ScanTask(
    plan: Array[Byte],
    joinKeys: Seq[Broadcast[Array[Array[Byte]]]],
    constants: Seq[(Role.Constant, DataType)],
    vectorRoot: Option[String],
    metadataExtractors: Map[String, PartitionedFile => Any],
    hadoop: Broadcast[HadoopSettings],
    metrics: Option[ScanMetrics])

/**
 * One task's splits. Native code pulls each split just before it reads it, in the format that
 * `scan.rs` in the JNI bridge describes.
 */
private[spark] class ScanShare(splits: Seq[PartitionedFile], task: ScanTask, context: TaskContext) {
  private val hadoop = task.hadoop.value.configuration
  private val host: HadoopHost = new HadoopHost(
    hadoop,
    task.joinKeys.iterator.flatMap(_.value.iterator) ++ splits.iterator.map(start))

  /** Starts the scan and returns its batches. No batch spans two splits, unless it aggregates. */
  def batches(types: Seq[DataType]): Iterator[ColumnarBatch] =
    new NativeBatches(open(Native.openScan(task.plan, host)), types, context)

  /**
   * Starts the scan as an Arrow C stream that lives as long as the task, and returns its address.
   */
  def stream(): Long = open(Native.openStream(task.plan, host)).streamAddress

  private def open(handle: => Long): NativeTask = {
    def report(totals: TaskTotals): Unit = {
      SparkInternals.unsetInputFile()
      task.metrics.foreach(_.addTotals(totals))
    }
    new NativeTask(host, context, report)(handle)
  }

  /** Loads the split's deletion vector, and returns the split's message for native code. */
  private def start(split: PartitionedFile): Array[Byte] = {
    SparkInternals.failIfKilled(context)
    val (location, started) = (HadoopHost.location(split.toPath), System.nanoTime())
    val vector = task.vectorRoot.flatMap(DeletionVector.load(split, _, hadoop))
    for (own <- vector; metrics <- task.metrics)
      metrics.addVector(own.payload.length, System.nanoTime() - started)
    SparkInternals.setInputFile(split)
    host.expected = Some((location, split.fileSize))
    val fields = Seq[(Any, DataType)](
      UTF8String.fromString(location) -> StringType,
      split.start -> LongType,
      split.length -> LongType,
      vector.map(_.payload).orNull -> BinaryType,
      vector.fold(0L)(_.cardinality) -> LongType,
      vector.exists(_.keepsMembers) -> BooleanType
    ) ++ task.constants.map { case (role, dataType) => valueOf(role, dataType, split) -> dataType }
    val columns = fields.zipWithIndex.map { case ((_, dataType), index) =>
      BoundReference(index, dataType, nullable = true)
    }
    val row =
      InterpretedUnsafeProjection.createProjection(columns)(InternalRow.fromSeq(fields.map(_._1)))
    RowMessages.of(Iterator(row)).next()
  }

  private def valueOf(role: Role.Constant, dataType: DataType, split: PartitionedFile): Any =
    role match {
      case Role.Partition(ordinal) => split.partitionValues.get(ordinal, dataType)
      case Role.Live => 0.toByte
      case Role.Metadata(name) =>
        val stored = split.otherConstantMetadataColumnValues.get(name)
        Literal(task.metadataExtractors.get(name).map(_(split)).orElse(stored).orNull).value
    }
}
