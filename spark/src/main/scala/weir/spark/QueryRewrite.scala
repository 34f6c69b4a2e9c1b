package weir.spark

import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.internal.SQLConf

/** The order of the rules for queries. */
private[spark] object QueryRewrite {

  /** Replaces the scans, and then builds on them. A plan that it has rewritten stays as it is. */
  def ofWholePlan(plan: SparkPlan): SparkPlan = {
    val (conf, scans) = (SQLConf.get, ScanRewrite(plan))
    if (scans eq plan) plan
    else {
      val joined = if (Settings.joinKeysEnabled(conf)) JoinKeyRules.fromScans(scans) else scans
      if (CometFeed.isOn(conf)) CometFeed.insert(joined)
      else if (Settings.aggregatesEnabled(conf)) AggregateRewrite(joined)
      else joined
    }
  }

  /** Comet's broadcasts are not Spark's hash tables, and its joins probe whole batches anyway. */
  def ofStage(plan: SparkPlan): SparkPlan = {
    val (conf, whole) = (SQLConf.get, ofWholePlan(plan))
    if (Settings.joinKeysEnabled(conf) && !CometFeed.isOn(conf)) JoinKeyRules.fromBroadcasts(whole)
    else whole
  }
}
