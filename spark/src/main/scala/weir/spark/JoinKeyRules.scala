package weir.spark

import java.util.IdentityHashMap

import scala.collection.mutable

import org.apache.spark.sql.catalyst.expressions.{DynamicPruning, Expression, PredicateHelper}
import org.apache.spark.sql.catalyst.optimizer.BuildLeft
import org.apache.spark.sql.catalyst.plans.logical.Filter
import org.apache.spark.sql.catalyst.trees.TreeNodeTag
import org.apache.spark.sql.execution.{FilterExec, SparkPlan}
import org.apache.spark.sql.execution.adaptive.{AdaptiveSparkPlanHelper, QueryStageExec}
import org.apache.spark.sql.execution.aggregate.BaseAggregateExec
import org.apache.spark.sql.execution.joins.{BaseJoinExec, BroadcastHashJoinExec}
import org.apache.spark.sql.types.DoubleType

/**
 * Gives each scan the keys from the other side of its joins, so that it can drop the rows that
 * would not match.
 */
private[spark] object JoinKeyRules extends PredicateHelper {

  /** A guess at the share of a scan's rows that its own filters keep. */
  private val KeptShare = 0.25

  /**
   * The largest size of a table that is scanned for its keys, relative to the table that they
   * filter. The limit is higher when the filter saves a shuffle.
   */
  private val SourceSizeBeforeShuffle = 5.0
  private val SourceSize = 0.125

  /**
   * Saves the chosen filters on a scan's logical relation. AQE plans again after each stage, and by
   * then the other sides of the joins are hidden inside query stages.
   */
  private val Chosen = TreeNodeTag[Seq[Expression]]("weir.joinFilters")

  private object Adaptive extends AdaptiveSparkPlanHelper

  /** Says that rows of `to` can be dropped if their key does not occur in `from`. */
  private case class Edge(from: KeyOrigin, to: KeyOrigin)

  /**
   * A scan during the choice of filters, with its filters so far and the estimated share of its
   * rows that they keep.
   */
  private class Candidate(val scan: WeirDeltaScanExec) {
    val filters = mutable.Buffer.empty[InJoinKeys]
    var share: Double = if (isSelective(scan)) KeptShare else 1

    /**
     * Whether the scan has passed its keys on. After that it accepts no filter, so that no two
     * scans wait for each other.
     */
    var isDone = false

    /** Adds a filter, unless the scan is done or already has one for this key. */
    def offer(key: Expression, keys: KeySource, keptShare: Double): Unit =
      if (!isDone && !isTested(filters.toList, key)) {
        filters += InJoinKeys(key, keys)
        share *= keptShare
      }
  }

  /**
   * Adds key filters for joins between Weir's scans, whatever the join strategy. The selective side
   * is scanned an extra time, beforehand, to collect its keys.
   */
  def fromScans(plan: SparkPlan): SparkPlan = {
    val isPlannedAgain = plan.exists(_.isInstanceOf[QueryStageExec])
    lazy val candidates = choose(plan)
    plan.transformUp { case scan: WeirDeltaScanExec =>
      val relation = scan.logicalLink.map(_.collectLeaves()).collect { case Seq(only) => only }
      val filters =
        if (isPlannedAgain) relation.flatMap(_.getTagValue(Chosen)).getOrElse(Nil)
        else candidates.get(scan).filters.toList.filter(_ => isLarge(scan))
      relation.foreach(_.setTagValue(Chosen, filters))
      scan.copy(joinFilters = (scan.joinFilters ++ filters).distinct)
    }
  }

  /**
   * Adds key filters from the hash table of a broadcast join in the scan's own stage. The build
   * side may be any plan.
   */
  def fromBroadcasts(plan: SparkPlan): SparkPlan = plan.transformUp {
    case join: BroadcastHashJoinExec if !join.children.exists(_.isInstanceOf[WeirJoinKeysExec]) =>
      val (dropsLeft, dropsRight) = KeyLineage.dropsUnmatched(join)
      val sides =
        Seq((join.left, join.leftKeys, dropsLeft), (join.right, join.rightKeys, dropsRight))
      val (build, buildKeys, _) = if (join.buildSide == BuildLeft) sides.head else sides.last
      val (probe, probeKeys, drops) = if (join.buildSide == BuildLeft) sides.last else sides.head
      val tests = for {
        (key, index) <- probeKeys.zipWithIndex if drops && mayBeSelective(build)
        origin <- KeyLineage.origins(probe, key)
        if !origin.isShuffled && !origin.isBroadcast && !isTested(
          origin.scan.joinFilters,
          origin.key)
      } yield (origin, new BroadcastKeys(buildKeys, index))
      val filtered = probe.transformUp { case scan: WeirDeltaScanExec =>
        val own = tests.collect {
          case (origin, keys) if origin.scan eq scan => InJoinKeys(origin.key, keys)
        }
        scan.copy(joinFilters = scan.joinFilters ++ own)
      }
      val children = Seq(filtered, WeirJoinKeysExec(tests.map(_._2), build))
      if (tests.isEmpty) join
      else join.withNewChildren(if (join.buildSide == BuildLeft) children.reverse else children)
  }

  /** Keys flow from the scans with the fewest rows left to those with more. */
  private def choose(plan: SparkPlan): IdentityHashMap[SparkPlan, Candidate] = {
    val all = plan.collect { case scan: WeirDeltaScanExec => new Candidate(scan) }
    val (candidates, edges) = (new IdentityHashMap[SparkPlan, Candidate], worthwhileEdges(plan))
    all.foreach(own => candidates.put(own.scan, own))
    val groups = mutable.Map.empty[KeySource, KeySource]
    for (Edge(from, to) <- edges
      if to.isShuffled; (having, key) <- from.having if isWorthRepeating(having)) {
      val keys = new GroupKeys(having, key)
      candidates.get(to.scan).offer(to.key, groups.getOrElseUpdate(keys, keys), KeptShare)
    }
    def ready: Seq[Candidate] = all.filter(own => !own.isDone && own.share < 1)
    while (ready.nonEmpty) {
      val source = ready.minBy(own => own.scan.bytes * own.share)
      source.isDone = true
      val filtered = source.scan.copy(joinFilters = source.filters.toList)
      val sources = mutable.Map.empty[Expression, KeySource]
      edges.filter(_.from.scan eq source.scan).foreach { case Edge(from, to) =>
        val keys =
          sources.getOrElseUpdate(from.key.canonicalized, new ScannedKeys(filtered, from.key))
        candidates.get(to.scan).offer(to.key, keys, source.share)
      }
    }
    candidates
  }

  private def worthwhileEdges(plan: SparkPlan): Seq[Edge] = {
    // Dynamic partition pruning reuses a broadcast only if it still equals the pruning subquery's
    // copy of that side, so a broadcast side must not get a filter.
    val prunes = plan.exists(_.expressions.exists(_.exists(_.isInstanceOf[DynamicPruning])))
    val edges = for {
      join <- plan.collect { case join: BaseJoinExec => join }
      (dropsLeft, dropsRight) = KeyLineage.dropsUnmatched(join)
      (leftKey, rightKey) <- join.leftKeys.zip(join.rightKeys)
      left <- KeyLineage.origins(join.left, leftKey)
      right <- KeyLineage.origins(join.right, rightKey)
      (edge, isValid) <- Seq(Edge(left, right) -> dropsRight, Edge(right, left) -> dropsLeft)
      if isValid
    } yield edge
    edges.filter { case Edge(from, to) =>
      val ratio = if (to.isShuffled) SourceSizeBeforeShuffle else SourceSize
      !(prunes && to.isBroadcast) && (!isLarge(
        from.scan) || from.scan.bytes <= ratio * to.scan.bytes)
    }
  }

  /**
   * Whether the HAVING filter is likely to be selective, and a second run would keep the same
   * groups. With `first` or a sum of doubles, it might not.
   */
  private def isWorthRepeating(having: FilterExec): Boolean =
    splitConjunctivePredicates(having.condition).exists(isLikelySelective) &&
      having.logicalLink.exists(_.isInstanceOf[Filter]) &&
      !having.exists {
        case node if node.expressions.exists(Splits.hasSubquery) => true
        case aggregate: BaseAggregateExec =>
          aggregate.aggregateExpressions.exists { call =>
            !Seq("count", "sum", "avg", "min", "max").contains(call.aggregateFunction.prettyName) ||
            call.dataType == DoubleType
          }
        case node => node.children.size > 1
      }

  /** Whether the scan is large enough to filter. A smaller scan can still pass its keys on. */
  private def isLarge(scan: WeirDeltaScanExec): Boolean =
    scan.bytes >= Settings.joinKeysMinSize(scan.conf)

  private def isTested(filters: Seq[Expression], key: Expression): Boolean =
    filters.exists(PartialFunction.cond(_) { case InJoinKeys(tested, _) =>
      tested.semanticEquals(key)
    })

  private def isSelective(scan: WeirDeltaScanExec): Boolean =
    (scan.nativeFilters ++ scan.partitionFilters.filterNot(Splits.hasSubquery))
      .exists(isLikelySelective)

  /** Whether the build side may be filtered. The keys of a whole table would seldom drop a row. */
  private def mayBeSelective(build: SparkPlan): Boolean = Adaptive
    .find(build) {
      case scan: WeirDeltaScanExec => isSelective(scan) || scan.joinFilters.nonEmpty
      case _: FilterExec | _: BaseAggregateExec => true
      case _: QueryStageExec => false
      case other => other.children.isEmpty
    }
    .nonEmpty
}
