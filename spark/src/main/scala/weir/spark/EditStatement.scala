package weir.spark

import com.fasterxml.jackson.databind.JsonNode
import org.apache.spark.sql.{Row, SparkSession}
import org.apache.spark.sql.catalyst.expressions.Expression
import org.apache.spark.sql.delta.{
  DeltaLog,
  DeltaOperations,
  DeltaTableUtils,
  OptimisticTransaction
}
import org.apache.spark.sql.delta.commands.{DeleteCommand, UpdateCommand}
import org.apache.spark.sql.execution.command.RunnableCommand

/** An UPDATE or a DELETE. */
private[spark] class EditStatement(
    spark: SparkSession,
    original: Either[UpdateCommand, DeleteCommand],
    condition: Expression,
    conditionSql: String,
    set: Option[Seq[String]])
    extends Statement(
      spark,
      original.fold[RunnableCommand](identity, identity),
      original.fold(_.tahoeFileIndex.deltaLog, _.deltaLog),
      original.fold(_.catalogTable, _.catalogTable),
      original.fold(_.target, _.target)
    ) {
  private val isUpdate = original.isLeft

  override def nodeName: String = if (isUpdate) "WeirUpdate" else "WeirDelete"

  override def toString: String = s"${table.dataPath}, where ${condition.sql}"

  /** False if the log alone decides the statement, so that Weir would read no rows. */
  override def isWorthRunning: Boolean = {
    val snapshot = table.update()
    requireSchemaOf(snapshot.metadata)
    job(Json.state(snapshot.protocol, snapshot.metadata)).call("check").get("readsRows").asBoolean
  }

  private def job(state: Map[String, JsonNode]): Job = {
    val name = if (isUpdate) "update" else "delete"
    Job(spark, table, name, "state" -> state, "condition" -> conditionSql, "columns" -> set)
  }

  override protected def runIn(txn: OptimisticTransaction, isRestart: Boolean): Seq[Row] = {
    DeltaLog.assertRemovable(txn.snapshot)
    val writesVectors = original.fold(
      _.shouldWritePersistentDeletionVectors(spark, txn),
      _.shouldWritePersistentDeletionVectors(spark, txn))
    val edit = job(stateOf(txn, writesVectors))
    edit.call("check")
    val (ofPartitions, ofRows) = DeltaTableUtils.splitMetadataAndDataPredicates(
      condition,
      txn.metadata.partitionColumns,
      spark)
    val files = candidates(txn, ofPartitions ++ ofRows).map(Json.of)
    val finished = new JobRunner(edit.including("files" -> files)).complete(None)
    val actions = Json.actions(finished.get("actions"))
    registerMetrics(txn, finished.get("metrics"))

    val batch = if (isUpdate || actions.nonEmpty) createSetTransaction(spark, table).toSeq else Nil
    val operation = original.fold[DeltaOperations.Operation](
      update => DeltaOperations.Update(update.condition),
      delete => DeltaOperations.Delete(delete.condition.toSeq))
    Tables.compactAfterCommit(txn, actions)
    txn.commitIfNeeded(batch ++ actions, operation, Tables.commitTags(txn.metadata))
    Seq(Row(command.metrics(if (isUpdate) "numUpdatedRows" else "numDeletedRows").value))
  }
}
