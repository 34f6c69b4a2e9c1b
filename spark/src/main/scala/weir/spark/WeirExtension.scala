package weir.spark

import org.apache.spark.sql.SparkSessionExtensions
import org.apache.spark.sql.catalyst.FunctionIdentifier
import org.apache.spark.sql.catalyst.expressions.{Expression, ExpressionInfo}
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan
import org.apache.spark.sql.catalyst.rules.Rule
import org.apache.spark.sql.execution.{ColumnarRule, SparkPlan, SparkStrategy}
import org.apache.spark.sql.internal.SQLConf

/** Add this class to `spark.sql.extensions`, and Delta's scans, UPDATE, DELETE and MERGE run in Weir. */
class WeirExtension extends (SparkSessionExtensions => Unit) {
  override def apply(extensions: SparkSessionExtensions): Unit = {
    replace(extensions, new WeirRule(Settings.scansEnabled, ScanRewrite(_)))
    replace(extensions, new WeirRule(Settings.dmlEnabled, DmlRewrite(_)))
    extensions.injectResolutionRule(_ =>
      logical(plan => KeyCountRules.resolveHints(WeirChanges.resolve(plan))))
    extensions.injectPreCBORule(_ => logical(KeyCountRules.countJoins(_, isHinted = false)))
    extensions.injectPlannerStrategy { _ =>
      new SparkStrategy {
        override def apply(plan: LogicalPlan): Seq[SparkPlan] = if (Availability.usable)
          WeirChanges.plan(plan) ++ KeyCountRules.plan(plan, planLater)
        else Nil
      }
    }
    val changes = "weir_changes"
    extensions.injectTableFunction(
      (
        FunctionIdentifier(changes),
        new ExpressionInfo(getClass.getName, changes),
        (arguments: Seq[Expression]) => WeirChanges.ofArguments(arguments)))
  }

  private def logical(rewrite: LogicalPlan => LogicalPlan): Rule[LogicalPlan] =
    new Rule[LogicalPlan] {
      override def apply(plan: LogicalPlan): LogicalPlan =
        if (Availability.usable) rewrite(plan) else plan
    }

  private def replace(extensions: SparkSessionExtensions, rule: WeirRule): Unit =
    extensions.injectColumnar { _ =>
      new ColumnarRule {
        override val preColumnarTransitions: Rule[SparkPlan] = rule
      }
    }
}

/** Applies `rewrite` where it is switched on and can work. It links to nothing else of Spark's. */
private[spark] class WeirRule(isOn: SQLConf => Boolean, rewrite: SparkPlan => SparkPlan)
    extends Rule[SparkPlan] {
  @volatile private var unlinked = false

  override def apply(plan: SparkPlan): SparkPlan =
    if (unlinked || !isOn(conf) || !Availability.usable) plan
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
