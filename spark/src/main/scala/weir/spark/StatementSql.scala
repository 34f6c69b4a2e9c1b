package weir.spark

import scala.util.Try

import org.apache.spark.SPARK_VERSION
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.expressions.objects.StaticInvoke
import org.apache.spark.sql.catalyst.util.{ArrayData, MapData}
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.types._

/** Says why a statement stays on Delta's own command, or an aggregate on Spark's operator. */
private[spark] class Refusal(reason: String) extends RuntimeException(reason)

/**
 * Translates the analyzed expressions of a statement or an aggregate to Weir's SQL, with Spark's
 * casts written out. Weir evaluates in ANSI mode, so a non-ANSI operation is wrapped in `ansi_off`.
 */
private[spark] class StatementSql(
    columns: Map[ExprId, String],
    shared: Map[Any, Expression] = Map.empty) {
  import StatementSql._

  /** Returns the expression as SQL. Throws a `Refusal` if Weir cannot evaluate it exactly. */
  def apply(expression: Expression): String = expression match {
    case column: Attribute if columns.contains(column.exprId) => columns(column.exprId)
    case Literal(null, dataType) if !SqlText.isFlat(dataType) => "NULL"
    case Literal(items: ArrayData, ArrayType(item, _)) if items.numElements() > 0 =>
      s"array${arguments(literals(items, item))}"
    case Literal(map: MapData, MapType(key, value, _)) if map.numElements() > 0 =>
      val entries = Seq(literals(map.keyArray(), key), literals(map.valueArray(), value)).transpose
      s"map${arguments(entries.flatten)}"
    case Literal(row: InternalRow, struct: StructType) =>
      val fields = struct.zip(row.toSeq(struct)).flatMap { case (field, value) =>
        Seq(Literal(field.name), Literal(value, field.dataType))
      }
      s"named_struct${arguments(fields)}"
    case _ if expression.foldable && SqlText.isFlat(expression.dataType) =>
      Try(expression.eval()).toOption
        .flatMap(SqlText.literal(_, expression.dataType))
        .getOrElse(refuse(expression))
    case _ if expression.children.exists(_.dataType.catalogString.contains("collate")) =>
      refuse(expression)
    case zoned: TimeZoneAwareExpression
        if zoned.timeZoneId.exists(_ != SQLConf.get.sessionLocalTimeZone) =>
      refuse(expression)
    case cast: Cast => this.cast(cast)
    case And(left, right) => infix(left, "AND", right)
    case Or(left, right) => infix(left, "OR", right)
    case Not(child) => s"(NOT ${apply(child)})"
    case comparison @ BinaryComparison(left, right) => infix(left, comparison.symbol, right)
    case In(value, list) if list.nonEmpty => s"(${apply(value)} IN ${arguments(list)})"
    // Spark's IN distinguishes 0.0 from -0.0 only in some cases, so sets of floats are refused.
    case InSet(value, set) if !Seq(FloatType, DoubleType).contains(value.dataType) =>
      apply(In(value, set.toSeq.map(Literal(_, value.dataType))))
    case like: Like if like.escapeChar == '\\' => infix(like.left, "LIKE", like.right)
    case field: GetStructField =>
      s"${apply(field.child)}.${SqlText.name(field.childSchema(field.ordinal).name)}"
    case CaseWhen(branches, otherwise) =>
      val cases = branches.map { case (test, result) =>
        s"WHEN ${apply(test)} THEN ${apply(result)}"
      }
      s"(CASE ${cases.mkString(" ")} ELSE ${otherwise.fold("NULL")(apply)} END)"
    case item: GetArrayItem if item.failOnError => s"(${apply(item.child)})[${apply(item.ordinal)}]"
    case pmod: Pmod => inModeOf(pmod, s"pmod${arguments(pmod.children)}")
    case arithmetic: BinaryArithmetic if Operators.contains(kind(arithmetic)) =>
      inModeOf(arithmetic, infix(arithmetic.left, Operators(kind(arithmetic)), arithmetic.right))
    case UnscaledValue(value) =>
      val scale = value.dataType.asInstanceOf[DecimalType].scale
      s"cast(${apply(value)} * 1${"0" * scale} AS BIGINT)"
    case XxHash64(values, 42L) => s"xxhash64${arguments(values)}"
    case json: JsonToStructs if json.options.isEmpty && readsJsonAsWeir(json.dataType) =>
      s"from_json${arguments(Seq(json.child, Literal(json.dataType.sql)))}"
    case time: GetTimestamp
        if time.dataType == TimestampType && (time.failOnError || parsesStrictly) =>
      s"${if (time.failOnError) "" else "try_"}to_timestamp${arguments(time.children)}"
    case text: UnBase64 if !text.failOnError => s"unbase64${arguments(text.children)}"
    case call: StaticInvoke
        if call.staticObject == classOf[Base64] && call.arguments.last == Literal(true) =>
      s"base64${arguments(call.arguments.init)}"
    case _ => byKind(expression)
  }

  /**
   * Returns the SQL of a column's new value. Delta's cast to the column's type is omitted, because
   * the native planner adds its own, which raises Delta's error for an overflow.
   */
  def assigned(value: Expression): String = (kind(value), value.children.toList) match {
    case ("CheckOverflowInTableWrite", (cast: Cast) :: _) if cast.evalMode.toString == "ANSI" =>
      apply(cast.child)
    case ("CreateNamedStruct", parts) => parts.map(assigned).mkString("named_struct(", ", ", ")")
    case ("If", List(isNull, Literal(null, _: StructType), struct)) =>
      s"if(${apply(isNull)}, NULL, ${assigned(struct)})"
    case _ => apply(value)
  }

  /** Matches expressions by class name, since not every Spark version has these classes. */
  private def byKind(expression: Expression): String =
    (kind(expression), expression.children.toList) match {
      case ("Alias" | "UnaryPositive" | "CheckOverflowInTableWrite", child :: _) => apply(child)
      case ("With", child :: definitions) =>
        new StatementSql(
          columns,
          shared ++ definitions.map(own => own.productElement(1) -> own.children.head))(child)
      case ("CommonExpressionRef", _) => apply(shared(expression.productElement(0)))
      case (name @ ("UnaryMinus" | "Abs"), child :: _)
          if expression.productElement(1) == false && SqlText.isIntegral(child.dataType) =>
        val negated = s"ansi_off(cast(0 AS ${child.dataType.sql}) - ${apply(child)})"
        if (name == "Abs") s"if(${apply(child)} < 0, $negated, ${apply(child)})" else negated
      case ("Round" | "BRound", child :: _)
          if !SQLConf.get.ansiEnabled && SqlText.isIntegral(child.dataType) =>
        refuse(expression)
      case (name @ ("Md5" | "Sha2"), children) => name.toLowerCase + arguments(children)
      case ("UnaryMinus" | "Abs", child :: _) if negatesOtherwise(child.dataType) =>
        refuse(expression)
      case ("StringRepeat" | "StringLPad" | "StringRPad", _ :: count :: _) if !isModest(count) =>
        refuse(expression)
      case ("StringTrim" | "StringTrimLeft" | "StringTrimRight", _ :: _ :: _) => refuse(expression)
      case (name, children)
          if Functions.contains(name) && children.forall(_.dataType != BinaryType) =>
        Functions(name) + arguments(children)
      case _ => refuse(expression)
    }

  private def cast(cast: Cast): String =
    (cast.child.dataType, cast.dataType, cast.evalMode.toString) match {
      case (from, to, _)
          if from.catalogString == to.catalogString || (from == NullType && !SqlText.isFlat(to)) =>
        apply(cast.child)
      // Java before 19 spells some floats with more digits.
      case (FloatType | DoubleType, StringType, _) => refuse(cast)
      // Without ANSI, a decimal below 0.000001 is spelled with an exponent.
      case (from: DecimalType, StringType, "LEGACY") if from.scale > 6 => refuse(cast)
      // Weir fails on a count of seconds that is too large, where Spark returns some time.
      case (LongType | _: DecimalType, TimestampType, _) => refuse(cast)
      case (from, to, _) if !SqlText.isFlat(to) || !(SqlText.isFlat(from) || from == NullType) =>
        refuse(cast)
      case (from, to, "LEGACY") if !Cast.canUpCast(from, to) =>
        s"ansi_off(cast(${apply(cast.child)} AS ${to.sql}))"
      case (_, to, mode) =>
        s"${if (mode == "TRY") "try_cast" else "cast"}(${apply(cast.child)} AS ${to.sql})"
    }

  private def inModeOf(arithmetic: BinaryArithmetic, sql: String): String = modeOf(
    arithmetic) match {
    case "ANSI" => sql
    case "LEGACY" => s"ansi_off($sql)"
    case _ => refuse(arithmetic)
  }

  private def infix(left: Expression, operator: String, right: Expression): String =
    s"(${apply(left)} $operator ${apply(right)})"

  private def arguments(list: Seq[Expression]): String = list.map(apply).mkString("(", ", ", ")")
}

private object StatementSql {
  private val MaxCount = 1024

  private val Operators = Map(
    "Add" -> "+",
    "Subtract" -> "-",
    "Multiply" -> "*",
    "Divide" -> "/",
    "IntegralDivide" -> "div",
    "Remainder" -> "%")

  /** Maps Catalyst's class names to the SQL functions that take the same children as arguments. */
  private val Functions: Map[String, String] = """
    Abs abs  AddMonths add_months  Ascii ascii  BRound bround  Ceil ceil  Coalesce coalesce
    Concat concat  ConcatWs concat_ws  Contains contains  CreateArray array  CreateMap map
    CreateNamedStruct named_struct  DateAdd date_add  DateDiff datediff  DateSub date_sub
    DateFormatClass date_format  DayOfMonth day  DayOfWeek dayofweek  DayOfYear dayofyear
    EndsWith endswith  Floor floor  Greatest greatest  Hour hour  If if  IsNaN isnan
    IsNotNull isnotnull  IsNull isnull  LastDay last_day  Least least  Length length  Lower lower
    Minute minute  Month month  NaNvl nanvl  OctetLength octet_length  Quarter quarter
    Reverse reverse  Round round  Second second  Signum sign  Sqrt sqrt  StartsWith startswith
    StringInstr instr  StringLPad lpad  StringRPad rpad  StringRepeat repeat  StringReplace replace
    StringTranslate translate  StringTrim trim  StringTrimLeft ltrim  StringTrimRight rtrim
    Substring substring  SubstringIndex substring_index  TruncDate trunc  TruncTimestamp date_trunc
    GetJsonObject get_json_object  MicrosToTimestamp timestamp_micros  RLike rlike  StringSplit split
    MillisToTimestamp timestamp_millis  RegExpExtract regexp_extract  RegExpReplace regexp_replace
    UnaryMinus negative  Upper upper  WeekDay weekday  WeekOfYear weekofyear  Year year
  """.trim.split("\\s+").grouped(2).map(pair => pair(0) -> pair(1)).toMap

  /** Returns the simple class name, or "" for a user's class, which may be named like Spark's. */
  private def kind(expression: Expression): String =
    if (expression.getClass.getName.startsWith("org.apache.spark.sql."))
      expression.getClass.getSimpleName
    else ""

  private def literals(values: ArrayData, dataType: DataType): Seq[Literal] =
    (0 until values.numElements()).map(index => Literal(values.get(index, dataType), dataType))

  def isAnsi(arithmetic: BinaryArithmetic): Boolean = modeOf(arithmetic) == "ANSI"

  /** The method is not public in every Spark. */
  private def modeOf(arithmetic: BinaryArithmetic): String =
    arithmetic.getClass.getMethod("evalMode").invoke(arithmetic).toString

  /**
   * Whether the time parser policy is CORRECTED. Otherwise Spark retries an unparsable time with
   * its legacy parser, and fails if that parser accepts it.
   */
  private def parsesStrictly: Boolean = SQLConf.get.legacyTimeParserPolicy.toString == "CORRECTED"

  private def readsJsonAsWeir(dataType: DataType): Boolean =
    SQLConf.get.jsonEnablePartialResults &&
      !dataType.catalogString.contains(SQLConf.get.columnNameOfCorruptRecord)

  /**
   * Whether this Spark negates the type differently. Weir follows Spark 4, whereas Spark 3 keeps
   * every digit of a decimal and raises other errors.
   */
  private def negatesOtherwise(dataType: DataType): Boolean =
    SPARK_VERSION.startsWith("3.") && (dataType match {
      case decimal: DecimalType => decimal.precision > 34
      case other => other == ByteType || other == ShortType
    })

  /** Whether a length or a repeat count is unlikely to reach Weir's limit on a batch's text. */
  private def isModest(count: Expression): Boolean = count.isInstanceOf[Length] ||
    (count.foldable && Try(count.eval()).toOption
      .collect { case n: Int => n }
      .forall(_ <= MaxCount))

  /**
   * Names an expression for a message. Its full text is not used, since it may hold users' data.
   */
  private def nameOf(expression: Expression): String = expression match {
    case operator: BinaryOperator => operator.symbol
    case other => other.prettyName
  }

  private def refuse(expression: Expression): Nothing = throw new Refusal(expression match {
    case function: UserDefinedExpression => s"it calls the UDF ${function.name}"
    case _ => s"Weir has no exact equivalent of its ${nameOf(expression)}"
  })
}
