package weir.spark

import org.apache.hadoop.conf.Configuration
import org.apache.spark.TaskContext
import org.apache.spark.sql.execution.datasources.PartitionedFile
import org.apache.spark.sql.weir.SparkInternals

/** Owns a native handle, the file that it reads, and the memory that the task is charged for it. */
private[spark] class NativeScan(plan: Array[Byte], context: TaskContext) {
  Availability.requireLibrary()

  private val account = SparkInternals.offHeapAccount(context)
  private val totals = new Array[Long](Native.METRICS)
  private var file: Option[HadoopFile] = None
  private var peak = 0L
  private var reader = Thread.currentThread()
  private var handle = Native.open(plan)

  def peakBytes: Long = synchronized(peak)

  def start(split: PartitionedFile, vector: Option[DeletionVector], hadoop: Configuration): Unit =
    synchronized {
      closeFile()
      val path = split.toPath
      val local = path.toUri.getScheme == "file"
      file = if (local) None else Some(new HadoopFile(path, split.fileSize, hadoop))
      Native.startSplit(
        handle,
        if (local) path.toUri.getPath else path.toString,
        split.start,
        split.length,
        file.orNull,
        vector.map(_.payload).orNull,
        vector.fold(0L)(_.cardinality),
        vector.exists(_.keepsMembers)
      )
    }

  def step(layout: Array[Long]): Int = synchronized {
    reader = Thread.currentThread()
    val rows =
      try Native.step(handle, layout)
      catch { case error: WeirException => throw file.flatMap(_.failure).getOrElse(error) }
    Native.metrics(handle, totals)
    charge(totals(Native.BYTES_HELD))
    rows
  }

  /** Gives the final metrics. It is called once. */
  def close(): Array[Long] = synchronized {
    val closing = handle
    handle = 0
    account.foreach(account => account.freeMemory(account.getUsed))
    // A thread that feeds a pipe can outlive its task, and may be in the middle of the last batch.
    if (reader == Thread.currentThread() || !reader.isAlive) Native.close(closing)
    else closeAfter(reader, closing)
    closeFile()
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
          s"a scan needs $held bytes of off-heap memory. Raise spark.memory.offHeap.size")
      }
    }
    peak = held
  }

  private def closeFile(): Unit = {
    file.foreach(_.close())
    file = None
  }
}
