package weir.spark

import scala.util.Try

import org.apache.spark.network.util.JavaUtils
import org.apache.spark.sql.internal.SQLConf

/** The plugin's settings, which are read from the session's SQL configuration at each use. */
private[spark] object Settings {
  val Enabled: String = "spark.weir.enabled"
  val ScanEnabled: String = "spark.weir.scan.enabled"
  val ScanFilters: String = "spark.weir.scan.filters.enabled"
  val JoinKeys: String = "spark.weir.scan.joinKeys.enabled"
  val JoinKeysMinSize: String = "spark.weir.scan.joinKeys.minSize"
  val Aggregates: String = "spark.weir.scan.aggregates.enabled"
  val Comet: String = "spark.weir.comet.enabled"
  val Verify: String = "spark.weir.verify"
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

  /** The bytes of rows that a task may hold for sorting before it spills them. */
  def taskMemory(conf: SQLConf): Long =
    JavaUtils.byteStringAsBytes(conf.getConfString(TaskMemory, "256m"))

  def scansEnabled(conf: SQLConf): Boolean = isOn(conf, Enabled) && isOn(conf, ScanEnabled)

  def filtersEnabled(conf: SQLConf): Boolean = isOn(conf, ScanFilters)

  def joinKeysEnabled(conf: SQLConf): Boolean = filtersEnabled(conf) && isOn(conf, JoinKeys)

  /** The size in bytes below which a scan is not filtered by the keys of other scans. */
  def joinKeysMinSize(conf: SQLConf): Long =
    JavaUtils.byteStringAsBytes(conf.getConfString(JoinKeysMinSize, "32m"))

  def aggregatesEnabled(conf: SQLConf): Boolean = filtersEnabled(conf) && isOn(conf, Aggregates)

  def cometEnabled(conf: SQLConf): Boolean = isOn(conf, Comet)

  /** The fraction of splits, from 0 to 1, that are also read with Spark's reader and compared. */
  def verifiedShare(conf: SQLConf): Double =
    Try(conf.getConfString(Verify, "0").trim.toDouble)
      .filter(share => share >= 0 && share <= 1)
      .getOrElse(throw new WeirException(s"$Verify must be a number from 0 to 1"))

  /** Reads a boolean setting, including one that this version of Spark does not define. */
  def isOn(conf: SQLConf, key: String, default: Boolean = true): Boolean =
    (if (conf.contains(key)) conf.getConfString(key) else default.toString).trim.toBoolean
}
