package weir.spark

import java.util.Collections

import scala.collection.mutable

import com.fasterxml.jackson.databind.node.TextNode
import org.apache.spark.SparkContext
import org.apache.spark.network.util.JavaUtils
import org.apache.spark.scheduler.{SparkListener, SparkListenerEvent}
import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.execution.SQLExecution
import org.apache.spark.sql.execution.ui.SparkListenerSQLExecutionEnd
import org.apache.spark.sql.types.StructType

/** The merged reports of the key counters that ran in this JVM. */
object Skew {
  private val MostKept = 100
  private val kept = mutable.Queue[(Option[String], Tally)]()
  private val watched =
    Collections.newSetFromMap(new java.util.WeakHashMap[SparkContext, java.lang.Boolean]())

  /** The reports of the latest query that counted any keys, as a JSON array. */
  def reports(): String = {
    val counted = synchronized(kept.toList).filterNot(_._2.isZero)
    val latest = counted.filter(_._1 == counted.last._1).map(_._2)
    latest
      .map(tally =>
        s"""{"place":${new TextNode(tally.place)},${tally
            .report(tally.value)
            .get("json")
            .asText
            .tail}""")
      .mkString("[", ",", "]")
  }

  /**
   * Creates a counter's accumulator, and keeps it for `reports` and for the log at a query's end.
   */
  private[spark] def register(spark: SparkSession, place: String, keys: StructType): Tally =
    synchronized {
      val (conf, context) = (spark.sessionState.conf, spark.sparkContext)
      val settings = Map[String, Any](
        "keys" -> Json.parse(keys.json),
        "top" -> Settings.skewTop(conf),
        "partitions" -> conf.numShufflePartitions,
        "timeZone" -> conf.sessionLocalTimeZone,
        "showsValues" -> Settings.isOn(conf, Settings.SkewShowValues)
      )
      val interval = JavaUtils.timeStringAsMs(conf.getConfString(Settings.SkewLogInterval, "30s"))
      val tally = new Tally(Json.bytes(settings), place, interval * 1000000)
      context.register(tally)
      if (watched.add(context)) context.addSparkListener(new Reporter)
      kept.enqueue((Option(context.getLocalProperty(SQLExecution.EXECUTION_ID_KEY)), tally))
      if (kept.size > MostKept) kept.dequeue()
      tally
    }

  private class Reporter extends SparkListener {
    override def onOtherEvent(event: SparkListenerEvent): Unit = event match {
      case end: SparkListenerSQLExecutionEnd =>
        Skew.synchronized(kept.toList).foreach { case (execution, tally) =>
          if (execution.contains(end.executionId.toString) && !tally.isZero) {
            val report = tally.report(tally.value)
            Tally.log(
              report.get("lines"),
              s"These are all tasks' counts of the ${tally.place}. ${report.get("partitions").asText}")
          }
        }
      case _ =>
    }
  }
}
