package org.apache.spark.sql.weir

import scala.util.Try

import org.apache.spark.{SparkContext, SparkEnv, TaskContext}
import org.apache.spark.memory.{MemoryConsumer, MemoryMode, TaskMemoryManager}
import org.apache.spark.rdd.InputFileBlockHolder
import org.apache.spark.scheduler.SparkListenerEvent
import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.datasources.PartitionedFile
import org.apache.spark.sql.execution.ui.SparkListenerSQLExecutionEnd

/** What the plugin needs of Spark, and may call only from inside Spark's package. */
object SparkInternals {
  def failIfKilled(task: TaskContext): Unit = task.killTaskIfInterrupted()

  def addInput(task: TaskContext, bytes: Long, rows: Long): Unit = {
    task.taskMetrics().inputMetrics.incBytesRead(bytes)
    task.taskMetrics().inputMetrics.incRecordsRead(rows)
  }

  def addSpill(task: TaskContext, bytes: Long, peakMemory: Long): Unit = {
    task.taskMetrics().incDiskBytesSpilled(bytes)
    task.taskMetrics().incPeakExecutionMemory(peakMemory)
  }

  /** One of this executor's local directories. */
  def localFolder(): String =
    SparkEnv.get.blockManager.diskBlockManager.createTempLocalBlock()._2.getParent

  /** Half of what each core has of Spark's off-heap pool, if there is one. The rest is for batches. */
  def offHeapShare: Option[Long] = {
    val conf = SparkEnv.get.conf
    val cores = conf.getInt("spark.executor.cores", Runtime.getRuntime.availableProcessors)
    Some(conf.getSizeAsBytes("spark.memory.offHeap.size", "0") / cores / 2).filter(_ =>
      conf.getBoolean("spark.memory.offHeap.enabled", false))
  }

  /** In Spark 4 the cache takes a subclass of the session, which Spark 3 does not have. */
  def recache(spark: SparkSession, plan: LogicalPlan): Unit = {
    val session = spark.sessionState.executePlan(plan).sparkSession
    session.sharedState.cacheManager.recacheByPlan(session, plan)
  }

  /** The id, the plan and the milliseconds of a query, if the event is the end of one that succeeded. */
  def endedQuery(event: SparkListenerEvent): Option[(Long, SparkPlan, Long)] = event match {
    case end: SparkListenerSQLExecutionEnd if end.qe != null && end.executionFailure.isEmpty =>
      Some((end.executionId, end.qe.executedPlan, end.duration / 1000000))
    case _ => None
  }

  /** It gives up after a while, since other queries may keep the listeners busy. */
  def waitForListeners(spark: SparkContext): Unit = Try(spark.listenerBus.waitUntilEmpty())

  /** Sets what `input_file_name()` gives on this thread. */
  def setInputFile(file: PartitionedFile): Unit =
    InputFileBlockHolder.set(file.urlEncodedPath, file.start, file.length)

  def unsetInputFile(): Unit = InputFileBlockHolder.unset()

  /** The task's share of Spark's off-heap pool, if Spark has one. */
  def offHeapAccount(task: TaskContext): Option[MemoryConsumer] = {
    val manager = task.taskMemoryManager()
    Option(manager).filter(_.getTungstenMemoryMode == MemoryMode.OFF_HEAP).map(new Account(_))
  }

  /** A native task spills by its own budget, and never because another consumer asks. */
  private class Account(manager: TaskMemoryManager)
      extends MemoryConsumer(manager, manager.pageSizeBytes(), MemoryMode.OFF_HEAP) {
    override def spill(size: Long, trigger: MemoryConsumer): Long = 0
  }
}
