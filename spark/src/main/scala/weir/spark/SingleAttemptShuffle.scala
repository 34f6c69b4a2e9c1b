package weir.spark

import org.apache.spark.{HashPartitioner, TaskContext}
import org.apache.spark.rdd.RDD

/** Says that a job read the outputs of two attempts at one task, which may disagree. */
private[spark] class MixedAttempts(what: String)
    extends RuntimeException(s"Spark computed $what twice, and the results may disagree")

/**
 * A shuffle whose readers must all see the same attempt at each task. Every attempt sends its id to
 * every partition, and the tasks that read those ids return them to the driver.
 */
private[spark] class SingleAttemptShuffle(
    what: String,
    messages: RDD[(Int, Array[Byte])],
    partitions: Int) {

  /** Pairs of a task's index and an attempt's id. */
  private val seen = messages.context.collectionAccumulator[(Int, Long)]

  /**
   * The shuffled messages. Read them in a job's last stage, where accumulators count only the task
   * attempts whose results were used.
   */
  val output: RDD[Array[Byte]] = {
    // Spark serializes the closures, so they must not refer to this object.
    val (readers, attempts) = (partitions, seen)
    messages
      .mapPartitionsWithIndex[(Int, Either[(Int, Long), Array[Byte]])] { (task, own) =>
        val attempt = (task, TaskContext.get().taskAttemptId())
        own.map { case (reader, message) => (reader, Right(message)) } ++
          Iterator.tabulate(readers)(reader => (reader, Left(attempt)))
      }
      .partitionBy(new HashPartitioner(readers))
      .flatMap {
        case (_, Right(message)) => Some(message)
        case (_, Left(attempt)) =>
          attempts.add(attempt)
          None
      }
  }

  /**
   * Throws [[MixedAttempts]] if readers saw two attempts at one task. Call it after the job ends.
   */
  def check(): Unit = {
    val attempts = seen.value.toArray(Array.empty[(Int, Long)]).distinct
    if (attempts.map(_._1).distinct.length < attempts.length) throw new MixedAttempts(what)
  }
}
