package weir.spark

import scala.collection.mutable
import scala.util.Try

import org.apache.spark.sql.{SparkSession, SparkSessionExtensions}
import org.apache.spark.sql.catalyst.FunctionIdentifier
import org.apache.spark.sql.catalyst.expressions.{Expression, ExpressionInfo}
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan
import org.apache.spark.sql.catalyst.rules.Rule
import org.apache.spark.sql.catalyst.trees.TreeNode
import org.apache.spark.sql.execution.{ColumnarRule, SparkPlan, SparkStrategy}
import org.apache.spark.sql.internal.SQLConf

/**
 * The plugin's entry point. Add this class to `spark.sql.extensions` to run Delta's scans, UPDATE,
 * DELETE and MERGE in Weir.
 */
class WeirExtension extends (SparkSessionExtensions => Unit) {
  override def apply(extensions: SparkSessionExtensions): Unit = {
    injectQueryRules(extensions)
    injectColumnar(
      extensions,
      new WeirRule[SparkPlan](Settings.dmlEnabled, DmlRewrite(_)),
      identity)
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
    injectFunction(extensions, "weir_changes", WeirChanges.ofArguments(_))
    injectFunction(extensions, "weir_report", _ => Report.table())
  }

  private def injectQueryRules(extensions: SparkSessionExtensions): Unit = {
    injectFirst(extensions) { session =>
      lazy val prepare = new PrepareScans(session)
      new WeirRule[LogicalPlan](
        Settings.scansEnabled,
        plan => if (Fallback.readsDelta(plan)) prepare(plan) else plan)
    }
    // Under AQE this rule sees the whole plan, before Comet's rules do. The columnar rule below
    // sees one stage, or the whole plan without AQE.
    val whole = new WeirRule[SparkPlan](Settings.scansEnabled, QueryRewrite.ofWholePlan(_))
    extensions.injectQueryStagePrepRule(_ => whole)
    val stage = new WeirRule[SparkPlan](Settings.scansEnabled, QueryRewrite.ofStage(_))
    injectColumnar(extensions, stage, CometFeed.removeUnused(_))
  }

  /**
   * Injects a rule ahead of Delta's. Spark can only append rules, so this reorders them by
   * reflection. If that fails, the rule runs after Delta's and finds nothing to do.
   */
  private def injectFirst(extensions: SparkSessionExtensions)(
      rule: SparkSession => Rule[LogicalPlan]): Unit = {
    extensions.injectPreCBORule(rule)
    Try {
      val field = classOf[SparkSessionExtensions].getDeclaredField("preCBORules")
      field.setAccessible(true)
      val rules = field.get(extensions).asInstanceOf[mutable.Buffer[Any]]
      rules.prepend(rules.remove(rules.size - 1))
    }
  }

  private def logical(rewrite: LogicalPlan => LogicalPlan): Rule[LogicalPlan] =
    new WeirRule[LogicalPlan](_ => true, rewrite)

  /** Runs `before` and `after` around Spark's insertion of transitions between rows and batches. */
  private def injectColumnar(
      extensions: SparkSessionExtensions,
      before: Rule[SparkPlan],
      after: SparkPlan => SparkPlan): Unit =
    extensions.injectColumnar { session =>
      Report.of(session.sparkContext)
      new ColumnarRule {
        override val preColumnarTransitions: Rule[SparkPlan] = before
        override val postColumnarTransitions: Rule[SparkPlan] =
          new WeirRule[SparkPlan](_ => true, after)
      }
    }

  private def injectFunction(
      extensions: SparkSessionExtensions,
      name: String,
      table: Seq[Expression] => LogicalPlan): Unit =
    extensions.injectTableFunction(
      (FunctionIdentifier(name), new ExpressionInfo(getClass.getName, name), table))
}

/**
 * Applies `rewrite` if it is enabled and Weir is usable. A `LinkageError` switches the rule off, so
 * this class itself must link to nothing else in Spark.
 */
private[spark] class WeirRule[Plan <: TreeNode[_]](isOn: SQLConf => Boolean, rewrite: Plan => Plan)
    extends Rule[Plan] {
  @volatile private var unlinked = false

  override def apply(plan: Plan): Plan =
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
