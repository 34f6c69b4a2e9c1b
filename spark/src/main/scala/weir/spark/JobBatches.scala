package weir.spark

import org.apache.spark.TaskContext
import org.apache.spark.sql.types.DataType
import org.apache.spark.sql.vectorized.{ColumnVector, ColumnarBatch}
import org.apache.spark.sql.weir.SparkInternals

/** Runs one task of a job. A batch is valid until the next `hasNext`. */
private[spark] class JobBatches(
    job: Array[Byte],
    table: String,
    assignment: Map[String, Any],
    types: Seq[DataType],
    memory: Long,
    host: HadoopHost,
    context: TaskContext)
    extends Iterator[ColumnarBatch] {

  private val vectors = types.map(new NativeVector(_))
  private val batch = new ColumnarBatch(vectors.toArray[ColumnVector])

  /** A query that wants no column is still sent one. */
  private val layout = new Array[Long](vectors.map(_.slots()).sum.max(NativeVector.SLOTS))
  private val resources = Map[String, Any](
    "memory" -> SparkInternals.offHeapShare.fold(memory)(_.min(memory)),
    "spill" -> SparkInternals.localFolder())
  private val task = new NativeTask(host, context)(
    Native.openJob(job, Json.bytes(assignment ++ resources), host))
  private var ready = false
  private var ended = false
  context.addTaskFailureListener((_, _) => synchronized(host.removeCreated()))
  context.addTaskCompletionListener[Unit](_ => synchronized(task.close()))

  override def hasNext: Boolean = synchronized {
    while (!ready && !ended) {
      SparkInternals.failIfKilled(context)
      SparkErrors.raising(task.step(layout), table) match {
        case Native.BUSY =>
        case Native.END => ended = true
        case rows =>
          vectors.foldLeft(0)((slot, vector) => vector.load(layout, slot, rows))
          batch.setNumRows(rows)
          ready = true
      }
    }
    ready
  }

  override def next(): ColumnarBatch = synchronized {
    if (!hasNext) throw new NoSuchElementException("the task has no more batches")
    ready = false
    batch
  }
}
