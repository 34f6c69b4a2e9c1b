package weir.spark

import scala.collection.mutable

import com.fasterxml.jackson.databind.JsonNode
import org.apache.spark.{HashPartitioner, TaskContext}
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.types.{BinaryType, DataType, IntegerType}
import org.apache.spark.sql.vectorized.ColumnarBatch
import org.apache.spark.sql.weir.SparkInternals
import org.apache.spark.storage.StorageLevel

/**
 * Runs any job on Spark, once. The planner's `job/schedule.rs` says which tasks each stage has, and
 * which partitions of earlier stages' shuffles each of them reads.
 */
private[spark] class JobRunner(job: Job) {
  private val context = job.spark.sparkContext
  private val conf = job.spark.sessionState.conf
  private val hadoop = HadoopSettings.broadcast(context, job.hadoop)

  /** Read once, since a stage and its readers must agree even if the session's settings change. */
  private val slots =
    Map("atOnce" -> context.defaultParallelism, "most" -> conf.numShufflePartitions)

  /** The messages of each stage that sends any, by stage number, in its readers' partitions. */
  private val sent = mutable.Map.empty[Int, RDD[Array[Byte]]]
  private val cached = mutable.Buffer.empty[RDD[_]]
  private val singleAttempts = mutable.Buffer.empty[SingleAttemptShuffle]

  /**
   * Runs a job that writes, and returns what its transaction needs. The source must be pinned with
   * [[PinnedSource]].
   */
  def complete(source: Option[RDD[Array[Byte]]]): JsonNode =
    try {
      val first = source.map(rows => reportsOf(assign(None), Some(rows)))
      val reports = first.getOrElse(Nil) ++ reportsOf(assign(first), None)
      singleAttempts.foreach(_.check())
      job.call("finish", reports)
    } finally cached.foreach(_.unpersist(blocking = false))

  /** Returns the rows of a job that only reads. No task runs until the RDD is computed. */
  def result(types: Seq[DataType]): RDD[ColumnarBatch] = {
    val stages = assign(None)
    stages.init.foreach(send(_, None))
    batches(stages.last, None, types)
  }

  private class Stage(val json: JsonNode, val description: Broadcast[Array[Byte]]) {
    val number: Int = json.get("number").asInt
    val partitions: Int = json.get("partitions").asInt
    val reportPartition: Int = partitions + 1
  }

  /** Returns the stages that can start. Each source report is a pair of stage number and report. */
  private def assign(sourceReports: Option[Seq[JsonNode]]): Seq[Stage] = {
    val assigned =
      job.call("assign", Map("slots" -> slots, "source" -> sourceReports.map(_.map(_.get(1)))))
    val description = context.broadcast(Json.bytes(assigned.get("description")))
    Json.elements(assigned.get("stages")).map(new Stage(_, description))
  }

  private def reportsOf(stages: Seq[Stage], source: Option[RDD[Array[Byte]]]): Seq[JsonNode] = {
    val (direct, shuffled) = stages.map(own => (own, send(own, source))).partition(_._2.nonEmpty)
    val reads = shuffled.map { case (stage, _) => (stage.number, stage.reportPartition) }
    val fetched = if (reads.isEmpty) Nil else Seq(TaskInputs(context, sent, Seq((None, reads))))
    if (stages.isEmpty) Nil
    else
      SparkErrors
        .unwrappingViolations(context.union(direct.flatMap(_._2) ++ fetched).collect())
        .toSeq
        .map(Json.parse)
  }

  /** Sets up the stage's shuffle. For a stage that needs none, returns its reports instead. */
  private def send(stage: Stage, source: Option[RDD[Array[Byte]]]): Option[RDD[Array[Byte]]] = {
    val messages = batches(stage, source, Seq(IntegerType, BinaryType)).flatMap { batch =>
      Array
        .tabulate(batch.numRows)(row =>
          (batch.column(0).getInt(row), batch.column(1).getBinary(row)))
        .iterator
    }
    val count = stage.reportPartition + 1
    if (!stage.json.get("sends").asBoolean || messages.getNumPartitions == 0) Some(messages.values)
    else if (source.nonEmpty && stage.partitions == 0 && context.isLocal)
      Some(broadcastFromCache(stage, messages))
    else {
      sent(stage.number) = if (stage.json.get("needsOneAttempt").asBoolean) {
        singleAttempts += new SingleAttemptShuffle(
          s"the stage ${stage.json.get("name")}",
          messages,
          count)
        singleAttempts.last.output
      } else messages.partitionBy(new HashPartitioner(count)).values
      None
    }
  }

  /**
   * Sends the messages of a stage that only broadcasts through Spark's cache, and returns its
   * reports. A shuffle would spend a fifth of a small MERGE on compressing them, which pays only
   * where they cross a network.
   */
  private def broadcastFromCache(
      stage: Stage,
      messages: RDD[(Int, Array[Byte])]): RDD[Array[Byte]] = {
    cached += messages.setName(JobRunner.BroadcastName).persist(StorageLevel.MEMORY_AND_DISK)
    val report = stage.reportPartition
    sent(stage.number) = messages.filter(_._1 != report).values.coalesce(1)
    messages.filter(_._1 == report).values
  }

  private def batches(
      stage: Stage,
      source: Option[RDD[Array[Byte]]],
      types: Seq[DataType]): RDD[ColumnarBatch] = {
    val tasks = Json.elements(stage.json.get("tasks")).map { task =>
      val reads =
        Json.elements(task.get("reads")).map(read => (read.get(0).asInt, read.get(1).asInt))
      (Some(Json.bytes(task.get("files"))), reads.filter(read => sent.contains(read._1)))
    }
    // Spark serializes the closure, so it must not refer to this object.
    val (description, settings, table) = (stage.description, hadoop, job.table)
    val (memory, hasFiles) = (Settings.taskMemory(conf), source.isEmpty)
    val inputs = source.getOrElse(TaskInputs(context, sent, tasks))
    val assignment = Map[String, Any](
      "stage" -> stage.number,
      "tasks" -> inputs.getNumPartitions,
      "partitions" -> stage.partitions)
    inputs.mapPartitionsWithIndex { (task, input) =>
      val own = Map[String, Any](
        "task" -> task,
        "files" -> (if (hasFiles) Json.parse(input.next()) else Nil),
        "memory" -> SparkInternals.offHeapShare.fold(memory)(_.min(memory)),
        "spill" -> SparkInternals.localFolder()
      )
      val (host, spark) = (new HadoopHost(settings.value.configuration, input), TaskContext.get())
      val native = new NativeTask(host, spark)(
        Native.openJob(description.value, Json.bytes(assignment ++ own), host))
      spark.addTaskFailureListener((_, _) => native.synchronized(host.removeCreated()))
      new NativeBatches(native, types, spark, table)
    }
  }
}

private[spark] object JobRunner {
  val BroadcastName = "Weir's broadcast source"
}
