package weir.spark

import scala.util.control.NonFatal

import com.fasterxml.jackson.databind.JsonNode
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.{DataFrame, SparkSession}
import org.apache.spark.sql.catalyst.expressions.UnsafeProjection
import org.apache.spark.sql.delta.{DeltaOperations, OptimisticTransaction}
import org.apache.spark.sql.delta.actions.{Action, Metadata}
import org.apache.spark.sql.execution.metric.{SQLMetric, SQLMetrics}

/** One batch of AutoCDC, in Delta's transaction. `jobs/autocdc.rs` describes its stages. */
private[spark] object AutoCdcBatch {
  private val Domain = "weir.autocdc"

  /** As many as Delta's MERGE makes when it loses its source. */
  private val MaxAttempts = 4

  /** Each merge writes files of its own, so a small batch gets few. */
  private val LeastEventsPerTask = 25000L
  private val MostEventsPerTask = 1000000L

  def apply(events: DataFrame, options: Map[String, String]): Unit = {
    val spark = events.sparkSession
    events.schema.find(_.dataType.catalogString.contains(" collate ")).foreach { column =>
      throw new WeirException(
        s"AutoCDC compares strings by their bytes, and `${column.name}` has a collation. Cast it to STRING")
    }
    val name = Tables.lowerCase(options).get("table")
    val created = name.filterNot(spark.catalog.tableExists).map(create(spark, _))
    val table = Tables.find(spark, options)
    try applyWithRestarts(table, events, attempt = 1)
    finally created.filter(_ => table.log.update().version == 0).foreach(drop(spark, _))
    // Not inside the transaction, where a read is planned from the version before its commit.
    spark.catalog.refreshByPath(table.log.dataPath.toString)
    // The catalog's cached relation has the old schema.
    name.filter(spark.catalog.tableExists).foreach(spark.catalog.refreshTable)
  }

  /** Nothing is committed when pinned rows are lost, so the batch starts again from its source. */
  private def applyWithRestarts(table: Tables.Found, events: DataFrame, attempt: Int): Unit =
    try applyTo(table, events, isRestart = attempt > 1)
    catch {
      case NonFatal(error) if attempt < MaxAttempts && PinnedEvents.isLoss(error) =>
        Availability.warnOnce("AutoCDC starts a batch again, because Spark lost part of its work")
        applyWithRestarts(table, events, attempt + 1)
    }

  private def applyTo(table: Tables.Found, events: DataFrame, isRestart: Boolean): Unit = {
    val spark = events.sparkSession
    val job = Job(
      spark,
      table.log,
      "options" -> table.otherOptions,
      "source" -> Json.parse(events.schema.json))
    table.log.withNewTransaction(table.catalog) { txn =>
      val prepared = job.call("prepare batch", describe(txn))
      if (!prepared.has("applied")) {
        settle(txn, prepared.get("state"))
        val settled = job.including(
          "existing" -> prepared.get("existing"),
          "state" -> Json.state(txn.protocol, txn.metadata))
        val isDry = prepared.get("dryRun").asBoolean
        val reports = PinnedEvents.using(rowsOf(events), isReplicated = isRestart) { pinned =>
          run(spark, settled, pinned, prepared)
        }
        val finished = settled.call("finish batch", reports)
        if (!isDry && !finished.get("actions").isEmpty) {
          commit(spark, txn, finished)
          job.call("tidy", finished.get("tidy"))
        }
      }
    }
  }

  /** The catalog chooses the folder, and the first batch adds the columns. Gives the quoted name. */
  private def create(spark: SparkSession, name: String): String = {
    val table =
      spark.sessionState.sqlParser.parseMultipartIdentifier(name).map(SqlText.name).mkString(".")
    spark.sql(s"""CREATE TABLE IF NOT EXISTS $table USING delta
      TBLPROPERTIES (delta.enableDeletionVectors = true, delta.enableRowTracking = true)""")
    table
  }

  /** A dry run or a rejected first batch leaves no empty table. */
  private def drop(spark: SparkSession, table: String): Unit = spark.sql(s"DROP TABLE $table")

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

  /** Delta works out the protocol, and may add the session's defaults and names of its own. */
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

  /** Gives the tasks' reports. */
  private def run(
      spark: SparkSession,
      job: Job,
      events: RDD[Array[Byte]],
      prepared: JsonNode): Seq[JsonNode] = {
    val storedFiles = prepared.get("storedFiles").asInt
    val details = Map[String, Any]("dryRun" -> prepared.get("dryRun").asBoolean)
    val buckets = spark.sessionState.conf.numShufflePartitions
    val (keys, counts) = (buckets, buckets + 1)
    val byKey = Job.shuffle(job.messages("events", events, buckets), counts + 1)
    val surveys = Job.reports(Job.regroup(byKey, Seq(Seq(counts))))
    job.call("check events", surveys)

    val count = surveys.map(_.get("events").asLong).sum
    val merges = (count / LeastEventsPerTask)
      .min(spark.sparkContext.defaultParallelism.toLong)
      .max(count / MostEventsPerTask)
      .max(1)
      .min(buckets.toLong)
      .toInt
    val groups = (0 until merges).map(_ until buckets by merges)
    val shares = job.sharesOf(storedFiles)
    val input =
      if (storedFiles == 0) Job.regroup(byKey, groups)
      else {
        val stored = Job.shuffle(
          job.messages("stored", Job.regroup(byKey, Seq.fill(shares)(Seq(keys))), buckets),
          buckets)
        Job.regroup(stored.union(byKey), groups.map(group => group ++ group.map(_ + buckets)))
      }
    // The files that a merge reports and the rows that it retires must come from one attempt.
    val merged =
      new SingleAttemptShuffle("a merge", job.messages("merge", input, shares, details), shares + 1)
    val byFile = merged.output
    val retired =
      job.messages("retire", Job.regroup(byFile, (0 until shares).map(Seq(_))), 1, details).values
    val isIdle = count == 0 && !prepared.get("repairsState").asBoolean
    val reports =
      if (isIdle) Nil else Job.reports(retired.union(Job.regroup(byFile, Seq(Seq(shares)))))
    merged.check()
    surveys ++ reports
  }

  private def rowsOf(events: DataFrame): RDD[Array[Byte]] = {
    val schema = events.schema
    events.queryExecution.toRdd.mapPartitions { rows =>
      val unsafe = UnsafeProjection.create(schema)
      RowMessages.of(rows.map(unsafe(_)))
    }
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

  /** Not every Delta declares the members that lack `override`. */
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
