package weir.spark

import org.apache.spark.sql.execution.{FilterExec, SparkPlan}
import org.apache.spark.sql.execution.exchange.ReusedExchangeExec
import org.apache.spark.sql.functions.{
  broadcast,
  col,
  input_file_block_length,
  input_file_block_start,
  rand
}

/** The scan among Spark's other operators and rules. */
class PlanSuite extends SparkSuite {
  private val tracked = own("tests/data/tables/tracked")

  private def version(number: Int) =
    spark.read.format("delta").option("versionAsOf", number.toLong).load(tracked)

  private def reuses(plan: SparkPlan) = collect(plan) { case reused: ReusedExchangeExec =>
    reused
  }.nonEmpty

  test("predicates on every type run natively") {
    val table = newFolder()
    spark.read
      .parquet(own("tests/data/tables/values.parquet"))
      .drop("r")
      .write
      .format("delta")
      .save(table)
    val conditions = """y > 0 OR h <=> 5 OR i IN (3, NULL); l IN (0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, -4); i < l; NOT b
      f = 0 OR f > 1e30F; d >= double('NaN') OR d = -0.0D; m BETWEEN -0.05 AND 0.1; w > 0.0000000001; m > i
      s LIKE 'a%' OR s LIKE '%X' OR contains(s, '_%\\'); s > 'é' OR s = ''; x = X'3130'; s NOT IN ('10', 'it\'s')
      t < '1582-10-15'; z = '1969-12-31 23:59:59.5' OR z > '9999-07-31'; n <= '1800-01-01'; a IS NULL OR p IS NULL"""
    // Spark's own skipping loses NaN and -0.0.
    withSettings("spark.sql.parquet.filterPushdown" -> "false") {
      conditions.split("[;\n]").foreach { condition =>
        val plan = native(read(table).where(condition).select("id"))
        assert(collect(plan) { case filter: FilterExec => filter }.isEmpty, plan)
      }
    }
  }

  test("an exchange is reused only for the same version and the same filters") {
    withSettings("spark.sql.autoBroadcastJoinThreshold" -> "-1") {
      withAndWithoutAqe {
        assert(reuses(native(version(2).join(version(2), "id"))))
        assert(!reuses(native(version(1).join(version(2), "id"))))
        assert(
          !reuses(native(version(2).where("part = 0").join(version(2).where("part = 1"), "state"))))
        assert(
          !reuses(native(version(2).where("id < 9").join(version(2).where("id < 20"), "state"))))
      }
    }
  }

  test("partitions are pruned dynamically") {
    withAndWithoutAqe {
      val parts = spark.range(4).selectExpr("int(id) AS part", "id * 2 AS twice").where("twice = 2")
      val scan = weirScans(native(read(tracked).join(broadcast(parts), "part"))).head
      assert(scan.partitionFilters.mkString.contains("dynamicpruning"))
      assert(scan.metrics("numFiles").value == read(tracked).inputFiles.length / 2)
    }
  }

  test("subqueries, aggregates, limits, caching and scans of no column") {
    read(tracked).createOrReplaceTempView("tracked")
    withAndWithoutAqe(
      native(spark.sql("SELECT * FROM tracked WHERE id > (SELECT avg(id) FROM tracked)")))
    native(spark.sql("SELECT state, max(id), count(*) FROM tracked GROUP BY state"))
    native(spark.sql("SELECT count(*) FROM tracked WHERE id > 7"))
    native(spark.sql("SELECT * FROM tracked ORDER BY id LIMIT 3"))
    native(read(tracked).withColumn("r", rand(1)).where("id > 3"))
    val cached = read(tracked).cache()
    try assert(nativeTasks(assert(rowsOf(cached).size == 32)).nonEmpty)
    finally cached.unpersist()
  }

  test("splits are Spark's own") {
    withSettings("spark.sql.files.maxPartitionBytes" -> "9000") {
      val plan = native(
        read(oracle("pages")).select(
          col("id"),
          col("_metadata.row_index"),
          input_file_block_start(),
          input_file_block_length()))
      assert(weirScans(plan).head.executeColumnar().getNumPartitions > 3)
    }
  }

  test("a shallow clone, and column mapping together with vectors") {
    val clone = newFolder()
    spark.sql(s"CREATE TABLE delta.`$clone` SHALLOW CLONE delta.`${oracle("mapped")}`")
    spark.sql(s"DELETE FROM delta.`$clone` WHERE s.w = 5")
    assert(weirScans(native(read(clone).where("s.w > 1"))).forall(_.masks))
  }

  test("SQL and task metrics") {
    val query = read(own("examples/orders"))
    val tasks = nativeTasks(query.collect())
    val metrics = weirScans(query.queryExecution.executedPlan).head.metrics
    assert(Seq("numOutputRows", "numFiles", "dvRows").map(metrics(_).value) == Seq(9, 2, 6))
    assert(metrics("dvSize").value > 0 && metrics("peakMemory").value > 0)
    assert(tasks.map(_.taskMetrics.inputMetrics.recordsRead).sum == 9)
    assert(tasks.map(_.taskMetrics.inputMetrics.bytesRead).sum == metrics("filesSize").value)
  }

  test("settings that change how Spark reads leave the scan to it") {
    Seq(
      "spark.sql.files.ignoreCorruptFiles" -> "true",
      "spark.sql.files.ignoreMissingFiles" -> "true",
      "spark.sql.parquet.enableVectorizedReader" -> "false",
      "spark.sql.parquet.int96TimestampConversion" -> "true",
      "spark.sql.parquet.enableNestedColumnVectorizedReader" -> "false",
      "spark.sql.legacy.parquet.nanosAsLong" -> "true",
      "spark.sql.caseSensitive" -> "true"
    ).foreach(setting =>
      withSettings(setting)(fallsBack(setting._1.split('.').last)(read(tracked))))
    withSettings(Settings.ScanEnabled -> "false")(
      assert(weirScans(sameRows(read(tracked))).isEmpty))
  }

  test("the settings keep the names that released jobs use") {
    import Settings._
    val promised = "enabled scan.enabled scan.filters.enabled dml.enabled task.memory " +
      "skew.allJoins skew.joinInputs skew.top skew.showValues skew.logInterval " +
      "scan.joinKeys.enabled scan.joinKeys.minSize scan.aggregates.enabled comet.enabled verify"
    val found = Seq(Enabled, ScanEnabled, ScanFilters, DmlEnabled, TaskMemory) ++
      Seq(SkewAllJoins, SkewJoinInputs, SkewTop, SkewShowValues, SkewLogInterval) ++
      Seq(JoinKeys, JoinKeysMinSize, Aggregates, Comet, Verify)
    assert(found == promised.split(' ').toSeq.map("spark.weir." + _))
  }

  test("the log and plain Parquet stay on Spark") {
    val tasks = nativeTasks {
      spark.sql(s"DESCRIBE DETAIL delta.`${copyOf(oracle("dv_disabled"))}`").collect()
      spark.read.parquet(own("tests/data/tables/values.parquet")).collect()
    }
    assert(tasks.isEmpty)
  }

  test("Delta's change feed reads through Weir, differences of vectors included") {
    Seq("tracked_dv", "big_dv").foreach { table =>
      val feed =
        spark.read.format("delta").option("readChangeFeed", "true").option("startingVersion", 1L)
      assert(nativeTasks(sameRows(feed.load(oracle(table)))).nonEmpty)
    }
  }

  test("a missing method turns the rule off, and the plan stays as it was") {
    var calls = 0
    val rule = new WeirRule[SparkPlan](
      _ => true,
      _ => { calls += 1; throw new NoSuchMethodError("a vendor removed it") })
    val plan = withoutWeir(read(tracked).queryExecution.sparkPlan)
    assert((rule(plan) eq plan) && (rule(plan) eq plan) && calls == 1)
  }
}
