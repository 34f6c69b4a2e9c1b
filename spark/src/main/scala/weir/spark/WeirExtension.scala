package weir.spark

import org.apache.spark.sql.SparkSessionExtensions
import org.apache.spark.sql.catalyst.rules.Rule
import org.apache.spark.sql.execution.{ColumnarRule, SparkPlan}

/** Add this class to `spark.sql.extensions`, and Delta scans run in Weir. */
class WeirExtension extends (SparkSessionExtensions => Unit) {
  override def apply(extensions: SparkSessionExtensions): Unit =
    extensions.injectColumnar { _ =>
      new ColumnarRule {
        override val preColumnarTransitions: Rule[SparkPlan] = new WeirRule(ScanRewrite(_))
      }
    }
}

/** Applies `rewrite` where it is switched on and can work. It links to nothing else of Spark's. */
private[spark] class WeirRule(rewrite: SparkPlan => SparkPlan) extends Rule[SparkPlan] {
  @volatile private var unlinked = false

  override def apply(plan: SparkPlan): SparkPlan =
    if (unlinked || !Settings.scansEnabled(conf) || !Availability.usable) plan
    else {
      try rewrite(plan)
      catch {
        case error: LinkageError =>
          unlinked = true
          Availability.warnOnce(
            s"Weir is off, because this Spark or Delta differs from Apache's: $error")
          plan
      }
    }
}
