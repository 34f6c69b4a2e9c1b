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

/** Add this class to `spark.sql.extensions`, and Delta's scans, UPDATE, DELETE and MERGE run in Weir. */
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
    // AQE shows this rule the whole plan, before Comet's. The columnar one sees a stage, or a plan without AQE.
    val whole = new WeirRule[SparkPlan](Settings.scansEnabled, QueryRewrite.ofWholePlan(_))
    extensions.injectQueryStagePrepRule(_ => whole)
    val stage = new WeirRule[SparkPlan](Settings.scansEnabled, QueryRewrite.ofStage(_))
    injectColumnar(extensions, stage, CometFeed.removeUnused(_))
  }

  /** Before Delta's rule. Spark can only append, and where this fails the rule finds its work done. */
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

  /** `before` runs before Spark adds its transitions between rows and batches, and `after` after. */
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

/** Applies `rewrite` where it is switched on and can work. It links to nothing else of Spark's. */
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
