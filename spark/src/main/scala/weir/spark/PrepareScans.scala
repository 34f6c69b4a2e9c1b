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
 * Delta's rule that chooses each scan's snapshot and files, with [[TableFiles]] in place of its Spark
 * jobs. It runs before Delta's own, which then finds nothing left to do. A scan of a table that is in
 * a transaction has no snapshot for its generator, and so goes Delta's way, which records the read.
 */
private[spark] class PrepareScans(session: SparkSession) extends PrepareDeltaScan(session) {

  override protected def filesForScan(
      generator: DeltaScanGenerator,
      limit: Option[Int],
      filters: Seq[Expression],
      relation: LogicalRelation): DeltaScan = {
    val own = generator match {
      // Delta derives filters of partitions from those of the columns that they are generated from.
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
    // vector. Where these files give the same answer, they pose as the list for the filter TRUE.
    val answers = scan.files.exists(_.deletionVector != null) ||
      (DeletionVectorUtils.deletionVectorsReadable(scan.scannedSnapshot) && TableFiles.lacksVectors(
        scan.scannedSnapshot))
    if (answers)
      listing(scan.scannedSnapshot, scan.files, Seq(Literal.TrueLiteral), scan.allFilters.toSeq)
    else scan
  }

  /** Answers a count whose filter takes each file wholly or not at all. */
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
