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

/** Gives scans the keys of the other sides of their joins, so that they drop rows that would not match. */
private[spark] object JoinKeyRules extends PredicateHelper {

  /** A guess at the share of a scan's rows that its own filters keep. */
  private val KeptShare = 0.25

  /** How large a table may be that is read for its keys, relative to the one that they filter. */
  private val SourceSizeBeforeShuffle = 5.0
  private val SourceSize = 0.125

  /** On a scan's logical relation. AQE plans again after each stage, and by then the joins' other sides are hidden. */
  private val Chosen = TreeNodeTag[Seq[Expression]]("weir.joinFilters")

  private object Adaptive extends AdaptiveSparkPlanHelper

  /** Rows of `to` that have no key of `from` do not matter. */
  private case class Edge(from: KeyOrigin, to: KeyOrigin)

  /** A scan while filters are chosen: those that it has so far, and the share of its rows that they keep. */
  private class Candidate(val scan: WeirDeltaScanExec) {
    val filters = mutable.Buffer.empty[InJoinKeys]
    var share: Double = if (isSelective(scan)) KeptShare else 1

    /** Whether it has passed its keys on. After that it takes none, so no two scans wait for each other. */
    var isDone = false

    /** It takes the first filter for each key. */
    def offer(key: Expression, keys: KeySource, keptShare: Double): Unit =
      if (!isDone && !isTested(filters.toList, key)) {
        filters += InJoinKeys(key, keys)
        share *= keptShare
      }
  }

  /** For joins of Weir's scans, with any strategy. A filtered scan is read first for its keys. */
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

  /** For a broadcast join in the scan's own stage, whose other side may be anything. */
  def fromBroadcasts(plan: SparkPlan): SparkPlan = plan.transformUp {
    case join: BroadcastHashJoinExec if !join.children.exists(_.isInstanceOf[WeirJoinKeysExec]) =>
      val (dropsLeft, dropsRight) = KeyLineage.dropsUnmatched(join)
      val sides =
        Seq((join.left, join.leftKeys, dropsLeft), (join.right, join.rightKeys, dropsRight))
      val (build, buildKeys, _) = if (join.buildSide == BuildLeft) sides.head else sides.last
      val (probe, probeKeys, drops) = if (join.buildSide == BuildLeft) sides.last else sides.head
      val tests = for {
        (key, place) <- probeKeys.zipWithIndex if drops && mayBeSelective(build)
        origin <- KeyLineage.origins(probe, key)
        if !origin.isShuffled && !origin.isBroadcast && !isTested(
          origin.scan.joinFilters,
          origin.key)
      } yield (origin, new BroadcastKeys(buildKeys, place))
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
    // Partition pruning needs a broadcast to stay equal to its own copy of that side.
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

  /** Whether few groups may pass, and a second run gives the same ones, as with `first` or a sum of doubles it might not. */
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

  /** A smaller scan is not filtered itself, but can pass keys on. */
  private def isLarge(scan: WeirDeltaScanExec): Boolean =
    scan.bytes >= Settings.joinKeysMinSize(scan.conf)

  private def isTested(filters: Seq[Expression], key: Expression): Boolean =
    filters.exists(PartialFunction.cond(_) { case InJoinKeys(tested, _) =>
      tested.semanticEquals(key)
    })

  private def isSelective(scan: WeirDeltaScanExec): Boolean =
    (scan.nativeFilters ++ scan.partitionFilters.filterNot(Splits.hasSubquery))
      .exists(isLikelySelective)

  /** All of a table's keys would seldom drop a row. */
  private def mayBeSelective(build: SparkPlan): Boolean = Adaptive
    .find(build) {
      case scan: WeirDeltaScanExec => isSelective(scan) || scan.joinFilters.nonEmpty
      case _: FilterExec | _: BaseAggregateExec => true
      case _: QueryStageExec => false
      case other => other.children.isEmpty
    }
    .nonEmpty
}
