package weir.spark

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.{Row, SQLContext}
import org.apache.spark.sql.sources.{BaseRelation, DataSourceRegister, RelationProvider, TableScan}
import org.apache.spark.sql.types.StructType

/** `format("weir-changes")`. Spark loads this class to look up any format, so it links to little. */
class ChangesSource extends DataSourceRegister with RelationProvider {
  override def shortName(): String = "weir-changes"

  override def createRelation(context: SQLContext, options: Map[String, String]): BaseRelation =
    new ChangesRelation(context, ChangeRange(context.sparkSession, options))
}

/** It stands in the plan only until the extension replaces it with [[WeirChanges]]. */
private[spark] class ChangesRelation(override val sqlContext: SQLContext, val range: ChangeRange)
    extends BaseRelation
    with TableScan {
  override def schema: StructType = range.schema

  override def buildScan(): RDD[Row] =
    throw new WeirException(
      s"to read changes, add ${classOf[WeirExtension].getName} to spark.sql.extensions")
}
