package weir.spark

import java.util.WeakHashMap

import scala.collection.mutable

import org.apache.spark.SparkContext
import org.apache.spark.scheduler.{SparkListener, SparkListenerEvent}
import org.apache.spark.sql.{Row, SparkSession}
import org.apache.spark.sql.catalyst.plans.logical.{LocalRelation, LogicalPlan}
import org.apache.spark.sql.catalyst.trees.TreeNodeTag
import org.apache.spark.sql.catalyst.types.DataTypeUtils
import org.apache.spark.sql.execution.{FileSourceScanExec, SparkPlan}
import org.apache.spark.sql.execution.adaptive.AdaptiveSparkPlanHelper
import org.apache.spark.sql.types.StructType
import org.apache.spark.sql.weir.SparkInternals

/** Notes what ran natively in each of an application's queries, and why the rest did not. */
private[spark] class Report extends SparkListener with AdaptiveSparkPlanHelper {
  private val rows = mutable.Queue.empty[Row]

  override def onOtherEvent(event: SparkListenerEvent): Unit =
    SparkInternals.endedQuery(event).foreach { case (id, plan, millis) =>
      val found = collectWithSubqueries(plan) { case node => node }.flatMap(describe(_, millis))
      synchronized {
        rows ++= found.map(own => Row.fromSeq(id +: own))
        while (rows.size > Report.MaxRows) rows.dequeue()
      }
    }

  /** Returns a node's report row without the query id, or `None` if the node is not reported. */
  private def describe(node: SparkPlan, queryMillis: Long): Option[Seq[Any]] = {
    val cause = node.getTagValue(Fallback.Reason)
    def row(kind: String, table: String, millis: Option[Long]): Seq[Any] =
      Seq(kind, table, cause.isEmpty, cause.orNull, millis.map(Long.box).orNull)
    def tableOf(scan: FileSourceScanExec): String = scan.relation.location.rootPaths.mkString(", ")
    def tableUnder: String =
      collectFirst(node) { case scan: WeirDeltaScanExec => tableOf(scan.replaced.scan) }.orNull
    val scanMillis = node.metrics.get("scanTime").map(_.value)
    PartialFunction.condOpt((node, node.getTagValue(Report.Statement))) {
      case (_, Some((kind, table))) => row(kind, table, Some(queryMillis))
      case (_: WeirDeltaScanExec, _) => row("scan", tableUnder, scanMillis)
      case (scan: FileSourceScanExec, _) if cause.exists(_ != Fallback.ReadsTheLog) =>
        row("scan", tableOf(scan), scanMillis)
      case (_: WeirAggregateExec, _) => row("aggregate", tableUnder, None)
      case _ if cause.nonEmpty && node.children.nonEmpty =>
        row("aggregate", tableUnder, node.metrics.get("aggTime").map(_.value))
    }
  }

  private def snapshot: Seq[Row] = synchronized(rows.toList)
}

private[spark] object Report {

  /** Tags the node of an UPDATE, DELETE or MERGE with that keyword and the table's location. */
  val Statement: TreeNodeTag[(String, String)] = TreeNodeTag[(String, String)]("weir.statement")

  private val MaxRows = 10000
  private val Columns =
    "execution_id BIGINT, kind STRING, location STRING, native BOOLEAN, cause STRING, time_ms BIGINT"

  private val reports = new WeakHashMap[SparkContext, Report]

  /** Returns the context's report. The first call creates it and registers it as a listener. */
  def of(spark: SparkContext): Report = reports.synchronized {
    reports.computeIfAbsent(
      spark,
      _ => {
        val report = new Report
        spark.addSparkListener(report)
        report
      })
  }

  /** The table function `weir_report()`. */
  def table(): LogicalPlan = {
    val spark = SparkSession.active.sparkContext
    SparkInternals.waitForListeners(spark)
    val columns = DataTypeUtils.toAttributes(StructType.fromDDL(Columns))
    LocalRelation.fromExternalRows(columns, of(spark).snapshot)
  }
}
