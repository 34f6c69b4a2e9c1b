package weir.spark

import org.apache.hadoop.conf.Configuration
import org.apache.spark.TaskContext
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.Literal
import org.apache.spark.sql.execution.datasources.PartitionedFile
import org.apache.spark.sql.execution.vectorized.{ColumnVectorUtils, ConstantColumnVector}
import org.apache.spark.sql.types.{ByteType, DataType}
import org.apache.spark.sql.vectorized.{ColumnVector, ColumnarBatch}
import org.apache.spark.sql.weir.SparkInternals

/** One task's batches. A batch is valid until the next `hasNext`, and never spans two splits. */
private[spark] class Batches(
    splits: Iterator[PartitionedFile],
    task: ScanTask,
    hadoop: Configuration,
    context: TaskContext)
    extends Iterator[ColumnarBatch] {

  private val natives = task.sources.collect { case Source.Native(dataType) =>
    new NativeVector(dataType)
  }
  private val layout = new Array[Long](natives.map(_.slots()).sum)
  private val host = new HadoopHost(hadoop)
  private val scan = new NativeTask(host, context)(Native.openScan(task.plan, host))
  private var batch: Option[ColumnarBatch] = None
  private var ready = false
  private var closed = false
  private var scanNanos = 0L
  private var vectorNanos = 0L
  context.addTaskCompletionListener[Unit](_ => synchronized(close()))

  override def hasNext: Boolean = synchronized {
    val started = System.nanoTime()
    while (!ready && (batch.nonEmpty || splits.hasNext)) {
      SparkInternals.failIfKilled(context)
      if (closed) throw new WeirException("the scan's task ended before its rows did")
      batch.fold(start(splits.next()))(step)
    }
    scanNanos += System.nanoTime() - started
    if (!ready) close()
    ready
  }

  override def next(): ColumnarBatch = synchronized {
    if (!hasNext) throw new NoSuchElementException("the scan has no more batches")
    ready = false
    batch.get
  }

  private def start(split: PartitionedFile): Unit = {
    val started = System.nanoTime()
    val vector = task.vectorRoot.flatMap(DeletionVector.load(split, _, hadoop))
    vectorNanos += System.nanoTime() - started
    vector.foreach(vector => task.metrics.addVector(vector.payload.length))
    SparkInternals.setInputFile(split)
    scan.start(split, vector)
    batch = Some(new ColumnarBatch(vectors(split)))
  }

  private def step(current: ColumnarBatch): Unit = SparkErrors.raising(scan.step(layout)) match {
    case Native.BUSY =>
    case Native.END => batch = None
    case rows =>
      natives.foldLeft(0)((slot, vector) => vector.load(layout, slot, rows))
      current.setNumRows(rows)
      task.metrics.addRows(rows)
      SparkInternals.addInput(context, 0, rows.toLong)
      ready = true
  }

  private def vectors(split: PartitionedFile): Array[ColumnVector] = {
    def constant(dataType: DataType, row: InternalRow, ordinal: Int): ColumnVector = {
      val vector = new ConstantColumnVector(0, dataType)
      ColumnVectorUtils.populate(vector, row, ordinal)
      vector
    }
    val native = natives.iterator
    task.sources.map {
      case _: Source.Native => native.next()
      case Source.Partition(ordinal, dataType) => constant(dataType, split.partitionValues, ordinal)
      case Source.Live => constant(ByteType, InternalRow(0.toByte), 0)
      case Source.Metadata(name, dataType) =>
        val stored = split.otherConstantMetadataColumnValues.get(name)
        val value = task.metadataExtractors.get(name).map(_(split)).orElse(stored).orNull
        constant(dataType, InternalRow(Literal(value).value), 0)
    }.toArray
  }

  private def close(): Unit = if (!closed) {
    closed = true
    ready = false
    SparkInternals.unsetInputFile()
    val totals = scan.close()
    task.metrics.addTotals(totals, scan.peakBytes, scanNanos, vectorNanos)
  }
}
