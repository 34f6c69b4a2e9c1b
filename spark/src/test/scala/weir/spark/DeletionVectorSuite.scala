package weir.spark

import java.nio.file.Files

import org.apache.spark.sql.execution.{FilterExec, SparkPlan}
import org.apache.spark.sql.functions.{col, input_file_name}

/** The part that runs on every version of Spark. It needs no shared data. */
class DeletionVectorSuite extends SparkSuite {
  private def tracked = read(own("tests/data/tables/tracked"))

  private def filters(plan: SparkPlan) = collect(plan) { case filter: FilterExec => filter }

  test("the flag, its filter and the unread metadata leave the plan") {
    val plan = native(tracked.where("id > 3 AND state = 'new'").select("id"))
    assert(filters(plan).isEmpty && weirScans(plan).map(_.output.map(_.name)) == Seq(Seq("id")))
    assert(
      !plan.toString.contains("__delta_internal") && plan.toString.contains("WeirDeltaScan"),
      plan)
    assert(ScanRewrite(plan) == plan)
  }

  test("a predicate that Weir lacks stays above the masked scan, and never sees a deleted row") {
    val plan =
      withSettings("spark.sql.ansi.enabled" -> "true")(native(tracked.where("10 div (id % 5) > 2")))
    assert(filters(plan).size == 1 && weirScans(plan).forall(_.masks))
  }

  test("with native filters off, the scan only marks") {
    val plan = withSettings(Settings.ScanFilters -> "false")(native(tracked.where("id > 3")))
    assert(filters(plan).nonEmpty && !weirScans(plan).exists(_.masks))
  }

  test("row indexes, row ids and file names are true") {
    native(tracked.select(col("*"), col("_metadata"), input_file_name()))
    native(tracked.where("part = 1").select("_metadata.row_index", "_metadata.file_path"))
    native(tracked.where("_metadata.row_index > 4").select("id", "_metadata.row_id"))
  }

  test("useMetadataRowIndex=false gives real row indexes, and keeps files without a vector") {
    withSettings("spark.databricks.delta.deletionVectors.useMetadataRowIndex" -> "false") {
      native(tracked.where("id > 3"))
      DmlSuite.compare(this, own("tests/data/tables/tracked"), "DELETE FROM t WHERE id % 7 = 1")
    }
  }

  test("UPDATE runs over native scans") {
    DmlSuite.compare(
      this,
      own("tests/data/tables/tracked"),
      "UPDATE t SET state = 'again' WHERE id % 4 = 1")
  }

  test("nested columns, and structs whose wanted fields the file lacks") {
    val nested = read(own("tests/data/tables/nested"))
    native(nested.where("s.n > 10 OR s IS NULL"))
    native(nested.selectExpr("id", "s.inner.added", "s.inner IS NULL"))
    native(nested.selectExpr("id", "items.added"))
  }

  test("a stream stays on Spark") {
    val stream = spark.readStream
      .format("delta")
      .load(own("tests/data/tables/chars"))
      .writeStream
      .format("noop")
    val tasks = nativeTasks {
      val query = stream
        .option(
          "checkpointLocation",
          Files.createTempDirectory(SparkSuite.scratch.toPath, "stream").toString)
        .start()
      query.processAllAvailable()
      assert(query.recentProgress.map(_.numInputRows).sum == 4)
      query.stop()
    }
    assert(tasks.isEmpty)
  }
}
