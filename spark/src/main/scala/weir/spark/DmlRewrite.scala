package weir.spark

import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.catalyst.analysis.EliminateSubqueryAliases
import org.apache.spark.sql.catalyst.expressions.{Alias, Attribute, Expression, Literal}
import org.apache.spark.sql.catalyst.optimizer.{
  ComputeCurrentTime,
  ReplaceExpressions,
  SpecialDatetimeValues
}
import org.apache.spark.sql.catalyst.plans.logical.{LogicalPlan, Project}
import org.apache.spark.sql.delta.commands.{DeleteCommand, MergeIntoCommand, UpdateCommand}
import org.apache.spark.sql.delta.files.TahoeFileIndex
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.command.ExecutedCommandExec
import org.apache.spark.sql.execution.datasources.LogicalRelation
import org.apache.spark.sql.types.BinaryType

/** Replaces Delta's UPDATE, DELETE and MERGE where Weir can run them exactly. */
private[spark] object DmlRewrite {

  def apply(plan: SparkPlan): SparkPlan = plan match {
    // By name first, since Delta may be absent.
    case ExecutedCommandExec(command)
        if command.getClass.getName.startsWith("org.apache.spark.sql.delta.commands.") =>
      val isMerge = command.nodeName.startsWith("Merge")
      def leave(reason: String): SparkPlan = {
        Fallback.record(plan, reason, if (isMerge) "a MERGE" else "an UPDATE or a DELETE")
        plan
      }
      try statement(command, plan.session).filter(_.isWorthRunning).fold(plan)(WeirDmlExec(_))
      catch {
        case refusal @ (_: Refusal | _: WeirException) => leave(refusal.getMessage)
        // A MERGE uses more of Delta, and the other statements can do without that.
        case error: LinkageError if isMerge => leave(s"this Delta differs from Apache's: $error")
      }
    case _ => plan
  }

  private def statement(command: LogicalPlan, spark: SparkSession): Option[Statement] =
    command match {
      case update: UpdateCommand =>
        val changed = update.target.output.zip(update.updateExpressions).filterNot {
          case (column, value) => value.semanticEquals(column)
        }
        // `SET a = a` still gives its rows a new version.
        val assigned =
          if (changed.isEmpty) update.target.output.take(1).map(column => (column, column))
          else changed
        refuseBinaryPartitions(update.tahoeFileIndex, assigned.map(_._1.name))
        val (condition, sql) = spellEdit(update.target, update.condition, assigned.map(_._2), spark)
        val set = assigned.zip(sql.tail).map { case ((column, _), value) =>
          s"${SqlText.name(column.name)} = $value"
        }
        Some(new EditStatement(spark, Left(update), condition, sql.head, Some(set)))
      case delete: DeleteCommand =>
        val (condition, sql) = spellEdit(delete.target, delete.condition, Nil, spark)
        Some(new EditStatement(spark, Right(delete), condition, sql.head, None))
      case merge: MergeIntoCommand => Some(new MergeStatement(spark, merge))
      case _ => None
    }

  /** Weir writes only the partition values that are UTF-8. */
  def refuseBinaryPartitions(table: TahoeFileIndex, assigned: Seq[String]): Unit =
    if (table.partitionSchema.exists(own =>
        own.dataType == BinaryType && assigned.contains(own.name)))
      throw new Refusal("it assigns to a binary partition column")

  def checkTarget(target: LogicalPlan, spark: SparkSession): Unit = {
    val obstacle = EliminateSubqueryAliases(target) match {
      case _: LogicalRelation => Fallback.oldDelta.orElse(Fallback.setting(Map.empty, spark))
      case _ => Some("its target is a view, or has a CHAR column")
    }
    obstacle.foreach(reason => throw new Refusal(reason))
  }

  /** As Weir's SQL, in which the columns have these `names`. */
  def spell(
      expressions: Seq[Expression],
      target: LogicalPlan,
      names: Map[Attribute, String]): Seq[String] = {
    val sql = new StatementSql(names.map { case (column, name) => column.exprId -> name })
    withFixedTime(expressions, target, ReplaceExpressions(_)).map(sql.assigned)
  }

  /** The condition with its time fixed; and as SQL, it and then each value. */
  private def spellEdit(
      target: LogicalPlan,
      condition: Option[Expression],
      values: Seq[Expression],
      spark: SparkSession): (Expression, Seq[String]) = {
    checkTarget(target, spark)
    val timed = withFixedTime(condition.getOrElse(Literal.TrueLiteral) +: values, target, identity)
    val names = target.output.map(column => column -> SqlText.name(column.name)).toMap
    (timed.head, spell(timed, target, names))
  }

  /** Gives `current_timestamp` and `'now'` their values, after `rule`. */
  private def withFixedTime(
      expressions: Seq[Expression],
      target: LogicalPlan,
      rule: LogicalPlan => LogicalPlan): Seq[Expression] = {
    val all = rule(Project(expressions.map(Alias(_, "value")()), target))
    SpecialDatetimeValues(ComputeCurrentTime(all)).expressions.flatMap(_.children)
  }
}
