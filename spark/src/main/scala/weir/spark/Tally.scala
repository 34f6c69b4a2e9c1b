package weir.spark

import java.nio.charset.StandardCharsets.UTF_8

import scala.collection.mutable

import com.fasterxml.jackson.databind.JsonNode
import org.apache.spark.TaskContext
import org.apache.spark.sql.catalyst.expressions.UnsafeRow
import org.apache.spark.util.AccumulatorV2
import org.slf4j.LoggerFactory

/**
 * An accumulator of the key counts from one execution of one counter. It is public only for Spark's
 * generated code.
 */
final class Tally private[spark] (
    settings: Array[Byte],
    private[spark] val place: String,
    logNanos: Long)
    extends AccumulatorV2[(Int, Array[Byte]), Seq[Array[Byte]]] {
  private val partitions = mutable.BitSet()
  private val states = mutable.Buffer[Array[Byte]]()

  /**
   * Starts counting a partition of the counter's input. That may not be the task's own partition:
   * under a Cartesian product, many tasks read the same one.
   */
  def start(partition: Int): TaskCounter = new TaskCounter(this, settings, logNanos, partition)

  override def isZero: Boolean = synchronized(partitions.isEmpty)

  override def copy(): Tally = {
    val copy = new Tally(settings, place, logNanos)
    copy.merge(this)
    copy
  }

  override def reset(): Unit = synchronized {
    partitions.clear()
    states.clear()
  }

  override def add(state: (Int, Array[Byte])): Unit = synchronized {
    partitions += state._1
    states += state._2
  }

  /**
   * Ignores a partition that was already counted, and ran again after a failure or for a sample.
   */
  override def merge(other: AccumulatorV2[(Int, Array[Byte]), Seq[Array[Byte]]]): Unit =
    synchronized {
      val task = other.asInstanceOf[Tally]
      if (!task.partitions.exists(partitions)) {
        partitions ++= task.partitions
        states ++= task.value
      }
      if (states.size > Tally.MostStates) {
        val merged = Json.bytes(report(value).get("state"))
        states.clear()
        states += merged
      }
    }

  override def value: Seq[Array[Byte]] = synchronized(states.toList)

  private[spark] def report(states: Seq[Array[Byte]]): JsonNode =
    Json.parse(
      Native.call(
        "merge counts",
        settings,
        states.map(new String(_, UTF_8)).mkString("[", ",", "]").getBytes(UTF_8),
        new HadoopHost(null)))
}

private object Tally {
  private val MostStates = 32

  def log(lines: JsonNode, more: String*): Unit =
    LoggerFactory
      .getLogger("weir.skew")
      .info(((0 until lines.size).map(lines.get(_).asText) ++ more).mkString("\n"))
}

/** Counts one task's keys. It is public only for Spark's generated code. */
final class TaskCounter private[spark] (
    tally: Tally,
    settings: Array[Byte],
    logNanos: Long,
    partition: Int) {
  Availability.requireLibrary()

  private final val RowsBetweenSends = 8192

  private val rows = new RowMessages
  private var last = new UnsafeRow(0)
  private var repeats = 0L
  private var unsent = 0
  private var handle = Native.openCounter(settings)
  private var logged = System.nanoTime()
  TaskContext.get().addTaskCompletionListener[Unit](_ => finish())

  /**
   * Counts one row. The last field of `key` is its row count, which must be 1. Consecutive equal
   * keys, which are common after a sort-merge join, are sent as one row with their total.
   */
  def add(key: UnsafeRow): Unit = {
    if (repeats == 0 || key != last) {
      endRun()
      if (last.getSizeInBytes == key.getSizeInBytes) last.copyFrom(key) else last = key.copy()
    }
    repeat()
    if (rows.isFull) send()
  }

  /** Counts one more row with the key that was added last. */
  def repeat(): Unit = {
    repeats += 1
    unsent += 1
    if (unsent == RowsBetweenSends) send()
  }

  private def send(): Unit = {
    flush()
    if (System.nanoTime() - logged >= logNanos) log()
  }

  private def endRun(): Unit = if (repeats > 0) {
    last.setLong(last.numFields - 1, repeats)
    rows.add(last)
    repeats = 0
  }

  private def flush(): Unit = synchronized {
    endRun()
    Native.count(handle, rows.take())
    unsent = 0
  }

  private def log(): Array[Byte] = synchronized {
    val state = Native.counterState(handle)
    if (LoggerFactory.getLogger("weir.skew").isInfoEnabled)
      Tally.log(tally.report(Seq(state)).get("lines"))
    logged = System.nanoTime()
    state
  }

  private def finish(): Unit = synchronized {
    try {
      flush()
      tally.add((partition, log()))
    } finally {
      Native.closeCounter(handle)
      handle = 0
    }
  }
}
