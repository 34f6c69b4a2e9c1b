package weir.spark

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.types._
import org.apache.spark.unsafe.types.UTF8String
import weir.spark.SqlText.{isFlat, literal}

/**
 * Translates to SQL the predicates that Weir evaluates exactly as Spark does. None of them can fail
 * or depends on a setting, so evaluating them earlier than Spark would changes nothing.
 *
 * @param columns the SQL name and the stored type of each column
 */
private[spark] class NativeSql(columns: Map[ExprId, (String, DataType)]) {

  /** Returns the predicate as SQL, or `None` if it must stay on Spark. */
  def condition(test: Expression): Option[String] = test match {
    case And(left, right) => both(condition(left), "AND", condition(right))
    case Or(left, right) => both(condition(left), "OR", condition(right))
    case Not(child) => condition(child).map(sql => s"(NOT $sql)")
    case IsNull(child) => value(child).map(sql => s"($sql IS NULL)")
    case IsNotNull(child) => value(child).map(sql => s"($sql IS NOT NULL)")
    case comparison @ BinaryComparison(left, right)
        if left.dataType == right.dataType && isFlat(left.dataType) =>
      both(value(left), comparison.symbol, value(right))
    case In(child, list) if list.forall(_.isInstanceOf[Literal]) => in(child, list)
    case InSet(child, set) => in(child, set.toSeq.map(Literal(_, child.dataType)))
    case StartsWith(child, Literal(text: UTF8String, _)) => like(child, "", text, "%")
    case EndsWith(child, Literal(text: UTF8String, _)) => like(child, "%", text, "")
    case Contains(child, Literal(text: UTF8String, _)) => like(child, "%", text, "%")
    // Spark's `_` counts the characters of a string that is not UTF-8 in its own way.
    case Like(child, pattern @ Literal(text: UTF8String, _), '\\')
        if child.dataType == StringType && !text.toString.exists("_\ufffd".contains(_)) =>
      both(value(child), "LIKE", value(pattern))
    case flag if flag.dataType == BooleanType => value(flag)
    case _ => None
  }

  private def both(left: Option[String], operator: String, right: Option[String]): Option[String] =
    left.flatMap(left => right.map(right => s"($left $operator $right)"))

  /** Refuses floats, because Spark's IN distinguishes 0.0 from -0.0 only in some cases. */
  private def in(child: Expression, list: Seq[Expression]): Option[String] = {
    val (items, dataType) = (list.flatMap(value), child.dataType)
    val exact = isFlat(dataType) && dataType != FloatType && dataType != DoubleType
    both(value(child), "IN", Some(items.mkString("(", ", ", ")")))
      .filter(_ =>
        exact && items.nonEmpty && items.size == list.size && list.forall(_.dataType == dataType))
  }

  private def like(
      child: Expression,
      before: String,
      text: UTF8String,
      after: String): Option[String] = {
    val pattern = before + text.toString.replaceAll("[\\\\%_]", "\\\\$0") + after
    val isUtf8 = UTF8String.fromString(text.toString) == text
    both(value(child), "LIKE", literal(UTF8String.fromString(pattern), StringType))
      .filter(_ => isUtf8 && child.dataType == StringType)
  }

  /**
   * Returns the SQL of a constant, a column, a struct field, or a numeric upcast of one of those.
   * Returns `None` for any other expression.
   */
  def value(expression: Expression): Option[String] = expression match {
    case Literal(constant, dataType) if isFlat(dataType) => literal(constant, dataType)
    case cast: Cast
        if Seq(cast, cast.child).forall(_.dataType.isInstanceOf[NumericType]) &&
          Cast.canUpCast(cast.child.dataType, cast.dataType) =>
      value(cast.child).map(sql => s"cast($sql AS ${cast.dataType.sql})")
    case _ => path(expression).map(_._1)
  }

  /** Returns the SQL and the stored type of a column or a struct field. */
  private def path(expression: Expression): Option[(String, DataType)] = expression match {
    case attribute: Attribute => columns.get(attribute.exprId)
    case GetStructField(parent, ordinal, _) =>
      path(parent).collect { case (sql, struct: StructType) =>
        (s"$sql.${SqlText.name(struct(ordinal).name)}", struct(ordinal).dataType)
      }
    case _ => None
  }
}

private[spark] object NativeSql {

  /** Returns a translator that names the scan's column `n` as `cn`. */
  def numbering(columns: Seq[ScanColumn]): NativeSql = new NativeSql(columns.zipWithIndex.collect {
    case (column, number) if column.role != Role.Dropped =>
      column.attribute.exprId -> (s"c$number" -> column.stored.dataType)
  }.toMap)
}
