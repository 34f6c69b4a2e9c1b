package weir.spark

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.analysis.MultiInstanceRelation
import org.apache.spark.sql.catalyst.expressions.{
  And,
  Attribute,
  AttributeReference,
  AttributeSet,
  Cast,
  Expression
}
import org.apache.spark.sql.catalyst.planning.PhysicalOperation
import org.apache.spark.sql.catalyst.plans.logical.{
  ExposesMetadataColumns,
  LeafNode,
  LogicalPlan,
  Statistics
}
import org.apache.spark.sql.catalyst.util.MapData
import org.apache.spark.sql.execution.{FilterExec, LeafExecNode, ProjectExec, SparkPlan}
import org.apache.spark.sql.execution.datasources.LogicalRelation
import org.apache.spark.sql.types.{MapType, StringType}
import org.apache.spark.sql.vectorized.ColumnarBatch

/** A table's changes in a logical plan. */
private[spark] case class WeirChanges(output: Seq[Attribute], range: ChangeRange)
    extends LeafNode
    with MultiInstanceRelation
    with ExposesMetadataColumns {
  override def newInstance(): LogicalPlan = copy(output = output.map(_.newInstance()))

  override def computeStats(): Statistics = Statistics(BigInt(conf.defaultSizeInBytes))

  override def metadataOutput: Seq[Attribute] =
    Seq(range.identity).filterNot(hidden => output.exists(_.name.equalsIgnoreCase(hidden.name)))

  /** The analyzer calls this as soon as anything names the column. */
  override def withMetadataColumns(): LogicalPlan =
    throw new WeirException(
      s"[${WeirChanges.MetadataNamed}] `_metadata` is internal to a read of changes, and cannot be named",
      WeirChanges.MetadataNamed,
      "{}")
}

private[spark] object WeirChanges {
  private val MetadataNamed = "UNSUPPORTED_FEATURE.CHANGELOG_METADATA_COLUMN"

  val Usage: String = "weir_changes(table, start[, end[, options]])"

  /** Replaces each relation of the `weir-changes` source with a [[WeirChanges]] node. */
  def resolve(plan: LogicalPlan): LogicalPlan = plan.resolveOperators {
    case read: LogicalRelation if read.relation.isInstanceOf[ChangesRelation] =>
      WeirChanges(read.output, read.relation.asInstanceOf[ChangesRelation].range)
  }

  /**
   * The table function `weir_changes`. A bound is a version if it is an integer, and a timestamp
   * otherwise.
   */
  def ofArguments(arguments: Seq[Expression]): LogicalPlan = {
    def misused(): Nothing = throw new WeirException(s"call $Usage with constants")
    if (arguments.size < 2 || arguments.size > 4 || !arguments.forall(_.foldable)) misused()
    val spark = SparkSession.active
    def text(argument: Expression): Option[String] =
      Option(Cast(argument, StringType, Some(spark.sessionState.conf.sessionLocalTimeZone)).eval())
        .map(_.toString)
    val table = text(arguments.head).getOrElse(misused())
    val bounds = Seq("starting", "ending").zip(arguments.slice(1, 3)).flatMap { case (end, bound) =>
      text(bound).map(value =>
        (end + (if (value.matches("-?\\d+")) "Version" else "Timestamp"), value))
    }
    val options = arguments.drop(3).flatMap { argument =>
      (argument.dataType, argument.eval()) match {
        case (MapType(key, value, _), map: MapData) =>
          (0 until map.numElements()).map(index =>
            (s"${map.keyArray().get(index, key)}", s"${map.valueArray().get(index, value)}"))
        case _ => misused()
      }
    }
    val isPath = table.contains("/") && !table.contains("`")
    val range =
      ChangeRange(spark, (options ++ bounds).toMap + ((if (isPath) "path" else "table") -> table))
    WeirChanges(
      range.schema.map(field =>
        AttributeReference(field.name, field.dataType, metadata = field.metadata)()),
      range)
  }

  /**
   * Plans a read of changes. Spark still evaluates every filter. Those that Weir can translate are
   * also pushed down, to skip files and pages.
   */
  def plan(plan: LogicalPlan): Seq[SparkPlan] = plan match {
    case PhysicalOperation(projects, filters, WeirChanges(output, range)) =>
      val sql = new NativeSql(
        output.map(column => column.exprId -> (SqlText.name(column.name) -> column.dataType)).toMap)
      val known =
        filters.takeWhile(_.deterministic).flatMap(sql.condition).filter(_ => range.comparesPlainly)
      val columns = output.filter(AttributeSet(projects ++ filters).contains)
      val read: SparkPlan = WeirChangesExec(
        columns,
        columns.map(_.name),
        known.reduceOption(_ + " AND " + _).filter(range.accepts),
        range)
      Seq(ProjectExec(projects, filters.reduceOption(And).fold(read)(FilterExec(_, read))))
    case _ => Nil
  }
}

/** The physical node that reads a table's changes as a native job. */
private[spark] case class WeirChangesExec(
    output: Seq[Attribute],
    columns: Seq[String],
    condition: Option[String],
    range: ChangeRange)
    extends LeafExecNode {
  override def supportsColumnar: Boolean = true

  override def vectorTypes: Option[Seq[String]] = Some(
    output.map(_ => classOf[NativeVector].getName))

  override def stringArgs: Iterator[Any] =
    Iterator(output, range, s"NativeFilters: [${condition.getOrElse("")}]")

  override protected def doExecute(): RDD[InternalRow] = throw new IllegalStateException(
    s"$nodeName gives only batches")

  override protected def doExecuteColumnar(): RDD[ColumnarBatch] = batches

  @transient private lazy val batches: RDD[ColumnarBatch] = range.read(columns, condition)
}
