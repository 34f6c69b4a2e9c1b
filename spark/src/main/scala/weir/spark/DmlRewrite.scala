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
import org.apache.spark.sql.delta.commands.{DeleteCommand, UpdateCommand}
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.command.ExecutedCommandExec
import org.apache.spark.sql.execution.datasources.LogicalRelation
import org.apache.spark.sql.types.BinaryType

/** Replaces Delta's UPDATE and DELETE where Weir can run them exactly. */
private[spark] object DmlRewrite {

  def apply(plan: SparkPlan): SparkPlan = plan match {
    // By name first, since Delta may be absent.
    case ExecutedCommandExec(command)
        if command.getClass.getName.startsWith("org.apache.spark.sql.delta.commands.") =>
      try statement(command, plan.session).filter(_.readsRows).fold(plan)(WeirDmlExec(_))
      catch {
        case refusal @ (_: Refusal | _: WeirException) =>
          Fallback.record(plan, refusal.getMessage, "an UPDATE or a DELETE")
          plan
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
        refuseBinaryPartitions(update, assigned.map(_._1))
        val (condition, sql) = spell(update.target, update.condition, assigned.map(_._2), spark)
        val set = assigned.zip(sql.tail).map { case ((column, _), value) =>
          s"${SqlText.name(column.name)} = $value"
        }
        Some(new Statement(spark, Left(update), condition, sql.head, Some(set)))
      case delete: DeleteCommand =>
        val (condition, sql) = spell(delete.target, delete.condition, Nil, spark)
        Some(new Statement(spark, Right(delete), condition, sql.head, None))
      case _ => None
    }

  /** Weir writes only the partition values that are UTF-8. */
  private def refuseBinaryPartitions(update: UpdateCommand, assigned: Seq[Attribute]): Unit = {
    val binary = update.tahoeFileIndex.partitionSchema.filter(_.dataType == BinaryType).map(_.name)
    if (assigned.exists(column => binary.contains(column.name)))
      throw new Refusal("it assigns to a binary partition column")
  }

  /** The condition with its `current_timestamp` and `'now'` fixed; and as SQL, it and then each value. */
  private def spell(
      target: LogicalPlan,
      condition: Option[Expression],
      values: Seq[Expression],
      spark: SparkSession): (Expression, Seq[String]) = {
    val relation = Some(EliminateSubqueryAliases(target)).collect {
      case relation: LogicalRelation => relation
    }
    val obstacle =
      if (relation.isEmpty) Some("its target is a view, or has a CHAR column")
      else Fallback.oldDelta.orElse(Fallback.setting(Map.empty, spark))
    obstacle.foreach(reason => throw new Refusal(reason))
    val all =
      Project((condition.getOrElse(Literal.TrueLiteral) +: values).map(Alias(_, "value")()), target)
    val timed = SpecialDatetimeValues(ComputeCurrentTime(all))
    val sql = new StatementSql(target.outputSet)
    val replaced = SpecialDatetimeValues(ComputeCurrentTime(ReplaceExpressions(timed)))
    (
      timed.expressions.head.children.head,
      replaced.expressions.flatMap(_.children).map(sql.assigned))
  }
}
