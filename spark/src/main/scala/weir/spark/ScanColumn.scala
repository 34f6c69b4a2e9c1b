package weir.spark

import org.apache.spark.sql.catalyst.expressions.Attribute
import org.apache.spark.sql.delta.DeltaParquetFileFormat
import org.apache.spark.sql.execution.FileSourceScanExec
import org.apache.spark.sql.types.StructField

/** Where a scan's column comes from. Native code knows it by `name`. */
private[spark] sealed abstract class Role(val name: String) extends Serializable

private[spark] object Role {
  case object Data extends Role("Data")
  case object RowIndex extends Role("RowIndex")
  case object Dropped extends Role("Dropped")

  /** A value that is the same for all rows of a split. */
  sealed abstract class Constant extends Role("Constant")
  case class Partition(ordinal: Int) extends Constant
  case class Metadata(field: String) extends Constant

  /** Delta's deleted flag in a scan that drops deleted rows itself, where it is always 0. */
  case object Live extends Constant

  /** Returns the role of a field of the scan's required schema. */
  def of(field: StructField): Role = field.name match {
    case "__delta_internal_is_row_deleted" => Dropped
    case "_tmp_metadata_row_index" | "__delta_internal_row_index" => RowIndex
    case _ => Data
  }
}

/** A column of Spark's scan, with its field as the data files name it. */
private[spark] case class ScanColumn(attribute: Attribute, stored: StructField, role: Role)

private[spark] object ScanColumn {

  /**
   * Describes each output column of the scan. The output is the required schema, then the partition
   * columns, then the constant metadata columns.
   */
  def all(scan: FileSourceScanExec): Seq[ScanColumn] = {
    val format = scan.relation.fileFormat.asInstanceOf[DeltaParquetFileFormat]
    val stored = format.prepareSchemaForRead(scan.requiredSchema)
    scan.output.zipWithIndex.map {
      case (column, index) if index < stored.size =>
        ScanColumn(column, stored(index), Role.of(scan.requiredSchema(index)))
      case (column, index) =>
        val ordinal = index - stored.size
        val isPartition = ordinal < scan.relation.partitionSchema.size
        val role = if (isPartition) Role.Partition(ordinal) else Role.Metadata(column.name)
        ScanColumn(column, StructField(s"constant $ordinal", column.dataType), role)
    }
  }
}
