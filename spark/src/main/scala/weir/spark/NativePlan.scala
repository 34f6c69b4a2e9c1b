package weir.spark

import java.util.TimeZone

import org.apache.spark.SPARK_VERSION
import org.apache.spark.sql.catalyst.expressions.{AttributeSet, Expression}
import org.apache.spark.sql.execution.FileSourceScanExec
import org.apache.spark.sql.execution.datasources.parquet.ParquetOptions
import org.apache.spark.sql.types.{DataType, StructType}

/** An operator that native code applies to a scan's rows. In its SQL, input column `n` is `cn`. */
private[spark] sealed abstract class Step(val json: Map[String, Any]) extends Serializable

private[spark] object Step {
  case class Filter(condition: String) extends Step(Map("filter" -> condition))
  case class Project(values: Seq[String]) extends Step(Map("project" -> values))

  /**
   * Groups by the first `keys` columns. Each function is a name and its argument's column index.
   */
  case class Aggregate(keys: Int, functions: Seq[(String, Int)])
      extends Step(Map("aggregate" -> ((keys, functions))))
}

/**
 * A scan as `spark.rs` in the planner reads it.
 *
 * @param available all columns of Spark's scan, which the filters may read
 */
private[spark] class NativePlan(
    scan: FileSourceScanExec,
    available: Seq[ScanColumn],
    outputs: Seq[ScanColumn],
    filters: Seq[Expression],
    joins: Seq[LoadedKeys],
    steps: Seq[Step]) {

  /** The columns that native code reads: the outputs, and then those that only filters need. */
  val columns: Seq[ScanColumn] = {
    val tested = AttributeSet(filters ++ joins.map(_.key)) -- outputs.map(_.attribute)
    outputs ++ available.filter(column => tested.contains(column.attribute))
  }

  val json: Array[Byte] = {
    val (sql, options) =
      (NativeSql.numbering(columns), new ParquetOptions(scan.relation.options, scan.conf))
    def spelled(expression: Expression, spelling: Option[String]): String = spelling.getOrElse(
      throw new WeirException(s"the filter $expression changed after it was planned"))
    val keepsNullness = !Seq("3.", "4.0.").exists(SPARK_VERSION.startsWith) &&
      !Settings.isOn(
        scan.conf,
        "spark.sql.legacy.parquet.returnNullStructIfAllFieldsMissing",
        default = false)
    val joinKeys = joins.map { join =>
      val key = spelled(join.key, sql.value(join.key))
      Map[String, Any](
        "key" -> (if (join.isBloomFilter) s"xxhash64($key)" else key),
        "isBloomFilter" -> join.isBloomFilter,
        "messages" -> join.messages.value.length)
    }
    Json.bytes(
      Map[String, Any](
        "schema" -> Json.parse(StructType(columns.map(_.stored)).json),
        "roles" -> columns.map(_.role.name),
        "outputs" -> outputs.size,
        "filter" -> filters
          .map(own => spelled(own, sql.condition(own)))
          .reduceOption(_ + " AND " + _),
        "joinKeys" -> joinKeys,
        "steps" -> steps.map(_.json),
        "sessionZone" -> scan.conf.sessionLocalTimeZone,
        "jvmZone" -> TimeZone.getDefault.getID,
        "datetimeRebase" -> options.datetimeRebaseModeInRead.toString,
        "int96Rebase" -> options.int96RebaseModeInRead.toString,
        "absentFieldsNullTheStruct" -> !keepsNullness
      ))
  }

  /**
   * Returns the column types of the plan's batches, or the reason why native code cannot run it.
   */
  def check(): Either[String, Seq[DataType]] =
    try {
      val schema = Native.call("check scan", json, Array.emptyByteArray, new HadoopHost(null))
      Right(DataType.fromJson(Json.parse(schema).toString).asInstanceOf[StructType].map(_.dataType))
    } catch { case error: WeirException => Left(error.getMessage) }
}
