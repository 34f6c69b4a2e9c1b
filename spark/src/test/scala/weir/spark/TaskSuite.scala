package weir.spark

import java.io.{File, IOException}
import java.nio.charset.StandardCharsets.ISO_8859_1
import java.nio.file.Files
import java.util.concurrent.LinkedBlockingQueue
import java.util.concurrent.TimeUnit.MINUTES

import scala.util.Try

import org.apache.commons.lang3.exception.ExceptionUtils.getRootCause
import org.apache.spark.{SparkContext, SparkException, TaskContext}
import org.apache.spark.sql.execution.datasources.FilePartition
import org.scalatest.concurrent.Eventually.{eventually, timeout}
import org.scalatest.time.{Seconds, Span}

object TaskSuite {
  val afterKill, fromFeeder, toFeeder = new LinkedBlockingQueue[String]()
}

/** What happens inside tasks: storage, failures, kills and memory. */
class TaskSuite extends SparkSuite {
  private def failure(query: => Any) = getRootCause(intercept[Exception](query))

  private def damaged(ending: String) = {
    val table = copyOf(own("examples/orders"))
    new File(table).listFiles().filter(_.getName.endsWith(ending)).foreach { file =>
      val bytes = Files.readAllBytes(file.toPath)
      bytes(38) = (bytes(38) ^ 1).toByte
      Files.write(file.toPath, bytes)
    }
    table
  }

  test("any Hadoop file system is read through callbacks, and vectors only inside tasks") {
    val table = s"watched://${oracle("partitions")}"
    native(read(table))
    WatchedFileSystem.vectorsInTasks.clear()
    read(table).collect()
    assert(
      WatchedFileSystem.vectorsInTasks.contains(true) && !WatchedFileSystem.vectorsInTasks.contains(
        false))
  }

  test("a file system's own exception reaches the user") {
    WatchedFileSystem.failing = true
    val cause =
      try failure(read(s"watched://${own("examples/orders")}").collect())
      finally WatchedFileSystem.failing = false
    assert(cause.isInstanceOf[IOException] && cause.getMessage == "the disk is on fire")
  }

  test("a damaged file fails the task") {
    val cause = failure(read(damaged(".parquet")).collect())
    assert(cause.isInstanceOf[WeirException] && cause.getMessage.contains(".parquet"), cause)
    assert(failure(read(damaged(".bin")).collect()).getMessage.contains("CHECKSUM"))
  }

  test("ancient dates in a file that names no calendar follow the setting") {
    val table = newFolder()
    Files.copy(
      new File(shared("corpus/parquet/before_1582_date_v2_4_5.snappy.parquet")).toPath,
      new File(table, "a.parquet").toPath)
    val file = new File(table, "a.parquet").toPath
    file.toFile.setWritable(true)
    Files.write(
      file,
      new String(Files.readAllBytes(file), ISO_8859_1)
        .replace("spark.version", "spark.unknown")
        .getBytes(ISO_8859_1))
    spark.sql(s"CONVERT TO DELTA parquet.`$table` NO STATISTICS")
    val setting = "spark.sql.parquet.datetimeRebaseModeInRead"
    Seq("CORRECTED", "LEGACY").foreach(mode => withSettings(setting -> mode)(native(read(table))))
    withSettings(setting -> "EXCEPTION")(
      assert(failure(read(table).collect()).getMessage.contains("READ_ANCIENT_DATETIME")))
  }

  test("thousands of scans, with limits, failures and kills, leave native memory flat") {
    def batches(table: String) =
      weirScans(read(table).queryExecution.executedPlan).head.executeColumnar()
    val (whole, broken) = (batches(oracle("pages")), batches(damaged(".parquet")))
    def round(scans: Int) = {
      // Each task opens its scan many times, and leaves the closing to the end of the task.
      Seq(whole, broken).foreach { rdd =>
        val partition = rdd.partitions.head.asInstanceOf[FilePartition]
        val failures = spark.sparkContext.parallelize(1 to scans, scans / 50).map { number =>
          Try(rdd.compute(partition, TaskContext.get()).take(number % 13).size).isFailure
        }
        assert((failures.filter(identity).count() > 0) == (rdd eq broken))
      }
      intercept[SparkException](whole.foreachPartition { rows =>
        rows.next()
        SparkContext.getOrCreate().cancelAllJobs()
        while (!TaskContext.get().isInterrupted()) Thread.sleep(5)
        TaskSuite.afterKill.put(
          Try(rows.hasNext).failed.map(_.getClass.getSimpleName).getOrElse("went on"))
      })
      assert(TaskSuite.afterKill.poll(1, MINUTES) == "TaskKilledException")
    }
    val before = Native.allocatedBytes()
    Seq(200, 1000).foreach(round)
    // Less than 8 bytes for each scan. The killed task may not have closed its own yet.
    eventually(timeout(Span(30, Seconds)))(assert(Native.allocatedBytes() - before < 16 * 1024))
  }

  test("a thread that outlives its task keeps its last batch, and then fails") {
    val batches = weirScans(read(oracle("pages")).select("text").queryExecution.executedPlan).head
      .executeColumnar()
    batches.foreachPartition { rows =>
      val feeder = new Thread(() => {
        val text = rows.next().column(0).getUTF8String(0)
        TaskSuite.fromFeeder.put(text.toString)
        TaskSuite.toFeeder.take()
        TaskSuite.fromFeeder.put(s"$text ${Try(rows.hasNext).isFailure}")
      })
      feeder.start()
      while (TaskSuite.fromFeeder.isEmpty && feeder.isAlive) Thread.sleep(5)
    }
    val (first, held) = (TaskSuite.fromFeeder.take(), Native.allocatedBytes())
    TaskSuite.toFeeder.put("go on")
    assert(TaskSuite.fromFeeder.poll(1, MINUTES) == s"$first true")
    eventually(timeout(Span(30, Seconds)))(assert(Native.allocatedBytes() < held))
  }
}
