package weir.spark

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{
  And,
  Attribute,
  AttributeSet,
  EqualTo,
  Expression,
  Literal
}
import org.apache.spark.sql.catalyst.plans.QueryPlan
import org.apache.spark.sql.catalyst.util.truncatedString
import org.apache.spark.sql.delta.DeltaParquetFileFormat
import org.apache.spark.sql.execution.{FileSourceScanExec, LeafExecNode, SQLExecution, SparkPlan}
import org.apache.spark.sql.execution.metric.{SQLMetric, SQLMetrics}
import org.apache.spark.sql.types.DataType
import org.apache.spark.sql.vectorized.ColumnarBatch

/** Wraps Spark's scan, to hide it from the rules that walk a node's fields. */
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

/** A node whose batches native code makes. */
private[spark] trait NativeBatchesExec extends SparkPlan {
  override def supportsColumnar: Boolean = true

  override def vectorTypes: Option[Seq[String]] = Some(
    output.map(_ => classOf[NativeVector].getName))

  override protected def doExecute(): RDD[InternalRow] =
    throw new IllegalStateException(s"$nodeName gives only batches")
}

/**
 * Reads the splits that Spark's scan would have read, natively.
 *
 * Spark prepares only the subqueries in a node's own fields, so the filters that may have
 * subqueries are fields of this node.
 *
 * @param nativeFilters evaluated by the scan, and gone from the plan above it
 * @param joinFilters the scan's last tests, which drop only rows that a join would drop
 * @param masks whether deleted rows are dropped here, or only flagged
 */
private[spark] case class WeirDeltaScanExec(
    output: Seq[Attribute],
    partitionFilters: Seq[Expression],
    dataFilters: Seq[Expression],
    nativeFilters: Seq[Expression],
    joinFilters: Seq[Expression],
    masks: Boolean,
    replaced: ReplacedScan)
    extends LeafExecNode
    with NativeBatchesExec {

  override lazy val metrics: Map[String, SQLMetric] = ScanMetrics.create(sparkContext)

  /** The filters may read columns that the scan does not output. */
  override def producedAttributes: AttributeSet = replaced.scan.outputSet

  override def stringArgs: Iterator[Any] = {
    def list(name: String, items: Seq[Any]): String =
      s"$name: ${truncatedString(items, "[", ", ", "]", conf.maxToStringFields)}"
    val vectors = if (flag.isEmpty) "none" else if (masks) "masked" else "marked"
    Iterator[Any](output, s"DeletionVectors: $vectors", list("NativeFilters", nativeFilters)) ++
      Some(list("JoinFilters", joinFilters)).filter(_ => joinFilters.nonEmpty) ++
      Seq(
        list("PartitionFilters", partitionFilters),
        s"Location: ${replaced.scan.metadata("Location")}")
  }

  /**
   * Exchange reuse compares canonical forms, so this keeps the table's version and every filter
   * that affects the result.
   */
  override protected def doCanonicalize(): SparkPlan = {
    def normalized[T <: Expression](expression: T): T =
      QueryPlan.normalizeExpressions(expression, replaced.scan.output)
    val scan = currentScan.canonicalized.asInstanceOf[FileSourceScanExec]
    WeirDeltaScanExec(
      output.map(normalized(_)),
      Nil,
      Nil,
      nativeFilters.map(normalized(_)),
      joinFilters.filterNot(JoinFilters.followsFromStage).map(normalized(_)),
      masks,
      ReplacedScan(scan)
    )
  }

  /** The size in bytes of the files that Delta has listed for this scan. */
  def bytes: Long = replaced.scan.relation.location.sizeInBytes

  /** The translator for the predicates that this scan can evaluate natively. */
  def sql: NativeSql = NativeSql.numbering(ScanColumn.all(replaced.scan))

  /** Returns the output types of `steps`, or why native code cannot run them. It lists no files. */
  def check(steps: Seq[Step]): Either[String, Seq[DataType]] = nativePlan(Nil, steps).check()

  /** Returns the batches that result from applying `steps` to the scan's rows. */
  def batches(steps: Seq[Step], types: Seq[DataType]): RDD[ColumnarBatch] =
    shares(steps).mapPartitions(_.next().batches(types))

  /**
   * Waits for the join filters, and returns an RDD with one unopened [[ScanShare]] for each task.
   */
  def shares(steps: Seq[Step]): RDD[ScanShare] = executeQuery {
    val joins = joinFilters.flatMap(JoinFilters.load(_, sparkContext))
    val planned = Seq("numFiles", "filesSize").map(name => name -> splits.metric(name)) :+
      ("joinKeys" -> joins.map(_.count).sum)
    planned.foreach { case (name, value) => metrics(name).set(value) }
    SQLMetrics.postDriverMetricUpdates(
      sparkContext,
      sparkContext.getLocalProperty(SQLExecution.EXECUTION_ID_KEY),
      planned.map(own => metrics(own._1)))
    val own = task(joins, steps).copy(metrics = Some(new ScanMetrics(metrics)))
    new ScanRDD(sparkContext, splits.partitions, own, verifier)
  }

  override protected def doExecuteColumnar(): RDD[ColumnarBatch] = plainBatches

  @transient private lazy val plainBatches = batches(Nil, output.map(_.dataType))

  @transient private lazy val splits = new Splits(currentScan)

  @transient private lazy val hadoop = {
    val relation = replaced.scan.relation
    val settings = relation.sparkSession.sessionState.newHadoopConfWithOptions(relation.options)
    HadoopSettings.broadcast(sparkContext, settings)
  }

  private def currentScan: FileSourceScanExec =
    replaced.scan.copy(partitionFilters = partitionFilters, dataFilters = dataFilters)

  /** Delta's deleted flag. As in Spark, only a scan that asks for it applies deletion vectors. */
  private def flag: Option[Attribute] =
    ScanColumn.all(replaced.scan).find(_.role == Role.Dropped).map(_.attribute)

  private def nativePlan(joins: Seq[LoadedKeys], steps: Seq[Step]): NativePlan = {
    val all = ScanColumn.all(replaced.scan).map { column =>
      if (masks && column.role == Role.Dropped) column.copy(role = Role.Live) else column
    }
    val outputs = all.filter(column => outputSet.contains(column.attribute))
    new NativePlan(replaced.scan, all, outputs, nativeFilters, joins, steps)
  }

  private def task(joins: Seq[LoadedKeys], steps: Seq[Step]): ScanTask = {
    val (relation, plan) = (replaced.scan.relation, nativePlan(joins, steps))
    val format = relation.fileFormat.asInstanceOf[DeltaParquetFileFormat]
    // If the flag neither masks rows nor is output, deleted rows stay, so no vector is needed.
    val appliesVectors = flag.exists(masks || outputSet.contains(_))
    ScanTask(
      plan.json,
      joins.map(_.messages),
      plan.columns.collect { case ScanColumn(column, _, role: Role.Constant) =>
        (role, column.dataType)
      },
      Some(format.tablePath.getOrElse(relation.location.rootPaths.head.toString)).filter(_ =>
        appliesVectors),
      format.fileConstantMetadataExtractors,
      hadoop,
      None
    )
  }

  private def verifier: Option[Verifier] =
    Some(Settings.verifiedShare(conf)).filter(_ > 0).map { share =>
      val isLive = flag.filter(_ => masks).map(EqualTo(_, Literal(0.toByte)))
      val condition = (isLive ++ nativeFilters).foldLeft[Expression](Literal.TrueLiteral)(And(_, _))
      val reference = currentScan.copy(dataFilters = Nil)
      new Verifier(share, reference.inputRDD, reference.output, condition, task(Nil, Nil), output)
    }
}
