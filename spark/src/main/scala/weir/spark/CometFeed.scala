package weir.spark

import org.apache.spark.SparkEnv
import org.apache.spark.sql.catalyst.expressions.{
  InputFileBlockLength,
  InputFileBlockStart,
  InputFileName
}
import org.apache.spark.sql.execution.{ColumnarToRowExec, ColumnarToRowTransition, SparkPlan}
import org.apache.spark.sql.internal.SQLConf

/**
 * The part of the plugin that links to Comet's classes. Only the jars for Spark versions that are
 * tested with Comet have an implementation.
 */
private[spark] trait CometLink {

  /** Throws a `LinkageError` unless the installed Comet is a supported version. */
  def check(): Unit

  /** Whether Comet is loaded and its native operators are enabled. */
  def runsOperators(conf: SQLConf): Boolean

  /** A node over `scan`, from which Comet's operators pull. */
  def feed(scan: WeirDeltaScanExec): SparkPlan
}

/** Marks the node that `CometLink.feed` returns. */
private[spark] trait CometFeedExec extends SparkPlan

/** Lets Comet's native operators read Weir's scans, when both plugins are on. */
private[spark] object CometFeed {
  private lazy val link: Option[CometLink] =
    try {
      val own = Class.forName("weir.spark.WeirCometLink").getConstructor().newInstance()
      Some(own.asInstanceOf[CometLink]).map { link => link.check(); link }
    } catch {
      case error @ (_: LinkageError | _: ReflectiveOperationException) =>
        Availability.warnOnce(
          s"Weir cannot feed this Comet, so Spark's operators read Weir's scans. It knows Comet 1.2 on Spark 4.1: $error")
        None
    }

  /**
   * Whether Weir's scans feed Comet. If so, Comet runs the aggregates and joins, because not all of
   * their steps can be mixed with Spark's.
   */
  def isOn(conf: SQLConf): Boolean =
    Settings.cometEnabled(conf) &&
      SparkEnv.get.conf.get("spark.sql.extensions", "").contains(".comet.") &&
      link.exists(_.runsOperators(conf))

  /**
   * Puts a feed node over each of Weir's scans. Comet reads ahead, so a query that calls
   * `input_file_name()` or a related function stays on Spark's operators.
   */
  def insert(plan: SparkPlan): SparkPlan = {
    val asksForFiles = plan.exists(_.expressions.exists(_.exists {
      case _: InputFileName | _: InputFileBlockStart | _: InputFileBlockLength => true
      case _ => false
    }))
    def over(node: SparkPlan): SparkPlan = node match {
      case _: CometFeedExec => node
      case scan: WeirDeltaScanExec =>
        link.fold(node)(own => ScanRewrite.inPlaceOf(scan, own.feed(scan)))
      case _ => node.mapChildren(over)
    }
    if (asksForFiles) plan else over(plan)
  }

  /** Removes each feed node that no Comet operator reads, so that Spark reads the scan directly. */
  def removeUnused(plan: SparkPlan): SparkPlan = plan.transformUp {
    case rows: ColumnarToRowTransition if rows.child.isInstanceOf[CometFeedExec] =>
      ColumnarToRowExec(rows.child.children.head)
  }
}
