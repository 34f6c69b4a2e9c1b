package org.apache.spark.sql.weir

import org.apache.spark.TaskContext
import org.apache.spark.memory.{MemoryConsumer, MemoryMode, TaskMemoryManager}
import org.apache.spark.rdd.InputFileBlockHolder
import org.apache.spark.sql.execution.datasources.PartitionedFile

/** What a file scan needs of Spark, and may call only from inside Spark's package. */
object SparkInternals {
  def failIfKilled(task: TaskContext): Unit = task.killTaskIfInterrupted()

  def addInput(task: TaskContext, bytes: Long, rows: Long): Unit = {
    task.taskMetrics().inputMetrics.incBytesRead(bytes)
    task.taskMetrics().inputMetrics.incRecordsRead(rows)
  }

  /** Sets what `input_file_name()` gives on this thread. */
  def setInputFile(file: PartitionedFile): Unit =
    InputFileBlockHolder.set(file.urlEncodedPath, file.start, file.length)

  def unsetInputFile(): Unit = InputFileBlockHolder.unset()

  /** The task's share of Spark's off-heap pool, if Spark has one. */
  def offHeapAccount(task: TaskContext): Option[MemoryConsumer] = {
    val manager = task.taskMemoryManager()
    Option(manager).filter(_.getTungstenMemoryMode == MemoryMode.OFF_HEAP).map(new Account(_))
  }

  /** A scan holds only what it is decoding, so it has nothing to spill. */
  private class Account(manager: TaskMemoryManager)
      extends MemoryConsumer(manager, manager.pageSizeBytes(), MemoryMode.OFF_HEAP) {
    override def spill(size: Long, trigger: MemoryConsumer): Long = 0
  }
}
