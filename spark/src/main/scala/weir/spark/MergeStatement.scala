package weir.spark

import scala.collection.mutable
import scala.util.control.NonFatal

import com.fasterxml.jackson.databind.JsonNode
import org.apache.commons.lang3.exception.ExceptionUtils
import org.apache.spark.sql.{Row, SparkSession}
import org.apache.spark.sql.catalyst.expressions.{Expression, Literal}
import org.apache.spark.sql.delta.{
  DeltaColumnMapping,
  DeltaErrors,
  DeltaOperations,
  OptimisticTransaction
}
import org.apache.spark.sql.delta.commands.MergeIntoCommand
import org.apache.spark.sql.delta.schema.SchemaUtils
import org.apache.spark.sql.types.{DataType, StructType}

/** A MERGE, whose source Spark computes. */
private[spark] class MergeStatement(spark: SparkSession, merge: MergeIntoCommand)
    extends Statement(
      spark,
      merge,
      merge.targetFileIndex.deltaLog,
      merge.catalogTable,
      merge.target) {
  import MergeStatement._

  private val sql = new MergeSql(merge, spark)
  private val delta = new DeltasSteps(merge)
  private val operation = DeltaOperations.Merge(
    Some(merge.condition),
    merge.matchedClauses.map(DeltaOperations.MergePredicate(_)),
    merge.notMatchedClauses.map(DeltaOperations.MergePredicate(_)),
    merge.notMatchedBySourceClauses.map(DeltaOperations.MergePredicate(_))
  )

  override def nodeName: String = "WeirMerge"

  override def toString: String = s"${table.dataPath}, on ${merge.condition.sql}"

  /** Checks the MERGE and its schema evolution in a transaction that is never committed. */
  override def isWorthRunning: Boolean = {
    if (merge.migratedSchema.flatMap(SchemaUtils.findNullTypeColumn).nonEmpty)
      throw new Refusal("the table would have a column of the type VOID")
    val txn = table.startTransaction(catalog)
    requireSchemaOf(txn.metadata)
    if (merge.trackHighWaterMarks.nonEmpty) highWaterMarks(txn)
    job(txn).call("check").get("readsRows").asBoolean
  }

  /** Describes the job. As a side effect, it applies any schema evolution to `txn`. */
  private def job(txn: OptimisticTransaction): Job = {
    val before = Json.of(txn.metadata)
    delta.evolve(spark, txn)
    Job(
      spark,
      table,
      "merge",
      "state" -> stateOf(txn, delta.writesVectors(spark, txn)),
      "analyzedMetadata" -> before,
      "source" -> Json.parse(sql.source.schema.json),
      "condition" -> sql.on,
      "columns" -> sql.when
    )
  }

  override protected def runIn(txn: OptimisticTransaction, isRestart: Boolean): Seq[Row] = {
    val planned = job(txn)
    // Plan the source inside the transaction. If it reads the target, it then sees the
    // transaction's version, and the read counts in conflict checks.
    val query = spark.sessionState.executePlan(sql.source)
    val started = System.nanoTime()
    val (finished, pinning) = PinnedSource.of(query, isRestart) { source =>
      val pinning = (System.nanoTime() - started) / 1000000
      val memory = Settings.taskMemory(spark.sessionState.conf)
      val files = candidates(txn, delta.filters(spark)).map(Json.of)
      val sized = planned.including("files" -> files, "sourceSize" -> Seq(source.bytes, memory))
      (raisingDuplicates(new JobRunner(sized).complete(Some(source.messages))), pinning)
    }
    registerMetrics(txn, finished.get("metrics"))
    merge.metrics("materializeSourceTimeMs").set(pinning)
    commit(txn, finished)
    val counts =
      Seq("Updated", "Deleted", "Inserted").map(own => merge.metrics(s"numTargetRows$own").value)
    Seq(Row.fromSeq(counts.sum +: counts))
  }

  private def commit(txn: OptimisticTransaction, finished: JsonNode): Unit = {
    val actions = Json.actions(finished.get("actions"))
    val schema = DataType.fromJson(finished.get("schema").asText).asInstanceOf[StructType]
    schema.zip(txn.metadata.schema).foreach { case (now, before) =>
      if (now.metadata.contains(Mark) && now.metadata != before.metadata)
        highWaterMarks(txn) += DeltaColumnMapping.getPhysicalName(now) -> now.metadata.getLong(Mark)
    }
    Tables.compactAfterCommit(txn, actions)
    val batch = createSetTransaction(spark, table).toSeq
    txn.commitIfNeeded(batch ++ actions, operation, Tables.commitTags(txn.metadata))
  }

  /**
   * Raises Delta's exception when several source rows match one target row. Its message is fixed,
   * so Weir's error, which names the key, is attached as the cause.
   */
  private def raisingDuplicates[T](work: => T): T =
    try work
    catch {
      // Only some versions of Spark wrap a task's error.
      case NonFatal(error) =>
        val named = ExceptionUtils.getThrowables(error).collectFirst {
          case own: WeirException if own.getCondition == MatchedTwice => own
        }
        throw named.fold[Throwable](error) { own =>
          DeltaErrors.multipleSourceRowMatchingTargetRowInMergeException(spark).initCause(own)
        }
    }
}

private object MergeStatement {
  private val Mark = "delta.identity.highWaterMark"
  private val Widening = "delta.enableTypeWidening"
  private val MatchedTwice = "DELTA_MULTIPLE_SOURCE_ROW_MATCHING_TARGET_ROW_IN_MERGE"

  /**
   * Returns the transaction's buffer of identity high-water marks. Delta commits marks from it as
   * it does its own writer's, so that they conflict with fewer concurrent writers.
   */
  private def highWaterMarks(txn: OptimisticTransaction): mutable.Buffer[(String, Long)] =
    txn.getClass.getMethods
      .find(_.getName == "updatedIdentityHighWaterMarks")
      .getOrElse(throw new Refusal("this Delta records identity values in an unknown way"))
      .invoke(txn)
      .asInstanceOf[mutable.Buffer[(String, Long)]]

  /** Exposes the steps of Delta's command that Weir reuses, which only a subclass may call. */
  private class DeltasSteps(merge: MergeIntoCommand)
      extends MergeIntoCommand(
        merge.source,
        merge.target,
        merge.catalogTable,
        merge.targetFileIndex,
        merge.condition,
        merge.matchedClauses,
        merge.notMatchedClauses,
        merge.notMatchedBySourceClauses,
        merge.migratedSchema,
        merge.trackHighWaterMarks,
        merge.schemaEvolutionEnabled
      ) {

    def evolve(spark: SparkSession, txn: OptimisticTransaction): Unit = {
      val metadata = txn.metadata
      // The new schema may have been widened under a property that has since been unset.
      if (Seq(targetFileIndex.metadata, metadata)
          .map(_.configuration.get(Widening))
          .distinct
          .size > 1)
        throw DeltaErrors.schemaChangedSinceAnalysis(target.schema, metadata.schema)
      if (canMergeSchema)
        updateMetadata(
          spark,
          txn,
          migratedSchema.getOrElse(target.schema),
          metadata.partitionColumns,
          metadata.configuration,
          isOverwriteMode = false,
          rearrangeOnly = false)
    }

    def writesVectors(spark: SparkSession, txn: OptimisticTransaction): Boolean =
      shouldWritePersistentDeletionVectors(spark, txn)

    /** The predicates by which the target's files may be skipped. */
    def filters(spark: SparkSession): Seq[Expression] =
      if (notMatchedBySourceClauses.isEmpty) getTargetOnlyPredicates(spark)
      else Seq(Literal.TrueLiteral)
  }
}
