package weir.spark

import java.io.File
import java.nio.file.Files

import scala.collection.mutable

import org.apache.commons.io.FileUtils
import org.apache.spark.scheduler.{SparkListener, SparkListenerTaskEnd}
import org.apache.spark.sql.{DataFrame, Row, SparkSession}
import org.apache.spark.sql.execution.{
  CommandExecutionMode,
  CommandResultExec,
  FileSourceScanExec,
  SparkPlan
}
import org.apache.spark.sql.execution.adaptive.AdaptiveSparkPlanHelper
import org.apache.spark.sql.weir.TestInternals
import org.scalatest.funsuite.AnyFunSuite

object SparkSuite {
  val project = new File("..").getCanonicalFile

  lazy val scratch = {
    val folder = Files.createTempDirectory("weir-test").toFile
    sys.addShutdownHook(FileUtils.deleteQuietly(folder))
    folder
  }

  /** Only the build for Spark 4.1 has Comet on its class path. */
  val hasComet = getClass.getResource("/comet-git-info.properties") != null

  /** Comet is loaded, but switched off. */
  private val comet = Map(
    "spark.plugins" -> "org.apache.spark.CometPlugin",
    "spark.shuffle.manager" -> "org.apache.spark.sql.comet.execution.shuffle.CometShuffleManager",
    "spark.comet.enabled" -> "false"
  )

  /** One session serves every suite. */
  lazy val spark = SparkSession
    .builder()
    .config(comet.filter(_ => hasComet))
    .master("local[2]")
    .config(
      "spark.sql.extensions",
      "io.delta.sql.DeltaSparkSessionExtension,weir.spark.WeirExtension")
    .config("spark.sql.catalog.spark_catalog", "org.apache.spark.sql.delta.catalog.DeltaCatalog")
    .config("spark.sql.warehouse.dir", new File(scratch, "warehouse").toString)
    .config("spark.sql.shuffle.partitions", "2")
    .config("spark.sql.datetime.java8API.enabled", "true")
    .config("spark.sql.codegen.cache.maxEntries", "2000")
    .config("spark.databricks.delta.snapshotPartitions", "1")
    .config("spark.memory.offHeap.enabled", "true")
    .config("spark.memory.offHeap.size", "512m")
    .config("spark.unsafe.exceptionOnMemoryLeak", "true")
    .config("spark.hadoop.fs.watched.impl", classOf[WatchedFileSystem].getName)
    .config("spark.delta.logStore.watched.impl", "io.delta.storage.LocalLogStore")
    .config("spark.ui.enabled", "false")
    .getOrCreate()
}

/** Runs queries with Weir on and off, in real Spark. */
abstract class SparkSuite extends AnyFunSuite with AdaptiveSparkPlanHelper {
  def spark = SparkSuite.spark

  def shared(path: String) = {
    val folder =
      sys.env.get("WEIR_TEST_DATA").fold(new File(SparkSuite.project, "../shared"))(new File(_))
    val absent = s"no corpus and oracle in $folder; set WEIR_TEST_DATA"
    if (!new File(folder, "oracle").isDirectory)
      if (sys.env.contains("CI")) fail(absent) else cancel(s"SKIPPED: $absent")
    new File(folder, path).getCanonicalPath
  }

  def oracle(table: String) = shared(s"oracle/tables/$table")

  def own(path: String) = new File(SparkSuite.project, path).toString

  def newFolder() = Files.createTempDirectory(SparkSuite.scratch.toPath, "a b%c").toString

  def copyOf(table: String) = {
    val copy = new File(newFolder())
    FileUtils.copyDirectory(new File(table), copy)
    Files.walk(copy.toPath).forEach(_.toFile.setWritable(true))
    copy.toString
  }

  def read(table: String) = spark.read.format("delta").load(table)

  def withSettings[T](settings: (String, String)*)(work: => T) = {
    val before = settings.map { case (key, _) => key -> spark.conf.getAll.get(key) }
    settings.foreach { case (key, value) => spark.conf.set(key, value) }
    try work
    finally
      before.foreach { case (key, value) =>
        value.fold(spark.conf.unset(key))(spark.conf.set(key, _))
      }
  }

  def withAndWithoutAqe(check: => Any) =
    Seq("true", "false").foreach(on => withSettings("spark.sql.adaptive.enabled" -> on)(check))

  def withoutWeir[T](work: => T) = withSettings(Settings.Enabled -> "false")(work)

  /** The node that would run a statement. */
  def planned(statement: String) = {
    val state = spark.sessionState
    state.executePlan(state.sqlParser.parsePlan(statement), CommandExecutionMode.SKIP).executedPlan
  }

  /** Runs a statement, and gives the node that ran it. */
  def commandPlan(statement: String) = {
    var plan: SparkPlan = null
    val scans = nativeTasks {
      plan = spark
        .sql(statement)
        .queryExecution
        .executedPlan
        .asInstanceOf[CommandResultExec]
        .commandPhysicalPlan
    }
    // Delta's command reads the table with a query, and Weir's does not.
    assert(
      !plan.nodeName.matches("Weir(Update|Delete)") || scans.isEmpty,
      "Delta's command ran too")
    plan
  }

  def history(table: String) =
    spark
      .sql(s"DESCRIBE HISTORY delta.`$table`")
      .orderBy("version")
      .collect()
      .toSeq
      .map(_.getAs[String]("operation"))

  def weirScans(plan: SparkPlan) = collectWithSubqueries(plan) { case scan: WeirDeltaScanExec =>
    scan
  }

  def sparkScans(plan: SparkPlan) =
    collectWithSubqueries(plan) { case scan: FileSourceScanExec if Fallback.isDelta(scan) => scan }

  /** Sorted, and as text, so that NaN equals NaN and -0.0 differs from 0.0. */
  def rowsOf(query: DataFrame) = {
    def text(value: Any): String = value match {
      case row: Row => row.toSeq.map(text).mkString("(", ", ", ")")
      case bytes: Array[Byte] => bytes.mkString("bytes ", " ", "")
      case map: scala.collection.Map[_, _] =>
        map.toSeq.map { case (k, v) => s"${text(k)}: ${text(v)}" }.sorted.mkString("{", ", ", "}")
      case items: Iterable[_] => items.map(text).mkString("[", ", ", "]")
      case string: String => s"'$string'"
      case other => String.valueOf(other)
    }
    query.collect().map(text).sorted.toSeq
  }

  /** Gives the plan that ran with Weir on. */
  def sameRows(query: => DataFrame) = {
    val (expected, stockOutput) = withoutWeir {
      val stock = query
      (rowsOf(stock), stock.queryExecution.executedPlan.schema)
    }
    val withWeir = query
    val found = rowsOf(withWeir)
    val plan = withWeir.queryExecution.executedPlan
    assert(found.size == expected.size, plan)
    found
      .zip(expected)
      .find { case (a, b) => a != b }
      .foreach(pair => fail(s"Weir, then Spark: $pair\n$plan"))
    assert(plan.schema == stockOutput)
    plan
  }

  def native(query: => DataFrame) = {
    val plan = sameRows(query)
    assert(
      sparkScans(plan).map(_.getTagValue(Fallback.Reason)).isEmpty && weirScans(plan).nonEmpty,
      plan)
    plan
  }

  def fallsBack(reason: String)(query: => DataFrame) = {
    val plan = sameRows(query)
    val reasons = sparkScans(plan).flatMap(_.getTagValue(Fallback.Reason))
    assert(reasons.exists(_.contains(reason)) && weirScans(plan).isEmpty, s"$reasons\n$plan")
  }

  /** The tasks that ran a native scan during `work`. */
  def nativeTasks(work: => Any) =
    tasksOf(work).filter(_.taskInfo.accumulables.exists(_.name.contains(ScanMetrics.PeakMemory)))

  def tasksOf(work: => Any) = {
    val tasks = mutable.Buffer[SparkListenerTaskEnd]()
    val listener = new SparkListener {
      override def onTaskEnd(end: SparkListenerTaskEnd) = tasks += end
    }
    TestInternals.drainListeners(spark.sparkContext)
    spark.sparkContext.addSparkListener(listener)
    try {
      work
      TestInternals.drainListeners(spark.sparkContext)
    } finally spark.sparkContext.removeSparkListener(listener)
    tasks.toList
  }
}
