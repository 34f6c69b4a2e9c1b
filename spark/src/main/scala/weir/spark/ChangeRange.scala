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

  /** Spark pads what it compares with a CHAR column, which it knows by the field's metadata. */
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

  /** It can be named only so that naming it fails as the specification says. */
  val identity: Attribute = MetadataAttribute(
    "_metadata",
    new StructType().add("row_id", LongType).add("row_commit_version", LongType))

  override def toString: String = name

  def accepts(condition: String): Boolean =
    try !job.including("condition" -> condition).call("describe changes").isNull
    catch { case _: WeirException => false }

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
    // Spark has padded the literals beside a CHAR column by its own rules, and Weir's must not apply.
    val isPlain = !history.toString.contains(CharKey)
    new ChangeRange(
      job.including("history" -> history),
      table.log.dataPath.toString,
      latest.metadata.schema,
      isPlain)
  }
}
