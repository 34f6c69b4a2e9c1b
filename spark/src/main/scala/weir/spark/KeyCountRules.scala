package weir.spark

import org.apache.spark.sql.Column
import org.apache.spark.sql.catalyst.analysis.UnresolvedAttribute
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.{FullOuter, JoinType, LeftOuter, RightOuter}
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.unsafe.types.UTF8String

/**
 * A logical node that counts keys and passes its rows on. The optimizer does not know this node, so
 * it pushes no filter through it.
 */
private[spark] case class KeyCount(keys: Seq[Expression], place: String, child: LogicalPlan)
    extends UnaryNode {
  override def output: Seq[Attribute] = child.output

  override def metadataOutput: Seq[Attribute] = child.metadataOutput

  override def maxRows: Option[Long] = child.maxRows

  override protected def withNewChildInternal(newChild: LogicalPlan): KeyCount =
    copy(child = newChild)
}

/**
 * Inserts key counters into plans: where a hint asks for one, and at every join if
 * `spark.weir.skew.allJoins` is set.
 */
private[spark] object KeyCountRules extends PredicateHelper {
  val Hint: String = "INLINE_COLUMNS_COUNT"

  private val JoinOutput = "join output"

  /** Replaces each hint with a [[KeyCount]]. Throws if the hint's columns or join are not found. */
  def resolveHints(plan: LogicalPlan): LogicalPlan = plan.resolveOperatorsUp {
    case hint: UnresolvedHint if hint.name.equalsIgnoreCase(Hint) && hint.child.resolved =>
      val columns = hint.parameters.map(column(_))
      def refuse(): Nothing =
        if (columns.isEmpty)
          throw new WeirException(s"$Hint needs columns here, or a join with an equality")
        else {
          val errorClass = "UNRESOLVED_COLUMN.WITHOUT_SUGGESTION"
          val names = columns.map(_.sql).mkString(", ")
          throw new WeirException(s"[$errorClass] $Hint finds no columns $names", errorClass, "{}")
        }
      if (!Settings.isOn(SQLConf.get, Settings.Enabled)) hint.child
      else
        (if (columns.isEmpty) atJoin(hint.child) else atColumns(hint.child, columns))
          .getOrElse(refuse())
  }

  /**
   * Adds the counters at joins. It runs after filters are pushed down, so that a key is evaluated
   * only for the rows for which its join evaluates it.
   */
  def countJoins(plan: LogicalPlan, isHinted: Boolean): LogicalPlan = plan match {
    case join: Join =>
      val below = join.mapChildren(countJoins(_, isHinted = false)).asInstanceOf[Join]
      if (isHinted) countInputs(below)
      else if (Settings.countsAllJoins(SQLConf.get))
        countOutput(countInputs(below), Nil).getOrElse(below)
      else below
    case KeyCount(_, JoinOutput, _) => plan.mapChildren(countJoins(_, isHinted = true))
    case _ => plan.mapChildren(countJoins(_, isHinted && plan.children.size == 1))
  }

  /** The planner strategy that turns a [[KeyCount]] into a [[WeirKeyCountExec]]. */
  def plan(plan: LogicalPlan, later: LogicalPlan => SparkPlan): Seq[SparkPlan] = plan match {
    case KeyCount(keys, place, child) => Seq(WeirKeyCountExec(keys, place, later(child)))
    case _ => Nil
  }

  /** Converts a hint's parameter to an expression. Its type differs between Spark versions. */
  private def column(parameter: Any): Expression = parameter match {
    case Literal(name: UTF8String, _) => column(name.toString)
    case name: String => UnresolvedAttribute.quotedString(name)
    case expression: Expression => expression
    case own: Column => own.getClass.getMethod("expr").invoke(own).asInstanceOf[Expression]
    case other => throw new WeirException(s"$Hint takes columns, and not $other")
  }

  /**
   * Puts the counter at the highest node that has the columns, since a select list may have dropped
   * them.
   */
  private def atColumns(plan: LogicalPlan, columns: Seq[Expression]): Option[LogicalPlan] = {
    val keys = columns.map(_.transformUp { case name: UnresolvedAttribute =>
      plan
        .resolve(name.nameParts, SQLConf.get.resolver)
        .map { case Alias(field, _) => field; case found => found }
        .getOrElse(name)
    })
    val areKnown = keys.forall(key =>
      key.find(_.isInstanceOf[UnresolvedAttribute]).isEmpty && key.references.subsetOf(
        plan.outputSet))
    def here = Some(KeyCount(keys, "rows", plan)).filter(_ => areKnown && !isCorrelated(plan))
    def lower = below(plan) {
      // The projection under a ROLLUP has each key twice.
      case expand @ Expand(_, _, _: Project) => below(expand)(below(_)(atColumns(_, columns)))
      case child => atColumns(child, columns)
    }
    val arePassedOn = keys.forall(_.references.subsetOf(plan.inputSet))
    if (plan.isInstanceOf[Aggregate] || (arePassedOn && groupsOrSorts(plan))) lower.orElse(here)
    else here.orElse(lower)
  }

  /**
   * Whether the plan ends in a grouping or a sort, below which the counter belongs. Above a
   * grouping the skew is gone, and above a sort the counter would keep a limit from avoiding the
   * shuffle.
   */
  private def groupsOrSorts(plan: LogicalPlan): Boolean = plan match {
    case _: Aggregate | _: Distinct | _: Deduplicate | _: Sort => true
    case _: Project | _: Filter => groupsOrSorts(plan.children.head)
    case _ => false
  }

  /**
   * Whether the plan refers to an outer query. Spark can decorrelate a subquery only through
   * operators that it knows, so no counter may go above such a reference.
   */
  private def isCorrelated(plan: LogicalPlan): Boolean =
    plan.exists(_.expressions.exists(SubExprUtils.containsOuter))

  /** Puts the counter above the join and above its WHERE, which may also hold join keys. */
  private def atJoin(plan: LogicalPlan): Option[LogicalPlan] = plan match {
    case join: Join => countOutput(join, Nil)
    case Filter(condition, join: Join) if !isCorrelated(plan) =>
      countOutput(join, Seq(condition)).map(_.copy(child = plan))
    case _ => below(plan)(atJoin)
  }

  private def below(plan: LogicalPlan)(
      place: LogicalPlan => Option[LogicalPlan]): Option[LogicalPlan] = plan match {
    case unary: UnaryNode => place(unary.child).map(child => unary.withNewChildren(Seq(child)))
    case _ => None
  }

  private def countInputs(join: Join): Join = keysOf(join, Nil) match {
    case (left, right)
        if left.nonEmpty && Settings.isOn(SQLConf.get, Settings.SkewJoinInputs, default = false) =>
      join.copy(
        left = KeyCount(left, "left input", join.left),
        right = KeyCount(right, "right input", join.right))
    case _ => join
  }

  private def countOutput(join: Join, where: Seq[Expression]): Option[KeyCount] = {
    val (left, right) = keysOf(join, where)
    // A key expression may fail on the NULLs that an outer join adds, so count its columns instead.
    def safe(keys: Seq[Expression], padding: JoinType) =
      if (join.joinType == padding || join.joinType == FullOuter)
        keys.flatMap(key =>
          if (isPlain(key)) Seq(key) else key.collect { case own: Attribute => own }.distinct)
      else keys
    // A semi join or an anti join has only its left keys.
    val keys = (safe(left, RightOuter) ++ safe(right, LeftOuter)).filter(
      _.references.subsetOf(join.outputSet))
    Some(KeyCount(keys, JoinOutput, join)).filter(_ => keys.nonEmpty)
  }

  private def isPlain(key: Expression): Boolean = key match {
    case _: Cast | _: GetStructField => isPlain(key.children.head)
    case _ => key.isInstanceOf[Attribute]
  }

  private def keysOf(join: Join, where: Seq[Expression]): (Seq[Expression], Seq[Expression]) = {
    def isOf(side: LogicalPlan, key: Expression) =
      key.deterministic && key.references.nonEmpty && key.references.subsetOf(
        side.outputSet) && !SubqueryExpression.hasSubquery(key)
    (join.condition.toSeq ++ where)
      .flatMap(splitConjunctivePredicates)
      .collect {
        case Equality(a, b) if isOf(join.left, a) && isOf(join.right, b) => (a, b)
        case Equality(a, b) if isOf(join.left, b) && isOf(join.right, a) => (b, a)
      }
      .unzip
  }
}
