package weir.spark

import scala.util.{Failure, Success, Try}

import org.apache.commons.lang3.exception.ExceptionUtils
import org.apache.spark.SparkThrowable
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.AttributeReference
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.types.LongType

/** Aggregates in the scan, planning on the driver, and the evidence that users get. */
class QuerySuite extends SparkSuite {
  private val tracked = own("tests/data/tables/tracked")

  private def aggregates(plan: SparkPlan) = collect(plan) { case own: WeirAggregateExec => own }

  /** The rows with their strings as bytes, or the error's class. */
  private def outcome(query: String) = {
    val rows = spark.sql(query)
    val exact = rows.toDF(rows.columns.indices.map(own => s"c$own"): _*)
    val columns = exact.dtypes.map { case (name, kind) =>
      if (kind == "StringType") s"binary($name)" else name
    }
    val result = exact.selectExpr(columns.toIndexedSeq: _*)
    val found = Try(rowsOf(result)) match {
      case Success(all) => all
      case Failure(error) =>
        val classes =
          ExceptionUtils.getThrowables(error).collect { case own: SparkThrowable => own }
        classes.lastOption.flatMap(SparkErrors.errorClass).fold(throw error)(Seq(_))
    }
    (found, result.queryExecution.executedPlan)
  }

  test("generated aggregates and joins give Spark's rows or its error") {
    val (first, last) =
      sys.env.getOrElse("WEIR_QUERY_SEEDS", "0..1").split("\\.\\.").map(_.toInt).splitAt(1)
    (first.head until last.head).foreach { seed =>
      val generated = new GeneratedQueries(seed)
      Seq("big" -> 300, "small" -> 12).foreach { case (name, count) =>
        val (folder, rows) = (newFolder(), spark.sql(generated.rows(count, hasBadText = true)))
        rows.write
          .format("delta")
          .option("delta.enableDeletionVectors", "true")
          .partitionBy("p")
          .save(folder)
        spark.sql(s"DELETE FROM delta.`$folder` WHERE id % 11 = 3")
        read(folder).createOrReplaceTempView(name)
      }
      val plans = (0 until 24).map { number =>
        val query = if (number % 5 < 3) generated.aggregate() else generated.join()
        val settings = Seq(
          "spark.sql.ansi.enabled" -> (number % 3 > 0).toString,
          "spark.sql.adaptive.enabled" -> (number % 4 > 0).toString,
          "spark.sql.autoBroadcastJoinThreshold" -> (if (number % 2 == 0) "-1" else "10m"),
          Settings.JoinKeysMinSize -> "0"
        )
        withSettings(settings: _*) {
          val ((expected, _), (found, plan)) = (withoutWeir(outcome(query)), outcome(query))
          assert(found == expected, s"seed $seed, $settings: $query\n$plan")
          plan
        }
      }
      assert(
        plans.count(aggregates(_).nonEmpty) > 8 && plans.count(
          weirScans(_).exists(_.joinFilters.nonEmpty)) > 1)
    }
  }

  test("EXPLAIN shows Weir's nodes under AQE, before the query runs") {
    val plan = spark
      .sql(s"EXPLAIN SELECT state, max(id) FROM delta.`$tracked` GROUP BY 1")
      .head()
      .getString(0)
    assert(Seq("isFinalPlan=false", "WeirAggregate", "WeirDeltaScan").forall(plan.contains), plan)
  }

  test("the last step of a DISTINCT stays on Spark") {
    assert(aggregates(native(read(tracked).select("state").distinct())).size == 1)
  }

  test("a small table's files are chosen without a job, and a count of whole files reads none") {
    def filtered(condition: String) = read(tracked).where(condition)
    filtered("id > 0").collect()
    val tasks = tasksOf(filtered("part = 1 AND id > 3").collect())
    assert(tasks.map(_.stageId).distinct.size == 1)
    assert(weirScans(native(filtered("id < 0"))).forall(_.metrics("numFiles").value == 0))
    Seq("part = 1", "id >= 0", "id >= 0 AND part IN (0, NULL)").foreach { condition =>
      assert(weirScans(sameRows(filtered(condition).groupBy().count())).isEmpty, condition)
    }
    native(filtered("id > 7").groupBy().count())
    native(filtered("part % 2 = 1"))
  }

  test("the report tells what ran natively, and why the rest did not") {
    val table = copyOf(tracked)
    spark.sql(s"SELECT sum(id) FROM delta.`$table`").collect()
    spark.sql(s"SELECT stddev(id) FROM delta.`$table`").collect()
    withSettings("spark.sql.files.ignoreMissingFiles" -> "true")(read(table).collect())
    spark.sql(s"DELETE FROM delta.`$table` WHERE id = 1")
    spark.sql(s"DELETE FROM delta.`$table` WHERE soundex(string(id)) = 'x'")
    val report =
      spark.sql("SELECT * FROM weir_report()").collect().filter(row => s"${row(2)}".endsWith(table))
    def has(kind: String, cause: Option[String]) = report.exists { row =>
      row(1) == kind && row(3) == cause.isEmpty && cause.forall(s"${row(4)}".contains) &&
      (kind == "aggregate" || !row.isNullAt(5))
    }
    Seq("scan", "aggregate", "DELETE").foreach(kind => assert(has(kind, None), report.toSeq))
    Seq("scan" -> "ignoreMissingFiles", "aggregate" -> "stddev", "DELETE" -> "soundex").foreach {
      case (kind, cause) => assert(has(kind, Some(cause)), report.toSeq)
    }
  }

  test("a value that Spark never casts raises no error") {
    val table = newFolder()
    Seq("1, 1d, '5'", "9, 9d, 'n/a'").foreach { row =>
      spark
        .sql(s"SELECT * FROM VALUES ($row) AS t(a, d, s)")
        .write
        .format("delta")
        .mode("append")
        .save(table)
    }
    Seq(
      "(int(s) > 0 AND a = 1) OR (int(s) > 5 AND a = 2)",
      "int(s) > 0 AND d IN (1.0, 2.0)",
      "int(s) IS NOT NULL AND s RLIKE '^[0-9]+$'").foreach { condition =>
      sameRows(read(table).where(condition).selectExpr("sum(a)"))
    }
  }

  test("verification reads every split with Spark's reader too") {
    withSettings(Settings.Verify -> "1") {
      Seq(tracked -> "id > 3", own("tests/data/tables/nested") -> "true")
        .foreach { case (table, condition) =>
          def query = read(table).where(condition).select("*", "_metadata.file_name")
          val metrics = weirScans(native(query)).head.metrics
          assert(metrics("splitsVerified").value >= metrics("numFiles").value)
        }
    }
  }

  test("verification names the column or the row count that differs") {
    val columns = Seq("a", "b").map(AttributeReference(_, LongType)())
    def difference(found: (Long, Long)*) = Verifier.difference(
      Iterator(InternalRow(1L, 2L), InternalRow(3L, 4L)),
      found.iterator.map { case (a, b) => InternalRow(a, b) },
      columns)
    assert(difference(1L -> 2L, 3L -> 4L).isEmpty)
    assert(difference(1L -> 2L, 3L -> 5L).exists(_.contains("column `b` differs in row 1")))
    assert(difference(1L -> 2L).contains("Weir has only 1 rows"))
    assert(difference(1L -> 2L, 3L -> 4L, 5L -> 6L).contains("Weir has more rows"))
  }
}
