package weir.spark

import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.internal.SQLConf

/** The order of the rules for queries. */
private[spark] object QueryRewrite {

  /**
   * Replaces Delta's scans, and then adds join filters and either Comet's feeds or native
   * aggregates. A plan that was already rewritten is returned unchanged.
   */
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

  /**
   * Rewrites one stage, and adds the filters from its broadcast joins. Those are skipped under
   * Comet, whose broadcasts are not Spark's hash tables and whose joins probe whole batches anyway.
   */
  def ofStage(plan: SparkPlan): SparkPlan = {
    val (conf, whole) = (SQLConf.get, ofWholePlan(plan))
    if (Settings.joinKeysEnabled(conf) && !CometFeed.isOn(conf)) JoinKeyRules.fromBroadcasts(whole)
    else whole
  }
}
