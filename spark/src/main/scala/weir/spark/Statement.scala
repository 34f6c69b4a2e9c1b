package weir.spark

import com.fasterxml.jackson.databind.JsonNode
import org.apache.spark.sql.{Row, SparkSession}
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.catalog.CatalogTable
import org.apache.spark.sql.catalyst.expressions.{Attribute, Expression}
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan
import org.apache.spark.sql.delta.{DeltaErrors, DeltaLog, OptimisticTransaction}
import org.apache.spark.sql.delta.actions.{AddFile, Metadata}
import org.apache.spark.sql.delta.commands.DeltaCommand
import org.apache.spark.sql.execution.command.RunnableCommand
import org.apache.spark.sql.execution.datasources.v2.LeafV2CommandExec
import org.apache.spark.sql.execution.metric.SQLMetric
import org.apache.spark.sql.weir.SparkInternals

/** The physical node that runs a [[Statement]] in place of Delta's command. */
private[spark] case class WeirDmlExec(@transient statement: Statement) extends LeafV2CommandExec {
  override def nodeName: String = statement.nodeName

  override def output: Seq[Attribute] = statement.command.output

  override lazy val metrics: Map[String, SQLMetric] = statement.command.metrics

  override protected def run(): Seq[InternalRow] =
    statement.run().map(row => InternalRow.fromSeq(row.toSeq))
}

/** An UPDATE, DELETE or MERGE that Weir's tasks execute inside one of Delta's transactions. */
private[spark] abstract class Statement(
    spark: SparkSession,
    val command: RunnableCommand,
    protected val table: DeltaLog,
    protected val catalog: Option[CatalogTable],
    target: LogicalPlan)
    extends DeltaCommand {

  def nodeName: String

  /**
   * Whether running in Weir gains anything. Throws if Weir cannot run the statement on this table.
   */
  def isWorthRunning: Boolean

  /** Runs the job and commits. */
  protected def runIn(txn: OptimisticTransaction, isRestart: Boolean): Seq[Row]

  /**
   * Runs the statement in a new transaction, and returns the result rows that Delta's command
   * would.
   */
  def run(): Seq[Row] = {
    val result = PinnedSource.withRestarts(nodeName) { isRestart =>
      DeletedRowCounts.supplying(table.startTransaction(catalog).snapshot) { snapshot =>
        table.withNewTransaction(catalog, Some(snapshot)) { txn =>
          if (hasBeenExecuted(txn, spark)) Nil
          else if (hasSchemaOf(txn.metadata)) runIn(txn, isRestart)
          // Another writer has changed the table since the statement was planned.
          else throw DeltaErrors.schemaChangedSinceAnalysis(target.schema, txn.metadata.schema)
        }
      }
    }
    sendDriverMetrics(spark, command.metrics)
    // This must be outside the transaction, inside which a read sees the version before the commit.
    SparkInternals.recache(spark, target)
    result
  }

  protected def requireSchemaOf(metadata: Metadata): Unit = if (!hasSchemaOf(metadata))
    throw new Refusal("the table's schema has changed since the statement was analyzed")

  /**
   * The schema must match, because the statement's SQL has the names and casts from its analysis.
   */
  private def hasSchemaOf(metadata: Metadata): Boolean =
    target.schema.catalogString == metadata.schema.catalogString

  /**
   * Returns the protocol and metadata, with Delta's decision on whether to write deletion vectors.
   */
  protected def stateOf(
      txn: OptimisticTransaction,
      writesVectors: Boolean): Map[String, JsonNode] = {
    val configuration =
      txn.metadata.configuration + ("delta.enableDeletionVectors" -> writesVectors.toString)
    Json.state(txn.protocol, txn.metadata.copy(configuration = configuration))
  }

  /**
   * Returns the files that may have rows which meet `filters`, with their statistics, and records
   * the read in the transaction.
   */
  protected def candidates(txn: OptimisticTransaction, filters: Seq[Expression]): Seq[AddFile] =
    TableFiles.select(spark, txn.snapshot, filters) match {
      case Some(files) =>
        txn.trackReadPredicates(filters)
        txn.trackFilesRead(files)
        files
      // `filterFiles` drops the statistics, which new actions keep.
      case None => txn.snapshot.getSpecificFilesWithStats(txn.filterFiles(filters).map(_.path))
    }

  /** Copies the job's metrics to Delta's command, and registers them for the commit. */
  protected def registerMetrics(txn: OptimisticTransaction, metrics: JsonNode): Unit = {
    command.metrics.foreach { case (name, metric) =>
      // Delta adds the updated vectors to the added and the removed ones as it commits.
      val updated = name.replaceFirst("(?<=DeletionVectors)(Added|Removed)", "Updated")
      val own = metrics.path(name.replace("operationNumSourceRows", "numSourceRows")).asLong
      metric.set(own - (if (updated == name) 0 else metrics.path(updated).asLong))
    }
    txn.registerSQLMetrics(spark, command.metrics)
  }
}
