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

/** The Spark methods that the plugin needs, and that only code inside Spark's package may call. */
object SparkInternals {
  def failIfKilled(task: TaskContext): Unit = task.killTaskIfInterrupted()

  /** Adds to the task's input metrics. */
  def addInput(task: TaskContext, bytes: Long, rows: Long): Unit = {
    task.taskMetrics().inputMetrics.incBytesRead(bytes)
    task.taskMetrics().inputMetrics.incRecordsRead(rows)
  }

  /** Adds to the task's metrics of disk spill and peak execution memory, both in bytes. */
  def addSpill(task: TaskContext, bytes: Long, peakMemory: Long): Unit = {
    task.taskMetrics().incDiskBytesSpilled(bytes)
    task.taskMetrics().incPeakExecutionMemory(peakMemory)
  }

  /** Returns one of this executor's local directories, for spill files. */
  def localFolder(): String =
    SparkEnv.get.blockManager.diskBlockManager.createTempLocalBlock()._2.getParent

  /**
   * Returns a task's memory budget in bytes, if Spark has an off-heap pool. It is half of one
   * core's share of the pool, which leaves the rest for batches.
   */
  def offHeapShare: Option[Long] = {
    val conf = SparkEnv.get.conf
    val cores = conf.getInt("spark.executor.cores", Runtime.getRuntime.availableProcessors)
    Some(conf.getSizeAsBytes("spark.memory.offHeap.size", "0") / cores / 2).filter(_ =>
      conf.getBoolean("spark.memory.offHeap.enabled", false))
  }

  /**
   * Refreshes the cached data that depends on `plan`. In Spark 4 the cache takes a subclass of the
   * session that Spark 3 lacks, so the session is taken from a query execution.
   */
  def recache(spark: SparkSession, plan: LogicalPlan): Unit = {
    val session = spark.sessionState.executePlan(plan).sparkSession
    session.sharedState.cacheManager.recacheByPlan(session, plan)
  }

  /** Returns a query's id, plan and duration in milliseconds, if `event` is its successful end. */
  def endedQuery(event: SparkListenerEvent): Option[(Long, SparkPlan, Long)] = event match {
    case end: SparkListenerSQLExecutionEnd if end.qe != null && end.executionFailure.isEmpty =>
      Some((end.executionId, end.qe.executedPlan, end.duration / 1000000))
    case _ => None
  }

  /** Waits for pending listener events. It times out, since other queries may keep adding more. */
  def waitForListeners(spark: SparkContext): Unit = Try(spark.listenerBus.waitUntilEmpty())

  /** Sets what `input_file_name()` returns on this thread. */
  def setInputFile(file: PartitionedFile): Unit =
    InputFileBlockHolder.set(file.urlEncodedPath, file.start, file.length)

  def unsetInputFile(): Unit = InputFileBlockHolder.unset()

  /**
   * Returns a consumer that charges the task for memory in Spark's off-heap pool, if there is one.
   */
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
