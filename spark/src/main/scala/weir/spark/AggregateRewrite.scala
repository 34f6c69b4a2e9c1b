package weir.spark

import scala.collection.mutable

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.expressions.aggregate._
import org.apache.spark.sql.catalyst.optimizer.NormalizeNaNAndZero
import org.apache.spark.sql.execution.{FilterExec, ProjectExec, SortExec, SparkPlan, UnaryExecNode}
import org.apache.spark.sql.execution.aggregate.{
  BaseAggregateExec,
  HashAggregateExec,
  SortAggregateExec
}
import org.apache.spark.sql.execution.metric.{SQLMetric, SQLMetrics}
import org.apache.spark.sql.types.{DataType, DecimalType, DoubleType, LongType}
import org.apache.spark.sql.vectorized.ColumnarBatch

/** The partial step of an aggregate, which runs inside its child's native tasks. */
private[spark] case class WeirAggregateExec(
    output: Seq[Attribute],
    steps: Seq[Step],
    description: String,
    child: SparkPlan)
    extends UnaryExecNode
    with NativeBatchesExec {

  override lazy val metrics: Map[String, SQLMetric] =
    Map("numOutputRows" -> SQLMetrics.createMetric(sparkContext, "number of output rows"))

  override def producedAttributes: AttributeSet = outputSet

  override def stringArgs: Iterator[Any] = Iterator(description)

  override protected def doCanonicalize(): SparkPlan = {
    val columns = output.map(own => AttributeReference("none", own.dataType)(ExprId(0)))
    WeirAggregateExec(columns, steps, "", child.canonicalized)
  }

  override protected def doExecuteColumnar(): RDD[ColumnarBatch] = {
    val (rows, scan) = (metrics("numOutputRows"), child.asInstanceOf[WeirDeltaScanExec])
    scan.batches(steps, output.map(_.dataType)).map { batch =>
      rows.add(batch.numRows.toLong)
      batch
    }
  }

  override protected def withNewChildInternal(child: SparkPlan): SparkPlan = copy(child = child)
}

/**
 * Moves the partial step of an aggregate into the native scan, together with the filters and
 * projections between them.
 */
private[spark] object AggregateRewrite extends PredicateHelper {

  def apply(plan: SparkPlan): SparkPlan = plan.transformUp {
    case aggregate: HashAggregateExec if isPartial(aggregate) => rewrite(aggregate, aggregate.child)
    case aggregate: SortAggregateExec if isPartial(aggregate) =>
      aggregate.child match {
        case SortExec(_, false, unsorted, _) => rewrite(aggregate, unsorted)
        case child => rewrite(aggregate, child)
      }
  }

  /**
   * The final step of a DISTINCT has no functions to identify it, but it requires a distribution.
   */
  private def isPartial(aggregate: BaseAggregateExec): Boolean =
    aggregate.requiredChildDistributionExpressions.isEmpty &&
      aggregate.aggregateExpressions.forall(_.mode == Partial)

  private def rewrite(aggregate: BaseAggregateExec, input: SparkPlan): SparkPlan = {
    // Spark evaluates a projection only for the rows that pass a filter above it. Native steps
    // would not, so a plan with a filter above a projection stays on Spark.
    val (projections, rest) = chain(input).span(_.isInstanceOf[ProjectExec])
    rest.span(_.isInstanceOf[FilterExec]) match {
      case (filters, Seq(scan: WeirDeltaScanExec)) =>
        try {
          val steps =
            (projections ++ filters).reverse.map(step) ++ new Buffers(aggregate, input).steps
          if (checked(scan, steps) != aggregate.output.map(_.dataType))
            throw new Refusal("its result has other types in Weir")
          val description = s"keys=${aggregate.groupingExpressions.mkString("[", ", ", "]")}, " +
            s"functions=${aggregate.aggregateExpressions.mkString("[", ", ", "]")}"
          ScanRewrite.inPlaceOf(
            aggregate,
            WeirAggregateExec(aggregate.output, steps, description, scan))
        } catch {
          case refusal: Refusal =>
            aggregate.setTagValue(Fallback.Reason, refusal.getMessage)
            aggregate
        }
      case _ => aggregate
    }
  }

  private def chain(plan: SparkPlan): List[SparkPlan] = plan match {
    case _: ProjectExec | _: FilterExec => plan :: chain(plan.children.head)
    case _ => List(plan)
  }

  private def checked(scan: WeirDeltaScanExec, steps: Seq[Step]): Seq[DataType] = {
    val conf = scan.conf
    val legacy = conf.getAllConfs.keys.find(_.startsWith("spark.sql.legacy."))
    legacy.foreach(setting => throw new Refusal(s"$setting is set"))
    if (!conf.decimalOperationsAllowPrecisionLoss)
      throw new Refusal("decimals may not lose precision")
    scan.check(steps).fold(reason => throw new Refusal(reason), identity)
  }

  private def step(node: SparkPlan): Step = {
    val sql = sqlOver(node.children.head)
    node match {
      case FilterExec(condition, _) =>
        // Spark's generated code moves an IS NOT NULL test after the other conditions, which may
        // keep its argument from failing.
        val moved = splitConjunctivePredicates(condition).filter(_ != condition).collectFirst {
          case IsNotNull(value) if !value.isInstanceOf[Attribute] => value
        }
        moved.foreach(value =>
          throw new Refusal(
            s"its filter tests ${value.prettyName} for NULL beside other conditions"))
        Step.Filter(sql(condition))
      case _ => Step.Project(node.asInstanceOf[ProjectExec].projectList.map(sql(_)))
    }
  }

  private def sqlOver(input: SparkPlan): StatementSql = new StatementSql(
    input.output.zipWithIndex.map { case (column, number) => column.exprId -> s"c$number" }.toMap)

  /**
   * Builds Spark's aggregation buffers from native counts, sums, minimums and maximums. Each
   * distinct native function is computed once.
   */
  private class Buffers(aggregate: BaseAggregateExec, input: SparkPlan) {
    private val sql = sqlOver(input)
    private val keys = aggregate.groupingExpressions.map {
      // Weir's grouping already treats all NaNs as one key, and both zeros as one.
      case Alias(KnownFloatingPointNormalized(NormalizeNaNAndZero(key)), _) => sql(key)
      case key if SqlText.isFlat(key.dataType) => sql(key)
      case key => throw new Refusal(s"it groups by ${key.dataType.catalogString}")
    }
    private val arguments = mutable.LinkedHashMap.empty[String, Int]
    private val functions = mutable.LinkedHashMap.empty[(String, Int), Int]

    val steps: Seq[Step] = {
      val results =
        keys.indices.map(number => s"c$number") ++ aggregate.aggregateExpressions.flatMap(buffer)
      Seq(
        Step.Project(keys ++ arguments.keys),
        Step.Aggregate(keys.size, functions.keys.toList),
        Step.Project(results))
    }

    private def buffer(call: AggregateExpression): Seq[String] = {
      val function = call.aggregateFunction
      val types = function.aggBufferAttributes.map(_.dataType)
      def filtered(value: String): String =
        call.filter.fold(value)(own => s"if(${sql(own)}, $value, NULL)")
      def sum(value: Expression, name: String = "sum"): String = value.dataType match {
        case _: DecimalType => result(name, filtered(sql(value)))
        case _ => result(name, s"cast(${filtered(sql(value))} AS ${types.head.sql})")
      }
      def count(value: Expression): String = result("count", filtered(sql(value)))
      (function, function.children.toList, types.toList) match {
        case (_: Count, List(value), _) => Seq(count(value))
        case (_: Min | _: Max, List(value), _) =>
          Seq(result(function.prettyName, filtered(sql(value))))
        case (_: Sum, List(value), List(_: DecimalType, _)) =>
          Seq(sum(value), s"${count(value)} = 0")
        case (own: Sum, List(value), List(LongType | DoubleType)) =>
          val adds = own.updateExpressions.flatMap(_.collect { case add: Add => add })
          val wraps = types.head == LongType && !adds.forall(StatementSql.isAnsi)
          Seq(s"if(${count(value)} = 0, NULL, ${sum(value, if (wraps) "wrappingSum" else "sum")})")
        case (_: Average, List(value), List(_: DecimalType | DoubleType, _)) =>
          Seq(sum(value), count(value))
        case _ =>
          throw new Refusal(s"Weir has no exact equivalent of its ${function.prettyName}")
      }
    }

    /** Adds the native function unless it is already there, and returns the name of its column. */
    private def result(function: String, argument: String): String = {
      val column = arguments.getOrElseUpdate(argument, keys.size + arguments.size)
      s"c${functions.getOrElseUpdate((function, column), keys.size + functions.size)}"
    }
  }
}
