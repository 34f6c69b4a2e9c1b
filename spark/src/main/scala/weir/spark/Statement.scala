package weir.spark

import com.fasterxml.jackson.databind.JsonNode
import org.apache.spark.sql.{Row, SparkSession}
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Attribute, Expression}
import org.apache.spark.sql.delta.{
  DeltaErrors,
  DeltaLog,
  DeltaOperations,
  DeltaTableUtils,
  OptimisticTransaction
}
import org.apache.spark.sql.delta.actions.{AddFile, Metadata, Protocol}
import org.apache.spark.sql.delta.commands.{DeleteCommand, DeltaCommand, UpdateCommand}
import org.apache.spark.sql.execution.command.RunnableCommand
import org.apache.spark.sql.execution.datasources.v2.LeafV2CommandExec
import org.apache.spark.sql.execution.metric.SQLMetric
import org.apache.spark.sql.weir.SparkInternals

private[spark] case class WeirDmlExec(@transient statement: Statement) extends LeafV2CommandExec {
  override def nodeName: String = if (statement.isUpdate) "WeirUpdate" else "WeirDelete"

  override def output: Seq[Attribute] = statement.command.output

  override lazy val metrics: Map[String, SQLMetric] = statement.command.metrics

  override protected def run(): Seq[InternalRow] =
    statement.run().map(row => InternalRow(row.getLong(0)))
}

/** An UPDATE or a DELETE whose files Delta chooses, Weir's tasks change, and Delta commits. */
private[spark] class Statement(
    spark: SparkSession,
    original: Either[UpdateCommand, DeleteCommand],
    condition: Expression,
    conditionSql: String,
    set: Option[Seq[String]])
    extends DeltaCommand {
  private val table = original.fold(_.tahoeFileIndex.deltaLog, _.deltaLog)
  private val target = original.fold(_.target, _.target)

  val isUpdate: Boolean = original.isLeft
  val command: RunnableCommand = original.fold[RunnableCommand](identity, identity)

  override def toString: String = s"${table.dataPath}, where ${condition.sql}"

  /** Whether the log alone cannot decide. It throws if Weir cannot run the statement on this table. */
  def readsRows: Boolean = {
    val snapshot = table.update()
    if (!hasSchemaOf(snapshot.metadata))
      throw new Refusal("the table's schema has changed since the statement was analyzed")
    job(snapshot.protocol, snapshot.metadata).call("check edit").get("readsRows").asBoolean
  }

  def run(): Seq[Row] = {
    val result = table.withNewTransaction(original.fold(_.catalogTable, _.catalogTable))(runIn)
    // Not inside the transaction, where a read is planned from the version before its commit.
    SparkInternals.recache(spark, target)
    result
  }

  /** The SQL has the names and the casts of the schema that it was analyzed with. */
  private def hasSchemaOf(metadata: Metadata): Boolean =
    target.schema.catalogString == metadata.schema.catalogString

  private def job(protocol: Protocol, metadata: Metadata): Job =
    Job(
      spark,
      table,
      if (isUpdate) "update" else "delete",
      "state" -> Json.state(protocol, metadata),
      "condition" -> conditionSql,
      "columns" -> set)

  private def runIn(txn: OptimisticTransaction): Seq[Row] = if (hasBeenExecuted(txn, spark)) Nil
  else {
    // Another writer may have changed the table since the statement was planned.
    DeltaLog.assertRemovable(txn.snapshot)
    if (!hasSchemaOf(txn.metadata))
      throw DeltaErrors.schemaChangedSinceAnalysis(target.schema, txn.metadata.schema)
    val writesVectors = original.fold(
      _.shouldWritePersistentDeletionVectors(spark, txn),
      _.shouldWritePersistentDeletionVectors(spark, txn))
    val configuration =
      txn.metadata.configuration + ("delta.enableDeletionVectors" -> writesVectors.toString)
    val edit = job(txn.protocol, txn.metadata.copy(configuration = configuration))
    edit.call("check edit")
    val finished =
      new JobRunner(edit.including("files" -> candidates(txn).map(Json.of))).complete(None)
    val actions = Json.actions(finished.get("actions"))
    setMetrics(finished.get("metrics"))
    txn.registerSQLMetrics(spark, command.metrics)

    val batch = if (isUpdate || actions.nonEmpty) createSetTransaction(spark, table).toSeq else Nil
    val operation = original.fold[DeltaOperations.Operation](
      update => DeltaOperations.Update(update.condition),
      delete => DeltaOperations.Delete(delete.condition.toSeq))
    Tables.compactAfterCommit(txn, actions)
    txn.commitIfNeeded(batch ++ actions, operation, Tables.commitTags(txn.metadata))
    sendDriverMetrics(spark, command.metrics)
    Seq(Row(command.metrics(if (isUpdate) "numUpdatedRows" else "numDeletedRows").value))
  }

  /** `filterFiles` records what the transaction read, but drops the statistics that new actions keep. */
  private def candidates(txn: OptimisticTransaction): Seq[AddFile] = {
    val (ofPartitions, ofRows) = DeltaTableUtils.splitMetadataAndDataPredicates(
      condition,
      txn.metadata.partitionColumns,
      spark)
    val chosen = txn.filterFiles(ofPartitions ++ ofRows, keepNumRecords = true)
    // A small table's checksum lists its files with their statistics, which saves a query.
    def bare(file: AddFile): AddFile = file.copy(stats = null, dataChange = false)
    val listed = txn.snapshot.checksumOpt.flatMap(_.allFiles).getOrElse(Nil)
    val whole = listed.filter(_.stats != null).map(file => bare(file) -> file).toMap
    if (chosen.forall(file => whole.contains(bare(file)))) chosen.map(file => whole(bare(file)))
    else txn.snapshot.getSpecificFilesWithStats(chosen.map(_.path))
  }

  private def setMetrics(metrics: JsonNode): Unit = command.metrics.foreach { case (name, metric) =>
    // Delta adds the updated ones to these as it commits.
    val isAdjusted = name == "numDeletionVectorsAdded" || name == "numDeletionVectorsRemoved"
    val updated = if (isAdjusted) metrics.path("numDeletionVectorsUpdated").asLong else 0
    metric.set(metrics.path(name).asLong - updated)
  }
}
