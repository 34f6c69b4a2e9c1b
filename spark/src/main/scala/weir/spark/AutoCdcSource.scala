package weir.spark

import org.apache.spark.sql.{DataFrame, SQLContext, SaveMode}
import org.apache.spark.sql.execution.streaming.Sink
import org.apache.spark.sql.sources.{
  BaseRelation,
  CreatableRelationProvider,
  DataSourceRegister,
  StreamSinkProvider
}
import org.apache.spark.sql.streaming.OutputMode
import org.apache.spark.sql.types.StructType

/**
 * The `weir-autocdc` data source, for batch and streaming writes. Spark loads this class to look up
 * any format, so it must link to few other classes.
 */
class AutoCdcSource
    extends DataSourceRegister
    with CreatableRelationProvider
    with StreamSinkProvider {
  override def shortName(): String = "weir-autocdc"

  override def createRelation(
      context: SQLContext,
      mode: SaveMode,
      options: Map[String, String],
      events: DataFrame): BaseRelation = {
    if (mode == SaveMode.Overwrite || mode == SaveMode.Ignore) {
      throw new WeirException(
        s"AutoCDC has no mode $mode and no saveAsTable. The option table names a catalog's table, and fullRefresh starts the history again")
    }
    if (options.contains("__partition_columns")) refusePartitions()
    AutoCdcBatch.apply(events, options)
    new BaseRelation {
      override def sqlContext: SQLContext = context
      override def schema: StructType = events.schema
    }
  }

  override def createSink(
      context: SQLContext,
      options: Map[String, String],
      partitionColumns: Seq[String],
      mode: OutputMode): Sink = {
    if (partitionColumns.nonEmpty) refusePartitions()
    new AutoCdcSink(Tables.lowerCase(options))
  }

  private def refusePartitions(): Nothing =
    throw new WeirException("to partition an AutoCDC target, create it first")
}

/**
 * The streaming sink. Each batch id is committed with its rows, so a batch that is repeated after a
 * restart does nothing.
 */
private class AutoCdcSink(options: Map[String, String]) extends Sink {
  if (options.contains("appid") || options.contains("batchid")) {
    throw new WeirException(
      "a stream's application id is its query's id, and it numbers its own batches")
  }

  override def addBatch(batchId: Long, events: DataFrame): Unit = {
    val query = events.sparkSession.sparkContext.getLocalProperty("sql.streaming.queryId")
    val firstOnly = if (batchId == 0) Nil else Seq("fullrefresh")
    AutoCdcBatch.apply(
      events,
      options -- firstOnly ++ Map("appid" -> query, "batchid" -> batchId.toString))
  }

  override def toString: String = "WeirAutoCdc"
}
