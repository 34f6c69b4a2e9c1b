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

private[spark] case class WeirDmlExec(@transient statement: Statement) extends LeafV2CommandExec {
  override def nodeName: String = statement.nodeName

  override def output: Seq[Attribute] = statement.command.output

  override lazy val metrics: Map[String, SQLMetric] = statement.command.metrics

  override protected def run(): Seq[InternalRow] =
    statement.run().map(row => InternalRow.fromSeq(row.toSeq))
}

/** A statement whose files Delta chooses, Weir's tasks change, and Delta commits. */
private[spark] abstract class Statement(
    spark: SparkSession,
    val command: RunnableCommand,
    protected val table: DeltaLog,
    protected val catalog: Option[CatalogTable],
    target: LogicalPlan)
    extends DeltaCommand {

  def nodeName: String

  /** Whether Weir would gain anything. It throws if Weir cannot run the statement on this table. */
  def isWorthRunning: Boolean

  /** Runs the job and commits. */
  protected def runIn(txn: OptimisticTransaction, isRestart: Boolean): Seq[Row]

  def run(): Seq[Row] = {
    val result = PinnedSource.withRestarts(nodeName) { isRestart =>
      table.withNewTransaction(catalog) { txn =>
        if (hasBeenExecuted(txn, spark)) Nil
        else if (hasSchemaOf(txn.metadata)) runIn(txn, isRestart)
        // Another writer has changed the table since the statement was planned.
        else throw DeltaErrors.schemaChangedSinceAnalysis(target.schema, txn.metadata.schema)
      }
    }
    sendDriverMetrics(spark, command.metrics)
    // Not inside the transaction, where a read is planned from the version before its commit.
    SparkInternals.recache(spark, target)
    result
  }

  protected def requireSchemaOf(metadata: Metadata): Unit = if (!hasSchemaOf(metadata))
    throw new Refusal("the table's schema has changed since the statement was analyzed")

  /** The SQL has the names and the casts of the schema that it was analyzed with. */
  private def hasSchemaOf(metadata: Metadata): Boolean =
    target.schema.catalogString == metadata.schema.catalogString

  /** The table's state, with Delta's own decision on deletion vectors. */
  protected def stateOf(
      txn: OptimisticTransaction,
      writesVectors: Boolean): Map[String, JsonNode] = {
    val configuration =
      txn.metadata.configuration + ("delta.enableDeletionVectors" -> writesVectors.toString)
    Json.state(txn.protocol, txn.metadata.copy(configuration = configuration))
  }

  /** `filterFiles` records what the transaction read, but drops the statistics that new actions keep. */
  protected def candidates(txn: OptimisticTransaction, filters: Seq[Expression]): Seq[AddFile] = {
    val chosen = txn.filterFiles(filters, keepNumRecords = true)
    // A small table's checksum lists its files with their statistics, which saves a query.
    def bare(file: AddFile): AddFile = file.copy(stats = null, dataChange = false)
    val listed = txn.snapshot.checksumOpt.flatMap(_.allFiles).getOrElse(Nil)
    val whole = listed.filter(_.stats != null).map(file => bare(file) -> file).toMap
    if (chosen.forall(file => whole.contains(bare(file)))) chosen.map(file => whole(bare(file)))
    else txn.snapshot.getSpecificFilesWithStats(chosen.map(_.path))
  }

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
