package weir.spark

import java.util.Arrays

import org.apache.spark.sql.catalyst.expressions.UnsafeRow
import org.apache.spark.unsafe.Platform

/** Gathers rows into the messages that `rows.rs` in the JNI bridge reads. */
private[spark] class RowMessages {
  private var buffer = Array.emptyByteArray
  private var used = 0

  def isEmpty: Boolean = used == 0

  def isFull: Boolean = used >= RowMessages.Bytes

  def add(row: UnsafeRow): Unit = {
    val end = used + Integer.BYTES + row.getSizeInBytes
    if (end > buffer.length) buffer = Arrays.copyOf(buffer, end.max(2 * buffer.length))
    Platform.putInt(buffer, Platform.BYTE_ARRAY_OFFSET.toLong + used, row.getSizeInBytes)
    row.writeToMemory(buffer, Platform.BYTE_ARRAY_OFFSET.toLong + used + Integer.BYTES)
    used = end
  }

  /** Returns the rows added so far as one message, and starts a new one. */
  def take(): Array[Byte] = {
    val message = Arrays.copyOf(buffer, used)
    used = 0
    message
  }
}

private[spark] object RowMessages {
  private val Bytes = 256 << 10

  /** Packs rows lazily into messages of about 256 KiB. */
  def of(rows: Iterator[UnsafeRow]): Iterator[Array[Byte]] = {
    val messages = new RowMessages
    Iterator.continually(rows).takeWhile(_.hasNext).map { _ =>
      while (!messages.isFull && rows.hasNext) messages.add(rows.next())
      messages.take()
    }
  }
}
