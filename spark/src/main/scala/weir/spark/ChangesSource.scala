package weir.spark

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.{Row, SQLContext}
import org.apache.spark.sql.sources.{BaseRelation, DataSourceRegister, RelationProvider, TableScan}
import org.apache.spark.sql.types.StructType

/**
 * The `weir-changes` data source. Spark loads this class to look up any format, so it must link to
 * few other classes.
 */
class ChangesSource extends DataSourceRegister with RelationProvider {
  override def shortName(): String = "weir-changes"

  override def createRelation(context: SQLContext, options: Map[String, String]): BaseRelation =
    new ChangesRelation(context, ChangeRange(context.sparkSession, options))
}

/** A placeholder in the plan, which the extension replaces with [[WeirChanges]]. */
private[spark] class ChangesRelation(override val sqlContext: SQLContext, val range: ChangeRange)
    extends BaseRelation
    with TableScan {
  override def schema: StructType = range.schema

  override def buildScan(): RDD[Row] =
    throw new WeirException(
      s"to read changes, add ${classOf[WeirExtension].getName} to spark.sql.extensions")
}
