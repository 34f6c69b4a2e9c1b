package weir.spark

import org.apache.spark.{NarrowDependency, Partition, SparkContext, TaskContext}
import org.apache.spark.rdd.RDD

/**
 * An RDD in which each partition has an optional first message of its own, followed by the messages
 * of chosen partitions of other RDDs. Spark sends a task only its own partition.
 */
private[spark] class TaskInputs private (
    context: SparkContext,
    parents: Map[Int, RDD[Array[Byte]]],
    @transient private val tasks: Vector[TaskInputs.Wanted])
    extends RDD[Array[Byte]](
      context,
      parents.toSeq.map { case (key, parent) =>
        new TaskInputs.Reads(parent, tasks.map(_._2.filter(_._1 == key).map(_._2).toVector))
      }) {

  override protected def getPartitions: Array[Partition] =
    Array.tabulate[Partition](tasks.size) { index =>
      val (first, reads) = tasks(index)
      val own = reads.map { case (key, partition) => (key, parents(key).partitions(partition)) }
      TaskInputs.Input(index, first, own.toVector)
    }

  override def compute(partition: Partition, task: TaskContext): Iterator[Array[Byte]] = {
    val input = partition.asInstanceOf[TaskInputs.Input]
    input.first.iterator ++ input.reads.iterator.flatMap { case (key, own) =>
      parents(key).iterator(own, task)
    }
  }
}

private[spark] object TaskInputs {

  /** A task's first message, and what it reads: pairs of a parent's key and a partition of it. */
  type Wanted = (Option[Array[Byte]], Seq[(Int, Int)])

  def apply(
      context: SparkContext,
      parents: Int => RDD[Array[Byte]],
      tasks: Seq[Wanted]): RDD[Array[Byte]] = {
    val keys = tasks.flatMap(_._2.map(_._1)).distinct
    new TaskInputs(context, keys.map(key => key -> parents(key)).toMap, tasks.toVector)
  }

  private case class Input(index: Int, first: Option[Array[Byte]], reads: Vector[(Int, Partition)])
      extends Partition

  private class Reads(parent: RDD[Array[Byte]], partitions: Vector[Vector[Int]])
      extends NarrowDependency(parent) {
    override def getParents(partition: Int): Seq[Int] = partitions(partition)
  }
}
