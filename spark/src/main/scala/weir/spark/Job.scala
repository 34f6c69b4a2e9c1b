package weir.spark

import java.time.Instant
import java.time.temporal.ChronoUnit

import com.fasterxml.jackson.databind.JsonNode
import org.apache.hadoop.conf.Configuration
import org.apache.spark.{HashPartitioner, NarrowDependency, Partition, TaskContext}
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.delta.DeltaLog
import org.apache.spark.sql.types.{BinaryType, DataType, IntegerType}
import org.apache.spark.sql.vectorized.ColumnarBatch
import org.apache.spark.util.SerializableConfiguration

/** A command as `jobs` in the JNI bridge takes it: the driver's calls, and the stages of its tasks. */
private[spark] class Job private (
    spark: SparkSession,
    root: String,
    hadoop: Configuration,
    members: Map[String, Any]) {
  private lazy val description = Json.bytes(members)
  private lazy val shared = (
    spark.sparkContext.broadcast(description),
    spark.sparkContext.broadcast(new SerializableConfiguration(hadoop)))

  def including(more: (String, Any)*): Job = new Job(spark, root, hadoop, members ++ more)

  def call(
      name: String,
      argument: Any = null,
      metadataAt: Long => Array[Byte] = _ => null): JsonNode = {
    Availability.requireLibrary()
    val host = new HadoopHost(hadoop, metadata = metadataAt)
    try Json.parse(host.serving(Native.call(name, description, Json.bytes(argument), host)))
    finally host.close()
  }

  /** The messages of a stage that has a task for each partition of `input`, each with its partition. */
  def messages(
      stage: String,
      input: RDD[Array[Byte]],
      partitions: Int,
      details: Map[String, Any] = Map.empty): RDD[(Int, Array[Byte])] =
    batches(stage, input, Seq(IntegerType, BinaryType), partitions, details).flatMap { batch =>
      Array
        .tabulate(batch.numRows)(row =>
          (batch.column(0).getInt(row), batch.column(1).getBinary(row)))
        .iterator
    }

  def batches(
      stage: String,
      input: RDD[Array[Byte]],
      types: Seq[DataType],
      partitions: Int,
      details: Map[String, Any]): RDD[ColumnarBatch] = {
    val ((job, hadoop), table) = (shared, root)
    val memory = Settings.taskMemory(spark.sessionState.conf)
    val assignment = Map[String, Any](
      "stage" -> stage,
      "shares" -> input.getNumPartitions,
      "partitions" -> partitions,
      "details" -> details)
    input.mapPartitionsWithIndex { (share, messages) =>
      val host = new HadoopHost(hadoop.value.value, messages)
      new JobBatches(
        job.value,
        table,
        assignment + ("share" -> share),
        types,
        memory,
        host,
        TaskContext.get())
    }
  }

  /** How many tasks share so many files. Each plans the whole job, so their number has a limit. */
  def sharesOf(files: Int): Int = {
    val forSize = math.min(files / Job.FilesPerTask, spark.sessionState.conf.numShufflePartitions)
    math.max(1, math.min(files, math.max(spark.sparkContext.defaultParallelism, forSize)))
  }

  /** The input of tasks that take no messages. */
  def nothing(shares: Int): RDD[Array[Byte]] =
    spark.sparkContext.parallelize(Seq.empty[Array[Byte]], shares)
}

private[spark] object Job {
  private val FilesPerTask = 4

  def apply(spark: SparkSession, log: DeltaLog, members: (String, Any)*): Job = {
    val hadoop = log.newDeltaHadoopConf()
    val common = Map[String, Any](
      "root" -> HadoopHost.location(log.dataPath),
      "timeZone" -> spark.sessionState.conf.sessionLocalTimeZone,
      "now" -> ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now()),
      "settings" -> WriteSettings.of(spark.sessionState.conf, hadoop)
    )
    new Job(spark, log.dataPath.toString, hadoop, members.toMap + ("common" -> common))
  }

  /** Moves each message to the partition that it names. */
  def shuffle(messages: RDD[(Int, Array[Byte])], partitions: Int): RDD[Array[Byte]] =
    messages.partitionBy(new HashPartitioner(partitions)).values

  /** An RDD each of whose partitions has some of `parent`'s, which several may share. */
  def regroup(parent: RDD[Array[Byte]], groups: Seq[Seq[Int]]): RDD[Array[Byte]] =
    new Regrouped(parent, groups.map(_.toVector).toVector)

  def reports(messages: RDD[Array[Byte]]): Seq[JsonNode] =
    SparkErrors.unwrappingViolations(messages.collect()).toSeq.map(Json.parse)

  private case class Group(index: Int, parents: Vector[Partition]) extends Partition

  private class Groups(parent: RDD[Array[Byte]], groups: Vector[Vector[Int]])
      extends NarrowDependency(parent) {
    override def getParents(partition: Int): Seq[Int] = groups(partition)
  }

  private class Regrouped(parent: RDD[Array[Byte]], groups: Vector[Vector[Int]])
      extends RDD[Array[Byte]](parent.context, Seq(new Groups(parent, groups))) {
    override protected def getPartitions: Array[Partition] =
      Array.tabulate[Partition](groups.size)(index =>
        Group(index, groups(index).map(parent.partitions(_))))

    override def compute(group: Partition, context: TaskContext): Iterator[Array[Byte]] =
      group.asInstanceOf[Group].parents.iterator.flatMap(parent.iterator(_, context))
  }
}
