package org.apache.spark.sql.weir

import org.apache.spark.{MapOutputTrackerMaster, SparkContext, SparkEnv}
import org.apache.spark.storage.{RDDBlockId, StorageLevel}

object TestInternals {
  def drainListeners(spark: SparkContext) = spark.listenerBus.waitUntilEmpty()

  /** Forgets every shuffle's output so far, as the loss of an executor does. */
  def loseShuffles(): Unit = {
    val tracker = SparkEnv.get.mapOutputTracker.asInstanceOf[MapOutputTrackerMaster]
    tracker.shuffleStatuses.keys.foreach(tracker.unregisterAllMapAndMergeOutput)
  }

  def loseBlock(rdd: Int, partition: Int): Unit =
    SparkEnv.get.blockManager.removeBlock(RDDBlockId(rdd, partition))

  def replaceBlock(rdd: Int, partition: Int, content: Array[Byte]): Unit = {
    loseBlock(rdd, partition)
    SparkEnv.get.blockManager.putSingle(RDDBlockId(rdd, partition), content, StorageLevel.DISK_ONLY)
  }
}
