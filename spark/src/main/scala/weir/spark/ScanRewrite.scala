package weir.spark

import org.apache.spark.sql.catalyst.expressions.{
  And,
  Attribute,
  AttributeSet,
  EqualTo,
  Expression,
  IsNotNull,
  Literal,
  PredicateHelper
}
import org.apache.spark.sql.execution.{FileSourceScanExec, FilterExec, ProjectExec, SparkPlan}

/**
 * Replaces each Delta scan, together with the projections and filters right above it. They are
 * rewritten as one unit or not at all, because removing the deleted-row filter above Spark's own
 * scan would bring deleted rows back.
 *
 *  1. Mark: the scan computes Delta's deleted flag, which is right under any plan.
 *  1. Mask: when a filter above keeps only `flag = 0`, the scan drops those rows itself.
 *  1. Strip: what the scan now decides, and every column that nothing then reads, leaves the plan.
 */
private[spark] object ScanRewrite extends PredicateHelper {
  def apply(plan: SparkPlan): SparkPlan = fragment(plan, Nil) match {
    case Some((scan, above)) if Fallback.isDelta(scan) =>
      Linkage.check()
      Fallback.reason(scan).toLeft(()).flatMap(_ => rewrite(scan, above)) match {
        case Right(rewritten) => rewritten
        case Left(reason) =>
          Fallback.record(scan, reason)
          plan
      }
    case _ =>
      Fallback.explainOtherScan(plan)
      plan.mapChildren(apply)
  }

  /** The scan under `plan`, and the nodes above it from the lowest up. */
  private def fragment(
      plan: SparkPlan,
      above: List[SparkPlan]): Option[(FileSourceScanExec, List[SparkPlan])] =
    plan match {
      case scan: FileSourceScanExec => Some((scan, above))
      case _: ProjectExec | _: FilterExec => fragment(plan.children.head, plan :: above)
      case _ => None
    }

  private def rewrite(
      scan: FileSourceScanExec,
      above: List[SparkPlan]): Either[String, SparkPlan] = {
    val columns = ScanColumn.all(scan)
    val flags = AttributeSet(columns.filter(_.role == Role.Dropped).map(_.attribute))
    val movable = if (Settings.filtersEnabled(scan.conf)) movableConjuncts(above) else Nil
    val masks = movable.exists(keepsLiveRows(_, flags))
    val aboutFlag = movable.filter {
      case IsNotNull(flag: Attribute) => masks && flags.contains(flag)
      case conjunct => keepsLiveRows(conjunct, flags)
    }

    val sql = NativeSql.numbering(columns)
    val bloomFilters = movable.filter(JoinFilters.bloomKey(_).flatMap(sql.value).nonEmpty)

    def attempt(native: Seq[Expression]): Either[String, SparkPlan] = {
      val decided = aboutFlag ++ native ++ bloomFilters
      val notNull = AttributeSet((aboutFlag ++ native).collect { case IsNotNull(value) => value })
      val leaf = (read: AttributeSet) =>
        WeirDeltaScanExec(
          scan.output.filter(read.contains).map(withNullability(_, notNull)),
          scan.partitionFilters,
          scan.dataFilters.filterNot(own =>
            Splits.hasSubquery(own) || aboutFlag.exists(_.semanticEquals(own))),
          native,
          bloomFilters,
          masks,
          ReplacedScan(scan)
        )
      val top = above.lastOption.getOrElse(scan)
      val stripped = strip(above.reverse, top.outputSet, decided.toSet, leaf)
      // The nodes above must see the same attributes, down to their nullability.
      val plan =
        if (stripped.output == top.output) stripped
        else inPlaceOf(top, ProjectExec(top.output, stripped))
      plan.collectLeaves().head.asInstanceOf[WeirDeltaScanExec].check(Nil).map(_ => plan)
    }
    // A predicate can exceed the native parser's limits. In that case Spark keeps all of them.
    attempt(movable.filter(sql.condition(_).nonEmpty)).left.flatMap(_ => attempt(Nil))
  }

  /**
   * Returns the conjuncts that can move into the scan: those with nothing non-deterministic, such
   * as a row counter, evaluated before them.
   */
  private def movableConjuncts(above: List[SparkPlan]): Seq[Expression] = above match {
    case FilterExec(condition, _) :: higher =>
      val (before, after) = splitConjunctivePredicates(condition).span(_.deterministic)
      if (after.isEmpty) before ++ movableConjuncts(higher) else before
    case project :: higher if project.expressions.forall(_.deterministic) =>
      movableConjuncts(higher)
    case _ => Nil
  }

  private def keepsLiveRows(conjunct: Expression, flags: AttributeSet): Boolean = conjunct match {
    case EqualTo(flag: Attribute, Literal(0, _)) => flags.contains(flag)
    case _ => false
  }

  /**
   * Rebuilds `nodes`, listed from the top, to output only `read` and omit the tests in `decided`.
   */
  private def strip(
      nodes: List[SparkPlan],
      read: AttributeSet,
      decided: Set[Expression],
      leaf: AttributeSet => WeirDeltaScanExec): SparkPlan = {
    def below(read: AttributeSet): SparkPlan = strip(nodes.tail, read, decided, leaf)
    nodes match {
      case (filter: FilterExec) :: _ =>
        splitConjunctivePredicates(filter.condition).filterNot(decided).reduceOption(And) match {
          case Some(rest) => inPlaceOf(filter, FilterExec(rest, below(read ++ rest.references)))
          case None => below(read)
        }
      case (project: ProjectExec) :: _ =>
        val kept = project.projectList.filter(item => read.contains(item) || !item.deterministic)
        val child = below(AttributeSet(kept.flatMap(_.references)))
        if (kept.forall(_.isInstanceOf[Attribute]) && kept.map(_.exprId) == child.output.map(
            _.exprId)) child
        else inPlaceOf(project, ProjectExec(kept, child))
      case _ =>
        val scan = leaf(read)
        inPlaceOf(scan.replaced.scan, scan)
    }
  }

  /** Copies the tags of `old` to `node`, because AQE finds a node's logical plan through them. */
  def inPlaceOf(old: SparkPlan, node: SparkPlan): SparkPlan = {
    node.copyTagsFrom(old)
    node
  }

  private def withNullability(attribute: Attribute, notNull: AttributeSet): Attribute =
    if (notNull.contains(attribute)) attribute.withNullability(false) else attribute
}
