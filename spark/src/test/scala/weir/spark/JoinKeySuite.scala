package weir.spark

import org.apache.spark.sql.execution.{FilterExec, SparkPlan}

/** The keys of a join's one side, as a filter in the scan of the other. */
class JoinKeySuite extends SparkSuite {

  /** 1,000 facts in 4 files of ascending `shop`, of 100 shops in 10 regions. */
  private lazy val tables = Seq(
    "facts" -> "SELECT id, int(id div 10) AS shop, 's' || id div 10 AS code, id % 7 AS n FROM range(0, 1000, 1, 4)",
    "shops" -> "SELECT int(id) AS shop, 's' || id AS code, id % 10 AS region FROM range(0, 100, 1, 1)",
    "regions" -> "SELECT id AS region, 'r' || id AS name FROM range(0, 10, 1, 1)"
  ).map { case (name, rows) =>
    val folder = newFolder()
    spark.sql(rows).write.format("delta").save(folder)
    read(folder).createOrReplaceTempView(name)
  }

  private def shuffled[T](work: => T) =
    withSettings("spark.sql.autoBroadcastJoinThreshold" -> "-1", Settings.JoinKeysMinSize -> "0")(
      work)

  private def factScans(plan: SparkPlan) =
    weirScans(plan).filter(_.replaced.scan.relation.schema.fieldNames.contains("n"))

  /** The rows that each scan of the facts gave. */
  private def scanned(query: String) = {
    assert(tables.nonEmpty)
    factScans(native(spark.sql(query))).map(_.metrics("numOutputRows").value).sorted
  }

  test("a broadcast of any DataFrame filters the scan, and skips row groups") {
    withAndWithoutAqe {
      assert(
        scanned("SELECT * FROM facts JOIN VALUES (3), (4), (NULL) AS v(shop) USING (shop)") == Seq(
          20))
      assert(scanned("SELECT id FROM facts JOIN VALUES (3L) AS v(wide) ON shop = wide") == Seq(10))
      assert(scanned(
        "SELECT id FROM facts SEMI JOIN VALUES ('s7', 1L) AS v(code, n) USING (code, n)") == Seq(2))
      val plan = native(spark.sql("SELECT id FROM facts JOIN VALUES (3) AS v(shop) USING (shop)"))
      assert(factScans(plan).head.metrics("rowGroupsSkipped").value == 3)
    }
  }

  test("keys pass from a filtered table through another, before any shuffle") {
    val query =
      "SELECT id FROM facts JOIN shops USING (shop) JOIN regions USING (region) WHERE name = 'r2'"
    withAndWithoutAqe(shuffled(assert(scanned(query) == Seq(100))))
  }

  test("the groups that pass a HAVING filter the scan") {
    val query =
      "SELECT id FROM facts WHERE shop IN (SELECT shop FROM facts GROUP BY shop HAVING max(id) < 20)"
    withAndWithoutAqe(shuffled(assert(scanned(query).head == 20)))
  }

  test("a side whose unmatched rows count is not filtered") {
    val few = "(SELECT shop FROM shops WHERE region = 2) few"
    val queries = Seq("LEFT", "FULL", "ANTI").map(kind =>
      s"SELECT id FROM facts $kind JOIN $few USING (shop)") ++ Seq(
      s"SELECT id FROM facts WHERE shop NOT IN (SELECT shop FROM $few)",
      s"SELECT id FROM (SELECT id, shop, rank() OVER (ORDER BY id) AS place FROM facts) JOIN $few USING (shop) WHERE place % 3 = 0",
      s"SELECT id FROM (SELECT id, shop FROM facts ORDER BY id LIMIT 25) JOIN $few USING (shop)"
    )
    queries.foreach { query =>
      assert(scanned(query) == Seq(1000), query)
      assert(shuffled(scanned(query)) == Seq(1000), query)
    }
  }

  test("exchanges over scans with different keys are not taken for one") {
    def half(region: Int) = s"SELECT id FROM facts JOIN shops USING (shop) WHERE region = $region"
    withAndWithoutAqe(
      shuffled(assert(scanned(s"${half(1)} UNION ALL ${half(2)}") == Seq(100, 100))))
  }

  test("Spark's own Bloom filter is tested in the scan") {
    withSettings(
      Settings.JoinKeys -> "false",
      "spark.sql.optimizer.runtime.bloomFilter.applicationSideScanSizeThreshold" -> "0"
    ) {
      for (key <- Seq("shop", "code"); (region, rows) <- Seq(2 -> 100, 11 -> 0)) {
        val query = s"SELECT id FROM facts JOIN shops USING ($key) WHERE region + 0 = $region"
        withSettings("spark.sql.adaptive.enabled" -> "false")(shuffled {
          assert(scanned(query) == Seq(rows))
          val filters = collect(spark.sql(query).queryExecution.executedPlan) {
            case own: FilterExec => own
          }
          assert(!filters.exists(_.condition.toString.contains("might_contain")))
        })
      }
    }
  }
}
