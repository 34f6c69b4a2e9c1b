package weir.spark

import java.util.zip.CRC32

import org.apache.commons.lang3.exception.ExceptionUtils
import org.apache.spark.SparkThrowable
import org.apache.spark.rdd.RDD
import org.apache.spark.storage.StorageLevel

/**
 * Computes a batch's events once, and keeps them on the executors' disks. Spark runs a stage again
 * when its output is lost, and a source may then return other rows.
 */
private[spark] object PinnedEvents {

  /** The error's classes in Spark 4 and in Spark 3.5. */
  private val BlockIsLost = Set("CHECKPOINT_RDD_BLOCK_ID_NOT_FOUND", "_LEGACY_ERROR_TEMP_3007")

  /** Lends `work` the pinned messages. If they are lost, a read fails with an error that `isLoss`. */
  def using[T](messages: RDD[Array[Byte]], isReplicated: Boolean)(
      work: RDD[Array[Byte]] => T): T = {
    val level = if (isReplicated) StorageLevel.DISK_ONLY_2 else StorageLevel.DISK_ONLY
    val pinned = messages.setName("AutoCDC events").persist(level).localCheckpoint()
    try work(verified(pinned, pinned.mapPartitions(own => Iterator(checksum(own))).collect()))
    finally pinned.unpersist(blocking = false)
  }

  def isLoss(error: Throwable): Boolean = ExceptionUtils.getThrowables(error).exists {
    case _: MixedAttempts => true
    case spark: SparkThrowable =>
      SparkErrors.errorClass(spark).exists(BlockIsLost)
    case _ => false
  }

  private def checksum(messages: Iterator[Array[Byte]]): Long = {
    val sum = new CRC32
    messages.foreach(sum.update(_))
    sum.getValue
  }

  /** Two attempts at the pinning task, such as a speculative one, can each leave a block. */
  private def verified(pinned: RDD[Array[Byte]], checksums: Array[Long]): RDD[Array[Byte]] =
    pinned.mapPartitionsWithIndex { (partition, messages) =>
      val sum = new CRC32
      messages.map { message => sum.update(message); message } ++ {
        if (sum.getValue != checksums(partition)) throw new MixedAttempts("the events")
        Iterator.empty
      }
    }
}
