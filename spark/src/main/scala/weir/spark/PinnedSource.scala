package weir.spark

import java.util.zip.CRC32

import scala.util.control.NonFatal

import org.apache.commons.lang3.exception.ExceptionUtils
import org.apache.spark.SparkThrowable
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.expressions.{UnsafeProjection, UnsafeRow}
import org.apache.spark.sql.execution.QueryExecution
import org.apache.spark.storage.StorageLevel

/** A source's rows as messages, and their size. */
private[spark] case class PinnedSource(messages: RDD[Array[Byte]], bytes: Long)

/**
 * Computes a command's source once, and keeps it on the executors' disks. Spark runs a stage again
 * when its output is lost, and a source may then return other rows.
 */
private[spark] object PinnedSource {
  val Name = "Weir's pinned source"

  /** As many as Delta's MERGE makes when it loses its source. */
  private val MaxAttempts = 4

  /** The error's classes in Spark 4 and in Spark 3.5. */
  private val BlockIsLost = Set("CHECKPOINT_RDD_BLOCK_ID_NOT_FOUND", "_LEGACY_ERROR_TEMP_3007")

  /**
   * Nothing is committed when pinned rows are lost, so `work` starts again from its source. It is
   * told whether it does.
   */
  def withRestarts[T](command: String, attempt: Int = 1)(work: Boolean => T): T =
    try work(attempt > 1)
    catch {
      case NonFatal(error) if attempt < MaxAttempts && isLoss(error) =>
        Availability.warnOnce(s"$command starts again, because Spark lost part of its work")
        withRestarts(command, attempt + 1)(work)
    }

  def messagesOf(query: QueryExecution): RDD[Array[Byte]] = {
    val schema = query.analyzed.schema
    query.toRdd.mapPartitions { rows =>
      lazy val unsafe = UnsafeProjection.create(schema)
      RowMessages.of(rows.map {
        case row: UnsafeRow => row
        case row => unsafe(row)
      })
    }
  }

  /** Lends `work` the pinned messages. If they are lost, a read fails with an error that `isLoss`. */
  def using[T](messages: RDD[Array[Byte]], isReplicated: Boolean)(work: PinnedSource => T): T = {
    val level = if (isReplicated) StorageLevel.DISK_ONLY_2 else StorageLevel.DISK_ONLY
    val pinned = messages.setName(Name).persist(level).localCheckpoint()
    try {
      val (checksums, sizes) = pinned.mapPartitions(own => Iterator(summary(own))).collect().unzip
      work(PinnedSource(verified(pinned, checksums), sizes.sum))
    } finally pinned.unpersist(blocking = false)
  }

  def isLoss(error: Throwable): Boolean = ExceptionUtils.getThrowables(error).exists {
    case _: MixedAttempts => true
    case spark: SparkThrowable =>
      SparkErrors.errorClass(spark).exists(BlockIsLost)
    case _ => false
  }

  /** A checksum, and the number of bytes. */
  private def summary(messages: Iterator[Array[Byte]]): (Long, Long) = {
    val sum = new CRC32
    val bytes = messages.map { message => sum.update(message); message.length.toLong }.sum
    (sum.getValue, bytes)
  }

  /** Two attempts at the pinning task, such as a speculative one, can each leave a block. */
  private def verified(pinned: RDD[Array[Byte]], checksums: Array[Long]): RDD[Array[Byte]] =
    pinned.mapPartitionsWithIndex { (partition, messages) =>
      val sum = new CRC32
      messages.map { message => sum.update(message); message } ++ {
        if (sum.getValue != checksums(partition)) throw new MixedAttempts("the source")
        Iterator.empty
      }
    }
}
