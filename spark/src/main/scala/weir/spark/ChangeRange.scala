package weir.spark

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.catalyst.expressions.{Attribute, MetadataAttribute}
import org.apache.spark.sql.types.{DataType, LongType, MetadataBuilder, StructType}
import org.apache.spark.sql.vectorized.ColumnarBatch

/** The commits whose changes a query reads, fixed when it is analyzed. */
private[spark] class ChangeRange private (
    @transient private val job: Job,
    name: String,
    declared: StructType,
    val comparesPlainly: Boolean)
    extends Serializable {

  /**
   * The schema of the changes. It keeps the field metadata that marks a CHAR column, because Spark
   * needs that to pad the values that it compares with the column.
   */
  val schema: StructType = StructType(
    DataType
      .fromJson(job.call("describe changes").toString)
      .asInstanceOf[StructType]
      .map { field =>
        val kept = new MetadataBuilder
        declared
          .find(own =>
            own.name == field.name && own.dataType.catalogString == field.dataType.catalogString)
          .filter(_.metadata.contains(ChangeRange.CharKey))
          .foreach(own =>
            kept.putString(ChangeRange.CharKey, own.metadata.getString(ChangeRange.CharKey)))
        field.copy(metadata = kept.build())
      })

  /** The `_metadata` column. It resolves only so that naming it raises the specified error. */
  val identity: Attribute = MetadataAttribute(
    "_metadata",
    new StructType().add("row_id", LongType).add("row_commit_version", LongType))

  override def toString: String = name

  /** Whether the native planner can evaluate the SQL `condition` on these changes. */
  def accepts(condition: String): Boolean =
    try !job.including("condition" -> condition).call("describe changes").isNull
    catch { case _: WeirException => false }

  /** Returns the `columns` of the changes that meet the SQL `condition`. No rows are read yet. */
  def read(columns: Seq[String], condition: Option[String]): RDD[ColumnarBatch] = {
    val fields = columns.map(schema(_))
    fields
      .flatMap(Fallback.unreadable)
      .foreach(reason => throw new WeirException(s"Weir cannot give Spark these changes: $reason"))
    val names = if (columns.isEmpty) Seq("_commit_version") else columns
    val wanted = job.including("columns" -> names.map(SqlText.name), "condition" -> condition)
    new JobRunner(wanted).result(fields.map(_.dataType))
  }
}

private[spark] object ChangeRange {
  private val CharKey = "__CHAR_VARCHAR_TYPE_STRING"

  /**
   * Lists the commits in the range that `options` describe. Throws if Weir cannot read the table.
   */
  def apply(spark: SparkSession, options: Map[String, String]): ChangeRange = {
    val table = Tables.find(spark, options)
    val latest = table.log.update()
    if (latest.version < 0) throw new WeirException(s"${table.log.dataPath} is not a Delta table")
    Fallback
      .unknownFeatures(latest.protocol)
      .foreach(reason => throw new WeirException(s"Weir cannot read changes: $reason"))
    val job = Job(spark, table.log, "changes", "options" -> table.otherOptions)
    val history = job.call(
      "list changes",
      Seq[Any](latest.version, Json.of(latest.metadata)),
      version => Json.bytes(Json.of(table.log.getSnapshotAt(version).metadata)))
    // Spark has already padded the literals that it compares with a CHAR column. Weir must not
    // apply its own padding rules, so filters on such a table are not pushed down.
    val isPlain = !history.toString.contains(CharKey)
    new ChangeRange(
      job.including("history" -> history),
      table.log.dataPath.toString,
      latest.metadata.schema,
      isPlain)
  }
}
