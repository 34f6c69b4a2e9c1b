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
import org.apache.spark.sql.catalyst.util.CharVarcharUtils
import org.apache.spark.sql.delta.commands.{DeleteCommand, MergeIntoCommand, UpdateCommand}
import org.apache.spark.sql.delta.files.TahoeFileIndex
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.command.ExecutedCommandExec
import org.apache.spark.sql.execution.datasources.LogicalRelation
import org.apache.spark.sql.types.BinaryType

/** Replaces Delta's UPDATE, DELETE and MERGE where Weir can run them exactly. */
private[spark] object DmlRewrite {

  def apply(plan: SparkPlan): SparkPlan = plan match {
    // Match on the class name first, since Delta may not be on the class path.
    case ExecutedCommandExec(command)
        if command.getClass.getName.startsWith("org.apache.spark.sql.delta.commands.") =>
      val isMerge = command.nodeName.startsWith("Merge")
      def leave(reason: String): SparkPlan = {
        Fallback.record(plan, reason, if (isMerge) "a MERGE" else "an UPDATE or a DELETE")
        plan
      }
      val chosen =
        try
          statement(command, plan.session).fold(plan) { own =>
            if (own.isWorthRunning) WeirDmlExec(own)
            else { plan.setTagValue(Fallback.Reason, "it reads no row"); plan }
          }
        catch {
          case refusal @ (_: Refusal | _: WeirException) => leave(refusal.getMessage)
          // MERGE links to more of Delta. If that fails, UPDATE and DELETE can still run in Weir.
          case error: LinkageError if isMerge => leave(s"this Delta differs from Apache's: $error")
        }
      subject(command).foreach(chosen.setTagValue(Report.Statement, _))
      chosen
    case _ => plan
  }

  private def subject(command: LogicalPlan): Option[(String, String)] =
    PartialFunction.condOpt(command) {
      case update: UpdateCommand => ("UPDATE", update.tahoeFileIndex.path.toString)
      case delete: DeleteCommand => ("DELETE", delete.deltaLog.dataPath.toString)
      case merge: MergeIntoCommand => ("MERGE", merge.targetFileIndex.path.toString)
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

  /**
   * Refuses an assignment to a binary partition column, since Weir writes only UTF-8 values there.
   */
  def refuseBinaryPartitions(table: TahoeFileIndex, assigned: Seq[String]): Unit =
    if (table.partitionSchema.exists(own =>
        own.dataType == BinaryType && assigned.contains(own.name)))
      throw new Refusal("it assigns to a binary partition column")

  /** Throws a `Refusal` if the target is a view, Delta is too old, or a setting rules Weir out. */
  def checkTarget(target: LogicalPlan, spark: SparkSession): Unit = {
    def isTable(plan: LogicalPlan): Boolean = plan match {
      // Spark pads CHAR columns as it reads them, and so does Weir.
      case Project(columns, relation: LogicalRelation) =>
        columns.map(_.name) == relation.output.map(_.name) &&
        columns.forall(own =>
          own.isInstanceOf[Attribute] || CharVarcharUtils.getRawType(own.metadata).nonEmpty)
      case other => other.isInstanceOf[LogicalRelation]
    }
    val obstacle =
      if (isTable(EliminateSubqueryAliases(target)))
        Fallback.oldDelta.orElse(Fallback.setting(Map.empty, spark))
      else Some("its target is a view")
    obstacle.foreach(reason => throw new Refusal(reason))
  }

  /** Rewrites the expressions as Spark would before evaluation, with one current time for all. */
  def prepared(expressions: Seq[Expression], target: LogicalPlan): Seq[Expression] =
    withFixedTime(expressions, target, ReplaceExpressions(_))

  /** Translates prepared expressions to Weir's SQL, in which the columns have these `names`. */
  def spell(expressions: Seq[Expression], names: Map[Attribute, String]): Seq[String] = {
    val sql = new StatementSql(names.map { case (column, name) => column.exprId -> name })
    expressions.map(sql.assigned)
  }

  /**
   * Returns the condition with its current time fixed, and the SQL of the condition followed by
   * that of each value.
   */
  private def spellEdit(
      target: LogicalPlan,
      condition: Option[Expression],
      values: Seq[Expression],
      spark: SparkSession): (Expression, Seq[String]) = {
    checkTarget(target, spark)
    val timed = withFixedTime(condition.getOrElse(Literal.TrueLiteral) +: values, target, identity)
    val names = target.output.map(column => column -> SqlText.name(column.name)).toMap
    (timed.head, spell(prepared(timed, target), names))
  }

  /** Applies `rule`, and then replaces `current_timestamp` and `'now'` with constants. */
  private def withFixedTime(
      expressions: Seq[Expression],
      target: LogicalPlan,
      rule: LogicalPlan => LogicalPlan): Seq[Expression] = {
    val all = rule(Project(expressions.map(Alias(_, "value")()), target))
    SpecialDatetimeValues(ComputeCurrentTime(all)).expressions.flatMap(_.children)
  }
}
