package weir.spark

import org.apache.spark.sql.catalyst.expressions.{AliasHelper, AttributeSet, Expression}
import org.apache.spark.sql.catalyst.plans._
import org.apache.spark.sql.execution.{FilterExec, ProjectExec, SortExec, SparkPlan}
import org.apache.spark.sql.execution.aggregate.BaseAggregateExec
import org.apache.spark.sql.execution.exchange.{BroadcastExchangeExec, ShuffleExchangeExec}
import org.apache.spark.sql.execution.joins.{BaseJoinExec, BroadcastHashJoinExec}
import org.apache.spark.sql.types.{DoubleType, FloatType}

/**
 * The scan that a join's key comes from, with the key in its terms, and what lies on the way.
 *
 * @param having a filter of an aggregate's groups, with the key in its terms
 */
private[spark] case class KeyOrigin(
    scan: WeirDeltaScanExec,
    key: Expression,
    isShuffled: Boolean = false,
    isBroadcast: Boolean = false,
    having: Option[(FilterExec, Expression)] = None)

/**
 * Follows a join's keys down to scans. It passes only operators for which dropping the scan's rows of
 * some key changes no output row of another key, so not a limit, a window or a sample.
 */
private[spark] object KeyLineage extends AliasHelper {

  /** Whether the join's result is the same without the left rows, and the right rows, that match none. */
  def dropsUnmatched(join: BaseJoinExec): (Boolean, Boolean) = (join, join.joinType) match {
    case (hashed: BroadcastHashJoinExec, _) if hashed.isNullAwareAntiJoin => (false, false)
    case (_, _: InnerLike | LeftSemi) => (true, true)
    case (_, LeftOuter | LeftAnti | _: ExistenceJoin) => (false, true)
    case (_, other) => (other == RightOuter, false)
  }

  /** There are several where an inner join makes the key equal to another. */
  def origins(plan: SparkPlan, key: Expression): Seq[KeyOrigin] = plan match {
    case _ if key.references.isEmpty || !key.references.subsetOf(plan.outputSet) => Nil
    case scan: WeirDeltaScanExec =>
      val isExact =
        SqlText.isFlat(key.dataType) && !Seq(FloatType, DoubleType).contains(key.dataType)
      Seq(KeyOrigin(scan, key)).filter(_ => isExact && scan.sql.value(key).nonEmpty)
    case _ if !plan.expressions.forall(_.deterministic) => Nil
    case ProjectExec(values, child) => origins(child, replaceAlias(key, getAliasMap(values)))
    case filter @ FilterExec(_, groups: BaseAggregateExec) =>
      origins(groups, key).map(_.copy(having = Some((filter, key))))
    case _: FilterExec | _: SortExec => origins(plan.children.head, key)
    case shuffle: ShuffleExchangeExec => origins(shuffle.child, key).map(_.copy(isShuffled = true))
    case own: BroadcastExchangeExec => origins(own.child, key).map(_.copy(isBroadcast = true))
    case aggregate: BaseAggregateExec =>
      val grouping = aggregate.groupingExpressions
      Seq(replaceAlias(key, getAliasMap(aggregate.resultExpressions)))
        .filter(_.references.subsetOf(AttributeSet(grouping.map(_.toAttribute))))
        .flatMap(own => origins(aggregate.child, replaceAlias(own, getAliasMap(grouping))))
    case join: BaseJoinExec =>
      join.joinType match {
        case _: InnerLike =>
          val pairs = join.leftKeys.zip(join.rightKeys)
          val equal = (pairs ++ pairs.map(_.swap)).filter(_._1.semanticEquals(key)).map(_._2)
          (key +: equal).flatMap(own => join.children.flatMap(origins(_, own)))
        case LeftOuter | LeftExistence(_) => origins(join.left, key)
        case RightOuter => origins(join.right, key)
        case _ => Nil
      }
    case _ => Nil
  }
}
