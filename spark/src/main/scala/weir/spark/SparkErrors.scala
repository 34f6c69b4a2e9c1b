package weir.spark

import scala.util.Try

import org.apache.commons.lang3.exception.ExceptionUtils
import org.apache.spark.{SparkException, SparkThrowable}
import org.apache.spark.sql.AnalysisException
import org.apache.spark.sql.delta.{DeltaArithmeticException, DeltaThrowableHelper}
import org.apache.spark.sql.delta.schema.{
  DeltaInvariantViolationException,
  InvariantViolationException
}
import org.apache.spark.sql.weir.SparkExceptions._

/** Turns a task's native error into the exception that Spark or Delta raises for the same cause. */
private[spark] object SparkErrors {
  private type Parameters = Map[String, String]

  private val Ansi = "\"spark.sql.ansi.enabled\""

  /** Native code adds this parameter to an error in a row that was about to be written. */
  private val WhileWriting = "whileWriting"

  /**
   * Native code uses the error classes of Spark 4.1. These replace the ones that an earlier Spark
   * lacks.
   */
  private val EarlierClasses = Map(
    "REMAINDER_BY_ZERO" -> "DIVIDE_BY_ZERO",
    "NUMERIC_VALUE_OUT_OF_RANGE.WITH_SUGGESTION" -> "NUMERIC_VALUE_OUT_OF_RANGE",
    "NUMERIC_VALUE_OUT_OF_RANGE.WITHOUT_SUGGESTION" -> "NUMERIC_VALUE_OUT_OF_RANGE",
    "DATETIME_FIELD_OUT_OF_BOUNDS.WITH_SUGGESTION" -> "DATETIME_FIELD_OUT_OF_BOUNDS"
  )

  /**
   * Runs a step of a task, and rethrows a native error as Spark's or Delta's exception. `table` is
   * the location of the table that the task writes, if any.
   */
  def raising[T](step: => T, table: String = ""): T =
    try step
    catch { case error: WeirException if error.getCondition != null => throw of(error, table) }

  /**
   * Runs a job. As in Delta, a constraint violation is thrown without Spark's wrapping exception.
   */
  def unwrappingViolations[T](job: => T): T =
    try job
    catch {
      case error: SparkException =>
        throw ExceptionUtils
          .getThrowables(error)
          .collectFirst { case violation: InvariantViolationException => violation }
          .getOrElse(error)
    }

  /**
   * Returns the error class by reflection, since Spark 4 deprecates the method that Spark 3 has.
   */
  def errorClass(error: SparkThrowable): Option[String] =
    Option(classOf[SparkThrowable].getMethod("getErrorClass").invoke(error)).map(_.toString)

  private def of(error: WeirException, table: String): Throwable = {
    val native = Json.members(Json.parse(error.parametersJson)).map { case (name, value) =>
      name -> value.asText
    }
    val classes = error.getCondition +: EarlierClasses.get(error.getCondition).toSeq
    // A constructor fails if this Spark lacks the class.
    val built = for {
      (constructor, constants) <- recipe(error.getCondition, native).toSeq
      name <- classes
      exception <- Try(constructor(name, constants ++ native - WhileWriting)).toOption
    } yield exception
    built.headOption.fold[Throwable](error) {
      case violation: InvariantViolationException => violation
      case cause if native.contains(WhileWriting) =>
        new SparkException("TASK_WRITE_FAILED", Map("path" -> table), cause)
      case other => other
    }
  }

  /** Returns the exception constructor for an error class, and the parameters native code omits. */
  private def recipe(name: String, native: Parameters): Option[(Constructor, Parameters)] = {
    PartialFunction.condOpt[String, (Constructor, Parameters)](name.takeWhile(_ != '.')) {
      case "ARITHMETIC_OVERFLOW" => (arithmetic, Map("alternative" -> "", "config" -> Ansi))
      case "BINARY_ARITHMETIC_OVERFLOW" | "NUMERIC_OUT_OF_SUPPORTED_RANGE" => (arithmetic, Map())
      case "DIVIDE_BY_ZERO" | "REMAINDER_BY_ZERO" | "NUMERIC_VALUE_OUT_OF_RANGE" =>
        (arithmetic, Map("config" -> Ansi))
      case "CAST_OVERFLOW" => (arithmetic, Map("ansiConfig" -> Ansi))
      case "CAST_INVALID_INPUT" =>
        (invalidInput(native.getOrElse("targetType", "")), Map("ansiConfig" -> Ansi))
      case "DATETIME_FIELD_OUT_OF_BOUNDS" => (dateTime, Map("ansiConfig" -> Ansi))
      case "CANNOT_PARSE_TIMESTAMP" =>
        (dateTime, Map("ansiConfig" -> Ansi, "func" -> "`try_to_timestamp`"))
      case "INVALID_ARRAY_INDEX" => (arrayIndex, Map("ansiConfig" -> Ansi))
      case "INVALID_INDEX_OF_ZERO" | "NULL_MAP_KEY" => (runtime, Map())
      case "DUPLICATED_MAP_KEY" =>
        (runtime, Map("mapKeyDedupPolicy" -> "\"spark.sql.mapKeyDedupPolicy\""))
      case "INVALID_FORMAT" => (new AnalysisException(_, _), Map())
      case "FAILED_READ_FILE" => (new SparkException(_, _, null), Map())
      case "INCONSISTENT_BEHAVIOR_CROSS_VERSION" =>
        val constants = Map(
          "format" -> "Parquet",
          "config" -> "\"spark.sql.parquet.datetimeRebaseModeInRead\" (for INT96, int96RebaseModeInRead)",
          "option" -> "\"datetimeRebaseMode\" (for INT96, int96RebaseMode)"
        )
        (upgrade, constants)
      case "DELTA_CAST_OVERFLOW_IN_TABLE_WRITE" =>
        val constants = Map(
          "storeAssignmentPolicyFlag" -> "spark.sql.storeAssignmentPolicy",
          "updateAndMergeCastingFollowsAnsiEnabledFlag" -> "spark.databricks.delta.updateAndMergeCastingFollowsAnsiEnabledFlag",
          "ansiEnabledFlag" -> "spark.sql.ansi.enabled"
        )
        (delta(new DeltaArithmeticException(_, _)), constants)
      case "DELTA_NOT_NULL_CONSTRAINT_VIOLATED" | "DELTA_VIOLATE_CONSTRAINT_WITH_VALUES" |
          "DELTA_EXCEED_CHAR_VARCHAR_LIMIT" =>
        (delta(new DeltaInvariantViolationException(_, _)), Map())
    }
  }

  private def invalidInput(targetType: String): Constructor =
    if (targetType.contains("BOOLEAN")) runtime
    else if (targetType.contains("DATE") || targetType.contains("TIMESTAMP")) dateTime
    else numberFormat

  /** Delta's exceptions take their parameters in the order of the message. */
  private def delta(constructor: (String, Array[String]) => Throwable): Constructor =
    (name, parameters) =>
      constructor(name, DeltaThrowableHelper.getParameterNames(name, null).map(parameters))
}
