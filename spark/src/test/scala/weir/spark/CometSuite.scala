package weir.spark

import org.apache.commons.lang3.exception.ExceptionUtils.getStackTrace
import org.apache.spark.sql.DataFrame
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.aggregate.BaseAggregateExec
import org.apache.spark.sql.execution.joins.BaseJoinExec
import org.apache.spark.sql.functions.{broadcast, input_file_name}

/** Comet's operators over Weir's scans. */
class CometSuite extends SparkSuite {
  private val tracked = own("tests/data/tables/tracked")

  private def withComet[T](work: => T) = {
    assume(SparkSuite.hasComet)
    withSettings("spark.comet.enabled" -> "true")(work)
  }

  private def feeds(plan: SparkPlan) = collectWithSubqueries(plan) { case feed: CometFeedExec =>
    feed
  }

  /** Stock Spark's rows, with no aggregate or join left on Spark's operators. */
  private def fed(query: => DataFrame) = {
    val expected = withoutWeir(rowsOf(query))
    val (found, plan) = withComet {
      val own = query
      (rowsOf(own), own.queryExecution.executedPlan)
    }
    assert(found == expected, plan)
    val left = collect(plan) {
      case own @ (_: BaseAggregateExec | _: BaseJoinExec | _: WeirAggregateExec) => own
    }
    assert(left.isEmpty && feeds(plan).nonEmpty, plan)
    plan
  }

  test("aggregates, joins and unions run in Comet") {
    read(tracked).createOrReplaceTempView("tracked")
    withAndWithoutAqe {
      val plan = fed(spark.sql("SELECT part, state, count(*), sum(id) FROM tracked GROUP BY 1, 2"))
      assert(weirScans(plan).head.metrics("numOutputRows").value == 32)
      fed(spark.sql("SELECT a.id, b.state FROM tracked a JOIN tracked b ON a.id = b.id + 1"))
      withSettings(
        "spark.sql.autoBroadcastJoinThreshold" -> "-1",
        Settings.JoinKeysMinSize -> "0") {
        fed(
          spark.sql("SELECT a.id, b.part FROM tracked a JOIN tracked b USING (id) WHERE a.id < 9"))
      }
      fed(spark.sql(
        "SELECT max(id) FROM (SELECT id FROM tracked UNION ALL SELECT id FROM tracked WHERE id > 4)"))
    }
  }

  test("columns of every kind cross, through Comet's native code and through its JVM side") {
    val table = newFolder()
    spark.read
      .parquet(own("tests/data/tables/values.parquet"))
      .drop("r")
      .write
      .format("delta")
      .save(table)
    Seq(table, own("tests/data/tables/nested")).foreach { folder =>
      fed(read(folder).selectExpr("*", "1 AS one"))
      fed(read(folder).union(read(folder)))
    }
  }

  test("partitions are pruned dynamically") {
    withAndWithoutAqe {
      val parts = read(tracked).where("id = 6").select("part")
      val scans = weirScans(fed(read(tracked).join(broadcast(parts), "part")))
      val pruned = scans.filter(_.partitionFilters.mkString.contains("dynamicpruning"))
      assert(pruned.map(_.metrics("numFiles").value) == Seq(read(tracked).inputFiles.length / 2))
    }
  }

  test("a scan that Comet does not take, or whose files a query names, is not fed to it") {
    withComet {
      val plans = Seq(
        native(read(tracked).select("id")),
        native(read(tracked).select(input_file_name()).distinct()))
      plans.foreach(plan => assert(feeds(plan).isEmpty, plan))
    }
  }

  test("text that is not UTF-8 fails, where Comet would merge different keys") {
    val table = newFolder()
    spark
      .sql("SELECT string(col) AS s FROM explode(array(X'FE', X'FF'))")
      .write
      .format("delta")
      .save(table)
    withComet {
      val error = intercept[Exception](read(table).distinct().collect())
      assert(getStackTrace(error).contains(Settings.Comet))
      withSettings(Settings.Comet -> "false")(assert(read(table).distinct().count() == 2))
    }
  }

  test("a file system's failure reaches the user through Comet") {
    val rows = read(s"watched://${own("examples/orders")}").groupBy("city").count()
    withComet {
      WatchedFileSystem.failing = true
      try
        assert(getStackTrace(intercept[Exception](rows.collect())).contains("the disk is on fire"))
      finally WatchedFileSystem.failing = false
    }
  }
}
