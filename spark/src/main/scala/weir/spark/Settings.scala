package weir.spark

import scala.util.Try

import org.apache.spark.network.util.JavaUtils
import org.apache.spark.sql.internal.SQLConf

private[spark] object Settings {
  val Enabled: String = "spark.weir.enabled"
  val ScanEnabled: String = "spark.weir.scan.enabled"
  val ScanFilters: String = "spark.weir.scan.filters.enabled"
  val DmlEnabled: String = "spark.weir.dml.enabled"
  val SkewAllJoins: String = "spark.weir.skew.allJoins"
  val SkewJoinInputs: String = "spark.weir.skew.joinInputs"
  val SkewTop: String = "spark.weir.skew.top"
  val SkewShowValues: String = "spark.weir.skew.showValues"
  val SkewLogInterval: String = "spark.weir.skew.logInterval"
  val TaskMemory: String = "spark.weir.task.memory"

  def countsAllJoins(conf: SQLConf): Boolean =
    isOn(conf, Enabled) && isOn(conf, SkewAllJoins, default = false)

  def skewTop(conf: SQLConf): Int =
    Try(conf.getConfString(SkewTop, "10").trim.toInt)
      .filter(_ > 0)
      .getOrElse(throw new WeirException(s"$SkewTop must be a whole number above zero"))

  def dmlEnabled(conf: SQLConf): Boolean = isOn(conf, Enabled) && isOn(conf, DmlEnabled)

  /** What a task may hold in rows that it sorts, before it spills them. */
  def taskMemory(conf: SQLConf): Long =
    JavaUtils.byteStringAsBytes(conf.getConfString(TaskMemory, "256m"))

  def scansEnabled(conf: SQLConf): Boolean = isOn(conf, Enabled) && isOn(conf, ScanEnabled)

  def filtersEnabled(conf: SQLConf): Boolean = isOn(conf, ScanFilters)

  /** For a setting that some versions of Spark do not define. */
  def isOn(conf: SQLConf, key: String, default: Boolean = true): Boolean =
    conf.getAllConfs.get(key).fold(default)(_.trim.toBoolean)
}
