package weir.spark

import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.catalyst.expressions.{Alias, Attribute, AttributeSet, Expression}
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.delta.GenerateIdentityValues
import org.apache.spark.sql.delta.commands.MergeIntoCommand
import org.apache.spark.sql.types.{Metadata, StructField}

/**
 * Translates an analyzed MERGE to Weir's SQL. By then Delta has expanded `*`, and has given every
 * column in every clause a value with its casts. The constructor throws a `Refusal` if Weir cannot
 * run the statement exactly.
 */
private[spark] class MergeSql(merge: MergeIntoCommand, spark: SparkSession) {
  private val clauses: Seq[DeltaMergeIntoClause] =
    merge.matchedClauses ++ merge.notMatchedClauses ++ merge.notMatchedBySourceClauses

  /** Maps each expression to its prepared form. All are prepared together, to get the same time. */
  private val timed: Map[Expression, Expression] = {
    val all = merge.condition +: clauses.flatMap(own =>
      own.condition.toSeq ++ own.resolvedActions.map(_.expr))
    all.zip(DmlRewrite.prepared(all, merge.target)).toMap
  }

  /** The source's columns that the statement reads. */
  private val read: Seq[Attribute] = {
    val named = AttributeSet((merge.condition +: clauses).flatMap(_.references))
    merge.source.output.filter(named.contains).distinct
  }

  /** The source's needed columns, renamed by index, since a DataFrame may repeat a column name. */
  val source: LogicalPlan = {
    val columns = read.zipWithIndex.map { case (column, index) =>
      Alias(column, s"_$index")(explicitMetadata = Some(Metadata.empty))
    }
    Project(columns, merge.source)
  }

  private val names: Map[Attribute, String] =
    merge.target.output.map(column => column -> s"t.${SqlText.name(column.name)}").toMap ++
      read.zip(source.output).map { case (column, own) => column -> s"s.${own.name}" }

  if (merge.source.outputSet.intersect(merge.target.outputSet).nonEmpty)
    throw new Refusal("its source and its target have the same columns")
  read
    .flatMap(column => Fallback.unreadable(StructField(column.name, column.dataType)))
    .foreach(reason => throw new Refusal(s"the source's $reason"))
  DmlRewrite.checkTarget(merge.target, spark)

  /** The ON condition as SQL, in which the target is `t` and the source is `s`. */
  val on: String = spell(Seq(merge.condition)).head

  /** Each WHEN clause as SQL, in order, without the word WHEN. */
  val when: Seq[String] = clauses.map { clause =>
    val kind = clause match {
      case _: DeltaMergeIntoMatchedClause => "MATCHED"
      case _: DeltaMergeIntoNotMatchedClause => "NOT MATCHED"
      case _ => "NOT MATCHED BY SOURCE"
    }
    s"$kind${spell(clause.condition.toSeq).map(" AND " + _).mkString} THEN ${action(clause)}"
  }

  private def action(clause: DeltaMergeIntoClause): String = {
    val values = clause.resolvedActions.map(own => (own.targetColNameParts.head, own.expr))
    clause match {
      case _ if values.isEmpty => "DELETE"
      case _: DeltaMergeIntoNotMatchedClause =>
        // Weir generates the identity values itself.
        val (columns, sql) = assign(
          values.filterNot(_._2.isInstanceOf[GenerateIdentityValues])).unzip
        s"INSERT (${columns.mkString(", ")}) VALUES (${sql.mkString(", ")})"
      case _ =>
        val changed = values.filterNot { case (name, value) =>
          merge.target.output.exists(column => column.name == name && value.semanticEquals(column))
        }
        // `SET a = a` still gives its rows a new version.
        val assigned = assign(if (changed.isEmpty) values.takeRight(1) else changed)
        assigned.map { case (column, sql) => s"$column = $sql" }.mkString("UPDATE SET ", ", ", "")
    }
  }

  private def assign(values: Seq[(String, Expression)]): Seq[(String, String)] = {
    DmlRewrite.refuseBinaryPartitions(merge.targetFileIndex, values.map(_._1))
    values.map(own => s"t.${SqlText.name(own._1)}").zip(spell(values.map(_._2)))
  }

  private def spell(expressions: Seq[Expression]): Seq[String] =
    DmlRewrite.spell(expressions.map(timed), names)
}
