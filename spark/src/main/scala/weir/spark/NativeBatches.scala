package weir.spark

import org.apache.spark.TaskContext
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.types.DataType
import org.apache.spark.sql.vectorized.{ColumnVector, ColumnarBatch}
import org.apache.spark.sql.weir.SparkInternals

/**
 * Steps a native task for its batches. A batch is valid until the next `hasNext`.
 *
 * @param table the location of the table that the task writes, if any
 */
private[spark] class NativeBatches(
    task: NativeTask,
    types: Seq[DataType],
    context: TaskContext,
    table: String = "")
    extends Iterator[ColumnarBatch] {

  private val vectors = types.map(new NativeVector(_))
  private val batch = new ColumnarBatch(vectors.toArray[ColumnVector])

  /** A query that wants no column may still be sent one. */
  private val layout = new Array[Long](vectors.map(_.slots()).sum.max(NativeVector.SLOTS))
  private var ready = false
  private var ended = false

  override def hasNext: Boolean = task.synchronized {
    while (!ended && (!ready || task.isClosed)) {
      SparkInternals.failIfKilled(context)
      SparkErrors.raising(task.step(layout), table) match {
        case Native.BUSY =>
        case Native.END =>
          ended = true
          task.close()
        case rows =>
          vectors.foldLeft(0)((slot, vector) => vector.load(layout, slot, rows))
          batch.setNumRows(rows)
          ready = true
      }
    }
    ready
  }

  override def next(): ColumnarBatch = task.synchronized {
    if (!hasNext) throw new NoSuchElementException("the task has no more batches")
    ready = false
    batch
  }
}

private[spark] object NativeBatches {

  /** Flattens a scan's output, which may be batches or rows. Each row is valid until the next. */
  def rows(items: Iterator[Any]): Iterator[InternalRow] = items.flatMap {
    case batch: ColumnarBatch => Iterator.tabulate(batch.numRows)(batch.getRow)
    case row => Iterator(row.asInstanceOf[InternalRow])
  }
}
