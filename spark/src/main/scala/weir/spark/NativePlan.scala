package weir.spark

import java.nio.charset.StandardCharsets.UTF_8
import java.util.TimeZone

import com.fasterxml.jackson.databind.ObjectMapper
import org.apache.spark.SPARK_VERSION
import org.apache.spark.sql.catalyst.expressions.{Attribute, AttributeSet, Expression}
import org.apache.spark.sql.delta.DeltaParquetFileFormat
import org.apache.spark.sql.execution.FileSourceScanExec
import org.apache.spark.sql.execution.datasources.parquet.ParquetOptions
import org.apache.spark.sql.types.{StructField, StructType}

/** What native code makes of a column of the scan's required schema. */
private[spark] sealed trait Role extends Serializable

private[spark] object Role {
  case object Data extends Role
  case object RowIndex extends Role
  case object Dropped extends Role

  def of(field: StructField): Role = field.name match {
    case "__delta_internal_is_row_deleted" => Dropped
    case "_tmp_metadata_row_index" | "__delta_internal_row_index" => RowIndex
    case _ => Data
  }
}

/** A column that comes from native code, with its field as the data files name it. */
private[spark] case class FileColumn(attribute: Attribute, stored: StructField, role: Role)

private[spark] object FileColumn {

  /** A scan's output is these, then partition columns, then constant metadata columns. */
  def all(scan: FileSourceScanExec): Seq[FileColumn] = {
    val format = scan.relation.fileFormat.asInstanceOf[DeltaParquetFileFormat]
    val stored = format.prepareSchemaForRead(scan.requiredSchema)
    stored.indices.map(i => FileColumn(scan.output(i), stored(i), Role.of(scan.requiredSchema(i))))
  }
}

/** The JSON that `spark.rs` in the planner reads. */
private[spark] object NativePlan {
  private val mapper = new ObjectMapper()

  def apply(
      scan: FileSourceScanExec,
      outputs: Seq[FileColumn],
      filters: Seq[Expression]): Array[Byte] = {
    val forFilters = AttributeSet(filters) -- outputs.map(_.attribute)
    val columns =
      outputs ++ FileColumn.all(scan).filter(column => forFilters.contains(column.attribute))
    val options = new ParquetOptions(scan.relation.options, scan.conf)
    val keepsNullness = !Seq("3.", "4.0.").exists(SPARK_VERSION.startsWith) &&
      !Settings.isOn(
        scan.conf,
        "spark.sql.legacy.parquet.returnNullStructIfAllFieldsMissing",
        default = false)

    val plan = mapper.createObjectNode()
    plan.replace("schema", mapper.readTree(StructType(columns.map(_.stored)).json))
    val roles = plan.putArray("roles")
    columns.foreach(column => roles.add(column.role.toString))
    plan.put("outputs", outputs.size)
    if (filters.nonEmpty) {
      val sql = NativeSql.numbering(columns)
      plan.put(
        "filter",
        filters
          .map(filter => sql.condition(filter).getOrElse(untranslatable(filter)))
          .mkString(" AND "))
    }
    plan.put("jvmZone", TimeZone.getDefault.getID)
    plan.put("datetimeRebase", options.datetimeRebaseModeInRead.toString)
    plan.put("int96Rebase", options.int96RebaseModeInRead.toString)
    plan.put("absentFieldsNullTheStruct", !keepsNullness)
    plan.toString.getBytes(UTF_8)
  }

  private def untranslatable(filter: Expression): Nothing =
    throw new WeirException(s"the filter $filter changed after it was planned")
}
