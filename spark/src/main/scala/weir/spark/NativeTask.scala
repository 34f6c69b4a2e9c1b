package weir.spark

import org.apache.spark.TaskContext
import org.apache.spark.sql.execution.datasources.PartitionedFile
import org.apache.spark.sql.weir.SparkInternals

/** Owns a native handle, its open files, and the memory that the task is charged for it. */
private[spark] class NativeTask(host: HadoopHost, context: TaskContext)(open: => Long) {
  Availability.requireLibrary()

  private val account = SparkInternals.offHeapAccount(context)
  private val totals = new Array[Long](Native.METRICS)
  private var peak = 0L
  private var reader = Thread.currentThread()
  private var handle = host.serving(open)

  def peakBytes: Long = synchronized(peak)

  def start(split: PartitionedFile, vector: Option[DeletionVector]): Unit = synchronized {
    val location = HadoopHost.location(split.toPath)
    host.expected = Some((location, split.fileSize))
    Native.startSplit(
      handle,
      location,
      split.start,
      split.length,
      vector.map(_.payload).orNull,
      vector.fold(0L)(_.cardinality),
      vector.exists(_.keepsMembers)
    )
  }

  def step(layout: Array[Long]): Int = synchronized {
    reader = Thread.currentThread()
    val rows = host.serving(Native.step(handle, layout))
    Native.metrics(handle, totals)
    charge(totals(Native.BYTES_HELD))
    rows
  }

  /** Gives the final metrics. It is called once. */
  def close(): Array[Long] = synchronized {
    val closing = handle
    handle = 0
    account.foreach(account => account.freeMemory(account.getUsed))
    host.close()
    // A thread that feeds a pipe can outlive its task, and may be in the middle of the last batch.
    if (reader == Thread.currentThread() || !reader.isAlive) Native.close(closing)
    else closeAfter(reader, closing)
    SparkInternals.addInput(context, totals(Native.BYTES_READ), 0)
    SparkInternals.addSpill(context, totals(Native.BYTES_SPILLED), peak)
    totals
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
