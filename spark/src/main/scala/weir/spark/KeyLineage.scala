package weir.spark

import org.apache.spark.sql.catalyst.expressions.{AliasHelper, AttributeSet, Expression}
import org.apache.spark.sql.catalyst.plans._
import org.apache.spark.sql.execution.{FilterExec, ProjectExec, SortExec, SparkPlan}
import org.apache.spark.sql.execution.aggregate.BaseAggregateExec
import org.apache.spark.sql.execution.exchange.{BroadcastExchangeExec, ShuffleExchangeExec}
import org.apache.spark.sql.execution.joins.{BaseJoinExec, BroadcastHashJoinExec}
import org.apache.spark.sql.types.{DoubleType, FloatType}

/**
 * The scan that a join key comes from, the key as an expression over that scan's columns, and what
 * lies between the scan and the join.
 *
 * @param having a HAVING filter in between, and the key as an expression over its columns
 */
private[spark] case class KeyOrigin(
    scan: WeirDeltaScanExec,
    key: Expression,
    isShuffled: Boolean = false,
    isBroadcast: Boolean = false,
    having: Option[(FilterExec, Expression)] = None)

/**
 * Traces a join's keys down to scans. It goes only through operators for which dropping the rows of
 * one key cannot change the output for another key. That excludes limits, windows and samples.
 */
private[spark] object KeyLineage extends AliasHelper {

  /**
   * Returns, for the left and the right side, whether dropping its unmatched rows leaves the join's
   * result unchanged.
   */
  def dropsUnmatched(join: BaseJoinExec): (Boolean, Boolean) = (join, join.joinType) match {
    case (hashed: BroadcastHashJoinExec, _) if hashed.isNullAwareAntiJoin => (false, false)
    case (_, _: InnerLike | LeftSemi) => (true, true)
    case (_, LeftOuter | LeftAnti | _: ExistenceJoin) => (false, true)
    case (_, other) => (other == RightOuter, false)
  }

  /** Returns the scans that `key` comes from. An inner join's equalities can lead to several. */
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
