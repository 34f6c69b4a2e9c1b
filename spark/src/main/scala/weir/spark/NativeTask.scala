package weir.spark

import org.apache.spark.TaskContext
import org.apache.spark.sql.weir.SparkInternals

/** The final metrics of a native task. `counters` is indexed by the constants in `Native`. */
private[spark] case class TaskTotals(counters: Array[Long], peakBytes: Long, nanos: Long)

/**
 * Owns a native handle, its open files, and the memory charged to the task for it. It closes at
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

  /** The address of the task's Arrow C stream, or 0 if it was not opened as a stream. */
  def streamAddress: Long = synchronized(Native.streamAddress(handle))

  /**
   * Runs one step, and charges the task for its memory. Returns `Native.BUSY`, `Native.END`, or the
   * row count of a batch whose buffer addresses are then in `layout`.
   */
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

  /** Frees the native task, its files and its memory, and reports its metrics. It is idempotent. */
  def close(): Unit = synchronized {
    if (!isClosed) {
      val closing = handle
      Native.metrics(closing, totals)
      handle = 0
      account.foreach(account => account.freeMemory(account.getUsed))
      host.close()
      // A thread that feeds a pipe can outlive its task and may still be reading the last batch, so
      // the native memory is freed only after that thread ends.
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

  /** Charges only for a new peak, so that Spark is not asked for memory at every batch. */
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
