package weir.spark

import org.apache.spark.sql.Column
import org.apache.spark.sql.catalyst.analysis.UnresolvedAttribute
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.unsafe.types.UTF8String

/** Counts keys, and passes its rows on. The optimizer knows nothing of it, so no filter passes it. */
private[spark] case class KeyCount(keys: Seq[Expression], place: String, child: LogicalPlan)
    extends UnaryNode {
  override def output: Seq[Attribute] = child.output

  override def metadataOutput: Seq[Attribute] = child.metadataOutput

  override def maxRows: Option[Long] = child.maxRows

  override protected def withNewChildInternal(newChild: LogicalPlan): KeyCount =
    copy(child = newChild)
}

/** Puts counters into plans: where a hint asks for one, and with the switch on at every join. */
private[spark] object KeyCountRules extends PredicateHelper {
  val Hint: String = "INLINE_COLUMNS_COUNT"

  private val JoinOutput = "join output"

  def resolveHints(plan: LogicalPlan): LogicalPlan = plan.resolveOperatorsUp {
    case hint: UnresolvedHint if hint.name.equalsIgnoreCase(Hint) && hint.child.resolved =>
      val columns = hint.parameters.map(column(_))
      def refuse(): Nothing = throw new WeirException(
        if (columns.isEmpty) s"$Hint needs columns here, or a join with an equality"
        else
          s"[UNRESOLVED_COLUMN.WITHOUT_SUGGESTION] $Hint finds no columns ${columns.map(_.sql).mkString(", ")}")
      if (!Settings.isOn(SQLConf.get, Settings.Enabled)) hint.child
      else
        (if (columns.isEmpty) atJoin(hint.child) else atColumns(hint.child, columns))
          .getOrElse(refuse())
  }

  /** For after filters are pushed down. */
  def countAllJoins(plan: LogicalPlan): LogicalPlan = plan match {
    case KeyCount(_, JoinOutput, child) =>
      plan.withNewChildren(Seq(child.mapChildren(countAllJoins)))
    case _ =>
      val below = plan.mapChildren(countAllJoins)
      Some(below)
        .collect { case join: Join => join }
        .flatMap(counted(_, Nil, identity))
        .getOrElse(below)
  }

  def plan(plan: LogicalPlan, later: LogicalPlan => SparkPlan): Seq[SparkPlan] = plan match {
    case KeyCount(keys, place, child) => Seq(WeirKeyCountExec(keys, place, later(child)))
    case _ => Nil
  }

  /** Each Spark hands over a hint's parameters in its own way. */
  private def column(parameter: Any): Expression = parameter match {
    case Literal(name: UTF8String, _) => column(name.toString)
    case name: String => UnresolvedAttribute.quotedString(name)
    case expression: Expression => expression
    case own: Column => own.getClass.getMethod("expr").invoke(own).asInstanceOf[Expression]
    case other => throw new WeirException(s"$Hint takes columns, and not $other")
  }

  /** As high as the columns are known, since a select list may have dropped them. Under a grouping by them. */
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
    def here = Some(KeyCount(keys, "rows", plan)).filter(_ => areKnown)
    def lower = below(plan)(atColumns(_, columns))
    if (plan.isInstanceOf[Aggregate]) lower.orElse(here) else here.orElse(lower)
  }

  /** Above the join and its WHERE, which may hold the keys too. */
  private def atJoin(plan: LogicalPlan): Option[LogicalPlan] = plan match {
    case join: Join => counted(join, Nil, identity)
    case Filter(condition, join: Join) => counted(join, Seq(condition), Filter(condition, _))
    case _ => below(plan)(atJoin)
  }

  private def below(plan: LogicalPlan)(
      place: LogicalPlan => Option[LogicalPlan]): Option[LogicalPlan] = plan match {
    case unary: UnaryNode => place(unary.child).map(child => unary.withNewChildren(Seq(child)))
    case _ => None
  }

  private def counted(
      join: Join,
      where: Seq[Expression],
      above: LogicalPlan => LogicalPlan): Option[LogicalPlan] = {
    def isOf(side: LogicalPlan, key: Expression) =
      key.deterministic && key.references.nonEmpty && key.references.subsetOf(
        side.outputSet) && !SubqueryExpression.hasSubquery(key)
    val (left, right) = (join.condition.toSeq ++ where)
      .flatMap(splitConjunctivePredicates)
      .collect {
        case Equality(a, b) if isOf(join.left, a) && isOf(join.right, b) => (a, b)
        case Equality(a, b) if isOf(join.left, b) && isOf(join.right, a) => (b, a)
      }
      .unzip
    val inputs =
      Seq(KeyCount(left, "left input", join.left), KeyCount(right, "right input", join.right))
    val rows = above(
      if (Settings.isOn(SQLConf.get, Settings.SkewJoinInputs, default = false))
        join.withNewChildren(inputs)
      else join)
    // A semi join or an anti join has only its left keys.
    Some(KeyCount((left ++ right).filter(_.references.subsetOf(join.outputSet)), JoinOutput, rows))
      .filter(_ => left.nonEmpty)
  }
}
