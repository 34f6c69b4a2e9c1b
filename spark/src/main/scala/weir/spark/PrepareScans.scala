package weir.spark

import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Alias, Expression, ExpressionSet, Literal}
import org.apache.spark.sql.catalyst.expressions.aggregate.{AggregateExpression, Count}
import org.apache.spark.sql.catalyst.plans.logical.{Aggregate, LocalRelation, LogicalPlan}
import org.apache.spark.sql.delta.{GeneratedColumn, Snapshot}
import org.apache.spark.sql.delta.actions.AddFile
import org.apache.spark.sql.delta.commands.DeletionVectorUtils
import org.apache.spark.sql.delta.stats.{
  DataSize,
  DeltaDataSkippingType,
  DeltaScan,
  DeltaScanGenerator,
  PrepareDeltaScan
}
import org.apache.spark.sql.execution.datasources.LogicalRelation

/**
 * Delta's rule that chooses each scan's snapshot and files, but with [[TableFiles]] instead of
 * Spark jobs. It runs before Delta's own rule, which then has nothing left to do. Inside a
 * transaction the scan generator is not a snapshot, so the scan takes Delta's path, which records
 * the read.
 */
private[spark] class PrepareScans(session: SparkSession) extends PrepareDeltaScan(session) {

  override protected def filesForScan(
      generator: DeltaScanGenerator,
      limit: Option[Int],
      filters: Seq[Expression],
      relation: LogicalRelation): DeltaScan = {
    val own = generator match {
      // Generated partition columns are left to Delta, which derives partition filters from the
      // filters on their source columns.
      case snapshot: Snapshot
          if limit.isEmpty && !GeneratedColumn.hasGeneratedColumns(
            snapshot.metadata.partitionSchema) =>
        TableFiles.select(session, snapshot, filters).map { files =>
          listing(
            snapshot,
            files.map(_.copy(stats = null)),
            filters.filterNot(Splits.hasSubquery),
            Nil)
        }
      case _ => None
    }
    val scan = own.getOrElse(super.filesForScan(generator, limit, filters, relation))
    // Delta's planner lists all of a table's files again, only to learn whether any has a deletion
    // vector. If the selected files give the same answer, present them as the listing for the
    // filter TRUE, which Delta then reuses.
    val answers = scan.files.exists(_.deletionVector != null) ||
      (DeletionVectorUtils.deletionVectorsReadable(scan.scannedSnapshot) && TableFiles.lacksVectors(
        scan.scannedSnapshot))
    if (answers)
      listing(scan.scannedSnapshot, scan.files, Seq(Literal.TrueLiteral), scan.allFilters.toSeq)
    else scan
  }

  /** Answers a `count(*)` from the log, if its filter matches all or none of each file's rows. */
  override def optimizeQueryWithMetadata(plan: LogicalPlan): LogicalPlan =
    super.optimizeQueryWithMetadata(plan.transformUpWithSubqueries {
      case aggregate: Aggregate
          if aggregate.groupingExpressions.isEmpty && aggregate.aggregateExpressions.forall(
            countsRows) =>
        val rows = aggregate.child match {
          case DeltaTableScan(_, filters, index, None, _) =>
            Some(getDeltaScanGenerator(index))
              .collect { case snapshot: Snapshot => snapshot }
              .flatMap(TableFiles.count(session, _, filters))
          case _ => None
        }
        rows.fold[LogicalPlan](aggregate) { count =>
          LocalRelation(
            aggregate.output,
            Seq(InternalRow.fromSeq(aggregate.output.map(_ => count))))
        }
    })

  private def countsRows(value: Expression): Boolean = PartialFunction.cond(value) {
    case Alias(AggregateExpression(Count(Seq(Literal(1, _))), _, false, None, _), _) => true
  }

  private def listing(
      snapshot: Snapshot,
      files: Seq[AddFile],
      usedFilters: Seq[Expression],
      otherFilters: Seq[Expression]): DeltaScan = {
    val size = DataSize(Some(files.map(_.size).sum), None, Some(files.size.toLong))
    DeltaScan(snapshot.version, files, size, size, size)(
      scannedSnapshot = snapshot,
      partitionFilters = ExpressionSet(Nil),
      dataFilters = ExpressionSet(usedFilters),
      partitionLikeDataFilters = ExpressionSet(Nil),
      rewrittenPartitionLikeDataFilters = Set.empty,
      unusedFilters = ExpressionSet(otherFilters),
      scanDurationMs = 0,
      dataSkippingType = DeltaDataSkippingType.dataSkippingAndPartitionFilteringV1
    )
  }
}
