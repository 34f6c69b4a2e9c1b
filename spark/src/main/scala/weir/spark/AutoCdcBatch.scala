package weir.spark

import com.fasterxml.jackson.databind.JsonNode
import io.delta.exceptions.DeltaConcurrentModificationException
import org.apache.spark.sql.{DataFrame, SparkSession}
import org.apache.spark.sql.delta.{DeltaOperations, OptimisticTransaction}
import org.apache.spark.sql.delta.actions.{Action, Metadata}
import org.apache.spark.sql.execution.metric.{SQLMetric, SQLMetrics}
import org.apache.spark.sql.functions.expr
import org.apache.spark.sql.types.{ArrayType, StructField}

/** Applies one batch of AutoCDC events, inside one of Delta's transactions. */
private[spark] object AutoCdcBatch {
  private val Domain = "weir.autocdc"

  /** The property of an empty table that is about to be dropped. */
  private val Abandoned = "weir.abandoned"

  /**
   * Applies `messages` to the table that `options` name, and refreshes Spark's caches of it. A
   * catalog table that does not exist is created, and is dropped again if nothing is committed.
   */
  def apply(messages: DataFrame, options: Map[String, String]): Unit = {
    val (spark, target) = (messages.sparkSession, Tables.lowerCase(options))
    val events = if (target.get("envelope").contains("canal")) rowsOfCanal(messages) else messages
    events.schema.find(_.dataType.catalogString.contains(" collate ")).foreach { column =>
      throw new WeirException(
        s"AutoCDC compares strings by their bytes, and `${column.name}` has a collation. Cast it to STRING")
    }
    // With a path too, `find` refuses the options, and no table may be left behind.
    val name = target.get("table").filterNot(_ => target.contains("path"))
    val created = name.filterNot(spark.catalog.tableExists).map(create(spark, _))
    val table = Tables.find(spark, options)
    try PinnedSource.withRestarts("AutoCDC")(applyTo(table, events, _))
    finally created.foreach(dropIfUnused(spark, table, _))
    // This must be outside the transaction, inside which a read sees the version before the commit.
    spark.catalog.refreshByPath(table.log.dataPath.toString)
    // The catalog's cached relation has the old schema.
    name.filter(spark.catalog.tableExists).foreach(spark.catalog.refreshTable)
  }

  /** Splits Canal's messages, which have a statement's rows in arrays, into one for each row. */
  private def rowsOfCanal(messages: DataFrame): DataFrame = {
    val arrays = messages.schema.collect {
      case StructField(name @ ("data" | "old"), _: ArrayType, _, _) => name
    }
    if (!arrays.contains("data")) messages
    else {
      val numbered = messages.selectExpr("*", "posexplode_outer(data) AS (_index, _row)")
      val rows = arrays.map(name => name -> expr(s"get($name, _index)"))
      numbered.withColumns(rows.toMap).drop("_index", "_row")
    }
  }

  private def applyTo(table: Tables.Found, events: DataFrame, isRestart: Boolean): Unit = {
    val spark = events.sparkSession
    val job = Job(
      spark,
      table.log,
      "autocdc",
      "options" -> table.otherOptions,
      "source" -> Json.parse(events.schema.json))
    table.log.withNewTransaction(table.catalog) { txn =>
      val isDropped = table.catalog.nonEmpty && txn.readVersion < 0
      if (isDropped || txn.metadata.configuration.contains(Abandoned)) {
        throw new WeirException(
          "the table is empty, and the batch that created it is dropping it. Try again, and if the table remains, drop it")
      }
      val prepared = job.call("prepare batch", describe(txn))
      if (!prepared.has("applied")) {
        settle(txn, prepared.get("state"))
        val settled = job.including(
          "existing" -> prepared.get("existing"),
          "state" -> Json.state(txn.protocol, txn.metadata))
        val isDry = prepared.get("dryRun").asBoolean
        val finished = PinnedSource.of(events.queryExecution, isRestart) { pinned =>
          new JobRunner(settled).complete(Some(pinned.messages))
        }
        if (!isDry && !finished.get("actions").isEmpty) {
          commit(spark, txn, finished)
          job.call("tidy", finished.get("tidy"))
        }
      }
    }
  }

  /**
   * Creates an empty table, for which the catalog chooses the folder, and returns its quoted name.
   * The first batch adds the columns.
   */
  private def create(spark: SparkSession, name: String): String = {
    val table =
      spark.sessionState.sqlParser.parseMultipartIdentifier(name).map(SqlText.name).mkString(".")
    spark.sql(s"""CREATE TABLE IF NOT EXISTS $table USING delta
      TBLPROPERTIES (delta.enableDeletionVectors = true, delta.enableRowTracking = true)""")
    table
  }

  /**
   * Drops a table that still has no columns, as after a dry run or a rejected first batch.
   * Another writer may be using it. So version 1 first marks the table: either that commit or the
   * other writer's then fails, and a later batch sees the mark.
   */
  private def dropIfUnused(spark: SparkSession, table: Tables.Found, name: String): Unit = {
    val isMarked = table.log.withNewTransaction(table.catalog) { txn =>
      txn.readVersion == 0 && txn.metadata.schema.isEmpty && {
        val mark = Map(Abandoned -> "true")
        txn.readWholeTable()
        txn.updateMetadata(txn.metadata.copy(configuration = txn.metadata.configuration ++ mark))
        try txn.commit(Nil, DeltaOperations.SetTableProperties(mark)) == 1
        catch { case _: DeltaConcurrentModificationException => false }
      }
    }
    if (isMarked) spark.sql(s"DROP TABLE $name")
  }

  private def describe(txn: OptimisticTransaction): Option[Map[String, Any]] =
    Some(txn.snapshot).filter(_.version >= 0).map { snapshot =>
      txn.readWholeTable()
      Map(
        "version" -> snapshot.version,
        "state" -> Json.state(snapshot.protocol, snapshot.metadata),
        "domain" -> snapshot.domainMetadata
          .find(domain => domain.domain == Domain && !domain.removed)
          .map(_.configuration),
        "files" -> snapshot.allFiles.collect().toSeq.map(Json.of)
      )
    }

  /**
   * Gives the transaction the metadata that the batch needs. Delta derives the protocol from it,
   * and may add the session's default properties and generated names.
   */
  private def settle(txn: OptimisticTransaction, state: JsonNode): Unit = {
    val wanted =
      Action.fromJson(s"""{"metaData": ${state.get("metadata")}}""").asInstanceOf[Metadata]
    val hasDomains =
      txn.readVersion >= 0 && txn.protocol.writerFeatureNames.contains("domainMetadata")
    val asked = wanted.copy(configuration =
      wanted.configuration + ("delta.feature.domainMetadata" -> "supported"))
    if (txn.readVersion < 0) {
      txn.deltaLog.createLogDirectoriesIfNotExists()
      txn.updateMetadataForNewTable(asked)
    } else if (!hasDomains || wanted.schemaString != txn.metadata.schemaString)
      txn.updateMetadata(asked)
  }

  private def commit(spark: SparkSession, txn: OptimisticTransaction, finished: JsonNode): Unit = {
    val metrics: Map[String, SQLMetric] =
      Json.members(finished.get("metrics")).map { case (name, value) =>
        val metric = SQLMetrics.createMetric(spark.sparkContext, name)
        metric.set(value.asLong)
        name -> metric
      }
    txn.registerSQLMetrics(spark, metrics)
    val actions = Json.actions(finished.get("actions"))
    Tables.compactAfterCommit(txn, actions)
    txn.commit(actions, new Operation(finished), Tables.commitTags(txn.metadata))
  }

  /** The commit's operation. Members without `override` are not declared by every Delta version. */
  private class Operation(finished: JsonNode)
      extends DeltaOperations.OperationWithPredicates(finished.get("operation").asText, Nil) {
    override val parameters: Map[String, Any] =
      Json.members(finished.get("parameters")).map { case (name, value) => name -> value.asText }
    override val operationMetrics: Set[String] = Json.members(finished.get("metrics")).keySet
    override def changesData: Boolean = true
    override def checkAddFileWithDeletionVectorStatsAreNotTightBounds: Boolean = true
    override val isInPlaceFileMetadataUpdate: Option[Boolean] = Some(false)
    def canChangePartitionColumns: Boolean = false
  }
}
