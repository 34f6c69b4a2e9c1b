package weir.spark

import org.apache.spark.TaskContext
import org.apache.spark.sql.weir.SparkInternals

/** What a native task did. `counters` has the places that `Native` names. */
private[spark] case class TaskTotals(counters: Array[Long], peakBytes: Long, nanos: Long)

/**
 * Owns a native handle, its open files, and the memory that the task is charged for it. It closes at
 * the end of Spark's task at the latest, and then calls `report`.
 */
private[spark] class NativeTask(
    host: HadoopHost,
    context: TaskContext,
    report: TaskTotals => Unit = _ => ())(open: => Long) {
  Availability.requireLibrary()

  private val account = SparkInternals.offHeapAccount(context)
  private val totals = new Array[Long](Native.METRICS)
  private var peak = 0L
  private var nanos = 0L
  private var reader = Thread.currentThread()
  private var handle = host.serving(open)
  context.addTaskCompletionListener[Unit](_ => close())

  def isClosed: Boolean = synchronized(handle == 0)

  def streamAddress: Long = synchronized(Native.streamAddress(handle))

  def step(layout: Array[Long]): Int = synchronized {
    if (isClosed) throw new WeirException("the task ended before its rows did")
    reader = Thread.currentThread()
    val started = System.nanoTime()
    val rows = host.serving(Native.step(handle, layout))
    nanos += System.nanoTime() - started
    Native.metrics(handle, totals)
    charge(totals(Native.BYTES_HELD))
    rows
  }

  def close(): Unit = synchronized {
    if (!isClosed) {
      val closing = handle
      Native.metrics(closing, totals)
      handle = 0
      account.foreach(account => account.freeMemory(account.getUsed))
      host.close()
      // A thread that feeds a pipe can outlive its task, and may be in the middle of the last batch.
      if (reader == Thread.currentThread() || !reader.isAlive) Native.close(closing)
      else closeAfter(reader, closing)
      SparkInternals.addInput(context, totals(Native.BYTES_READ), totals(Native.ROWS_SCANNED))
      SparkInternals.addSpill(context, totals(Native.BYTES_SPILLED), peak)
      report(TaskTotals(totals, peak, nanos))
    }
  }

  private def closeAfter(thread: Thread, closing: Long): Unit = {
    val closer = new Thread(() => { thread.join(); Native.close(closing) }, "weir-closer")
    closer.setDaemon(true)
    closer.start()
  }

  /** The charge follows the peak, so that Spark is not asked again for every batch. */
  private def charge(held: Long): Unit = if (held > peak) {
    account.foreach { account =>
      if (account.acquireMemory(held - peak) < held - peak) {
        throw new WeirException(
          s"a task needs $held bytes of off-heap memory. Raise spark.memory.offHeap.size")
      }
    }
    peak = held
  }
}
