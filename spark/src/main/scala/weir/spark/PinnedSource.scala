package weir.spark

import java.util.zip.CRC32

import scala.util.control.NonFatal

import org.apache.commons.lang3.exception.ExceptionUtils
import org.apache.spark.SparkThrowable
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.expressions.{UnsafeProjection, UnsafeRow}
import org.apache.spark.sql.execution.QueryExecution
import org.apache.spark.storage.StorageLevel

/** A source's rows as messages, and their size in bytes. */
private[spark] case class PinnedSource(messages: RDD[Array[Byte]], bytes: Long)

/**
 * Computes a command's source once, and keeps it on the executors. Spark runs a stage again when
 * its output is lost, and a source may then return other rows.
 */
private[spark] object PinnedSource {
  val Name = "Weir's pinned source"

  /** The same number of attempts as Delta's MERGE makes when it loses its source. */
  private val MaxAttempts = 4

  /** A source that Spark estimates as larger goes to disk, so that it evicts no cached data. */
  private val MaxBytesInMemory = 32 << 20

  /** The error classes for a lost checkpoint block, in Spark 4 and in Spark 3.5. */
  private val BlockIsLost = Set("CHECKPOINT_RDD_BLOCK_ID_NOT_FOUND", "_LEGACY_ERROR_TEMP_3007")

  /**
   * Runs `work`, and runs it again if Spark loses pinned rows, in which case nothing was committed.
   * The argument of `work` says whether this is a restart.
   */
  def withRestarts[T](command: String, attempt: Int = 1)(work: Boolean => T): T =
    try work(attempt > 1)
    catch {
      case NonFatal(error) if attempt < MaxAttempts && isLoss(error) =>
        Availability.warnOnce(s"$command starts again, because Spark lost part of its work")
        withRestarts(command, attempt + 1)(work)
    }

  /** Pins the rows of `query` while `work` runs. A restart keeps two copies, as Delta's does. */
  def of[T](query: QueryExecution, isRestart: Boolean)(work: PinnedSource => T): T = {
    val level =
      if (isRestart) StorageLevel.DISK_ONLY_2
      else if (query.optimizedPlan.stats.sizeInBytes > MaxBytesInMemory) StorageLevel.DISK_ONLY
      else StorageLevel.MEMORY_AND_DISK
    using(messagesOf(query), level)(work)
  }

  /** Returns the query's rows as the messages that native code reads. */
  private def messagesOf(query: QueryExecution): RDD[Array[Byte]] = {
    val schema = query.analyzed.schema
    query.toRdd.mapPartitions { rows =>
      lazy val unsafe = UnsafeProjection.create(schema)
      RowMessages.of(rows.map {
        case row: UnsafeRow => row
        case row => unsafe(row)
      })
    }
  }

  /**
   * Pins `messages` while `work` runs. If they are lost, reading them fails with an error for which
   * `isLoss` is true.
   */
  def using[T](messages: RDD[Array[Byte]], level: StorageLevel)(work: PinnedSource => T): T = {
    val pinned = messages.setName(Name).persist(level).localCheckpoint()
    try {
      val (checksums, sizes) = pinned.mapPartitions(own => Iterator(summary(own))).collect().unzip
      work(PinnedSource(verified(pinned, checksums), sizes.sum))
    } finally pinned.unpersist(blocking = false)
  }

  /** Whether `error` means that pinned rows were lost, or that two attempts' outputs were mixed. */
  def isLoss(error: Throwable): Boolean = ExceptionUtils.getThrowables(error).exists {
    case _: MixedAttempts => true
    case spark: SparkThrowable =>
      SparkErrors.errorClass(spark).exists(BlockIsLost)
    case _ => false
  }

  /** Returns the CRC-32 and the total size of the messages. */
  private def summary(messages: Iterator[Array[Byte]]): (Long, Long) = {
    val sum = new CRC32
    val bytes = messages.map { message => sum.update(message); message.length.toLong }.sum
    (sum.getValue, bytes)
  }

  /**
   * Checks each partition against its checksum as it is read. Two attempts at the pinning task,
   * such as a speculative one, can leave different blocks.
   */
  private def verified(pinned: RDD[Array[Byte]], checksums: Array[Long]): RDD[Array[Byte]] =
    pinned.mapPartitionsWithIndex { (partition, messages) =>
      val sum = new CRC32
      messages.map { message => sum.update(message); message } ++ {
        if (sum.getValue != checksums(partition)) throw new MixedAttempts("the source")
        Iterator.empty
      }
    }
}
