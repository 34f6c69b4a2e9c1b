package weir.spark

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Attribute, AttributeSet, Expression}
import org.apache.spark.sql.catalyst.plans.QueryPlan
import org.apache.spark.sql.catalyst.util.truncatedString
import org.apache.spark.sql.delta.DeltaParquetFileFormat
import org.apache.spark.sql.execution.{FileSourceScanExec, LeafExecNode, SQLExecution, SparkPlan}
import org.apache.spark.sql.execution.datasources.FileScanRDD
import org.apache.spark.sql.execution.metric.{SQLMetric, SQLMetrics}
import org.apache.spark.sql.execution.vectorized.ConstantColumnVector
import org.apache.spark.sql.vectorized.ColumnarBatch
import org.apache.spark.util.SerializableConfiguration

/** Keeps Spark's scan out of sight of the rules that walk a node's fields. */
private[spark] final class ReplacedScan(@transient val scan: FileSourceScanExec)
    extends Serializable {
  override def equals(other: Any): Boolean = other match {
    case other: ReplacedScan => scan == other.scan
    case _ => false
  }

  override def hashCode: Int = java.util.Objects.hashCode(scan)
}

private[spark] object ReplacedScan {
  def apply(scan: FileSourceScanExec): ReplacedScan = new ReplacedScan(scan)
}

/**
 * Reads the splits that Spark's scan would have read, natively.
 *
 * Spark prepares the subqueries of a node's own fields, so the filters that prune files are here.
 *
 * @param nativeFilters evaluated by the scan, and gone from the plan above it
 * @param masks whether deleted rows are dropped here, or only flagged
 */
private[spark] case class WeirDeltaScanExec(
    output: Seq[Attribute],
    partitionFilters: Seq[Expression],
    dataFilters: Seq[Expression],
    nativeFilters: Seq[Expression],
    masks: Boolean,
    replaced: ReplacedScan)
    extends LeafExecNode {

  override def supportsColumnar: Boolean = true

  override lazy val metrics: Map[String, SQLMetric] = ScanMetrics.create(sparkContext)

  override def vectorTypes: Option[Seq[String]] = Some(sources.map {
    case _: Source.Native => classOf[NativeVector].getName
    case _ => classOf[ConstantColumnVector].getName
  })

  /** The filters may read columns that the scan does not output. */
  override def producedAttributes: AttributeSet = replaced.scan.outputSet

  override def stringArgs: Iterator[Any] = {
    def list(name: String, items: Seq[Any]): String =
      s"$name: ${truncatedString(items, "[", ", ", "]", conf.maxToStringFields)}"
    val vectors = if (!appliesVectors) "none" else if (masks) "masked" else "marked"
    Iterator(
      output,
      s"DeletionVectors: $vectors",
      list("NativeFilters", nativeFilters),
      list("PartitionFilters", partitionFilters),
      s"Location: ${replaced.scan.metadata("Location")}"
    )
  }

  /** Exchange reuse rests on this, so it keeps the table's version and every live filter. */
  override protected def doCanonicalize(): SparkPlan = {
    def normalized[T <: Expression](expression: T): T =
      QueryPlan.normalizeExpressions(expression, replaced.scan.output)
    val scan = currentScan.canonicalized.asInstanceOf[FileSourceScanExec]
    WeirDeltaScanExec(
      output.map(normalized(_)),
      Nil,
      Nil,
      nativeFilters.map(normalized(_)),
      masks,
      ReplacedScan(scan))
  }

  /** Why native code cannot run this scan. It lists no files. */
  def refusal(): Option[String] =
    try {
      Native.close(Native.openScan(task(currentScan).plan, new HadoopHost(null)))
      None
    } catch { case error: WeirException => Some(error.getMessage) }

  override protected def doExecute(): RDD[InternalRow] =
    throw new IllegalStateException(s"$nodeName gives only batches")

  override protected def doExecuteColumnar(): RDD[ColumnarBatch] = batches

  @transient private lazy val batches: RDD[ColumnarBatch] = {
    val scan = currentScan
    val partitions = scan.inputRDD.asInstanceOf[FileScanRDD].filePartitions
    val planned = Seq("numFiles", "filesSize").map { name =>
      metrics(name).set(scan.metrics(name).value)
      metrics(name)
    }
    SQLMetrics.postDriverMetricUpdates(
      sparkContext,
      sparkContext.getLocalProperty(SQLExecution.EXECUTION_ID_KEY),
      planned)
    val hadoop =
      scan.relation.sparkSession.sessionState.newHadoopConfWithOptions(scan.relation.options)
    new ScanRDD(
      sparkContext,
      partitions,
      task(scan),
      sparkContext.broadcast(new SerializableConfiguration(hadoop)))
  }

  private def currentScan: FileSourceScanExec =
    replaced.scan.copy(partitionFilters = partitionFilters, dataFilters = dataFilters)

  @transient private lazy val fileColumns: Seq[FileColumn] = FileColumn.all(replaced.scan)

  /** As in Spark, only a scan that asks for the flag applies deletion vectors. */
  private def appliesVectors: Boolean = fileColumns.exists(_.role == Role.Dropped)

  private def nativeOutputs: Seq[FileColumn] =
    fileColumns.filter(column =>
      outputSet.contains(column.attribute) && !(masks && column.role == Role.Dropped))

  private def sources: Seq[Source] = {
    val places = replaced.scan.output.map(_.exprId).zipWithIndex.toMap
    val partitions = replaced.scan.relation.partitionSchema.size
    output.map { attribute =>
      places(attribute.exprId) match {
        case place if place >= fileColumns.size + partitions =>
          Source.Metadata(attribute.name, attribute.dataType)
        case place if place >= fileColumns.size =>
          Source.Partition(place - fileColumns.size, attribute.dataType)
        case place if masks && fileColumns(place).role == Role.Dropped => Source.Live
        case _ => Source.Native(attribute.dataType)
      }
    }
  }

  private def task(scan: FileSourceScanExec): ScanTask = {
    val format = scan.relation.fileFormat.asInstanceOf[DeltaParquetFileFormat]
    // A flag that nothing reads must still keep its rows.
    val appliesHere = appliesVectors && (masks || nativeOutputs.exists(_.role == Role.Dropped))
    ScanTask(
      NativePlan(scan, nativeOutputs, nativeFilters),
      sources,
      Some(format.tablePath.getOrElse(scan.relation.location.rootPaths.head.toString)).filter(_ =>
        appliesHere),
      format.fileConstantMetadataExtractors,
      new ScanMetrics(metrics)
    )
  }
}
