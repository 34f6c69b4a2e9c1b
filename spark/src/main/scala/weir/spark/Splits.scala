package weir.spark

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs.Path
import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Expression, ExpressionSet, PlanExpression}
import org.apache.spark.sql.delta.stats.PreparedDeltaFileIndex
import org.apache.spark.sql.execution.FileSourceScanExec
import org.apache.spark.sql.execution.datasources.{
  FileFormat,
  FilePartition,
  FileScanRDD,
  PartitionedFile
}
import org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat
import org.apache.spark.sql.sources.Filter
import org.apache.spark.sql.types.StructType

/** Finds the splits of Spark's scan, without building its reader or listing its files again. */
private[spark] class Splits(original: FileSourceScanExec) {
  private val scan = {
    val relation = original.relation
    val format = new Splits.WithoutReader(relation.fileFormat)
    original.copy(
      relation = relation.copy(fileFormat = format)(relation.sparkSession),
      dataFilters = preparedFilters.getOrElse(original.dataFilters))
  }

  val partitions: Seq[FilePartition] = scan.inputRDD.asInstanceOf[FileScanRDD].filePartitions

  def metric(name: String): Long = scan.metrics(name).value

  /**
   * Returns the data filters with which Delta prepared the scan. Given any others, Delta would list
   * the files again.
   */
  private def preparedFilters: Option[Seq[Expression]] = original.relation.location match {
    case index: PreparedDeltaFileIndex =>
      val used = index.preparedScan.allFilters
      val ofPartitions = ExpressionSet(original.partitionFilters.filterNot(Splits.hasSubquery))
      Some(used.toSeq.filterNot(ofPartitions.contains)).filter(_ =>
        ofPartitions.forall(used.contains))
    case _ => None
  }
}

private[spark] object Splits {
  def hasSubquery(expression: Expression): Boolean =
    expression.exists(_.isInstanceOf[PlanExpression[_]])

  private class WithoutReader(@transient private val format: FileFormat) extends ParquetFileFormat {
    override def isSplitable(
        spark: SparkSession,
        options: Map[String, String],
        path: Path): Boolean =
      format.isSplitable(spark, options, path)

    override def buildReaderWithPartitionValues(
        spark: SparkSession,
        dataSchema: StructType,
        partitionSchema: StructType,
        requiredSchema: StructType,
        filters: Seq[Filter],
        options: Map[String, String],
        hadoop: Configuration): PartitionedFile => Iterator[InternalRow] = _ => Iterator.empty
  }
}
