package weir.spark

import org.apache.spark.TaskContext
import org.apache.spark.sql.DataFrame
import org.apache.spark.sql.execution.exchange.Exchange
import org.apache.spark.sql.functions.{col, expr}

class SkewSuite extends SparkSuite {

  /** The key 7 is in 600 of 1000 rows. */
  private def orders = spark.range(0, 1000, 1, 3).selectExpr("id", "if(id % 5 < 3, 7, id) AS cust")

  private def buyers = spark.range(0, 500, 1, 2).selectExpr("id AS buyer")

  private def reports = {
    val all = Json.parse(Skew.reports())
    (0 until all.size).map(all.get).map(report => report.get("place").asText -> report).toMap
  }

  private def first(place: String) =
    (reports(place).get("rows").asInt, reports(place).get("keys").get(0).toString)

  private def shuffles(query: DataFrame) = collect(query.queryExecution.executedPlan) {
    case exchange: Exchange => exchange
  }.size

  test("joins give the same rows with no more shuffles, and the hot key tops the report") {
    for {
      (kind, rows, key) <- Seq(
        ("inner", 800, "[7,7]"),
        ("full", 1299, "[7,7]"),
        ("left_semi", 800, "[7]"),
        ("left_anti", 200, "[503]"))
      method <- Seq("broadcast", "merge")
    } withClue(s"$kind $method: ") {
      val plain = orders.join(buyers.hint(method), expr("buyer = cust"), kind)
      val counted = plain.inlineColumnsCount()
      assert(rowsOf(plain) == rowsOf(counted) && shuffles(plain) == shuffles(counted))
      val count = if (kind == "left_anti") 1 else 600
      assert(first("join output") == ((rows, s"""{"key":$key,"lower":$count,"upper":$count}""")))
    }
  }

  test("with every join's inputs counted, AQE still splits the hot partition") {
    withSettings(
      Settings.SkewAllJoins -> "true",
      Settings.SkewJoinInputs -> "true",
      "spark.sql.autoBroadcastJoinThreshold" -> "-1",
      "spark.sql.shuffle.partitions" -> "9",
      "spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes" -> "100",
      "spark.sql.adaptive.skewJoin.skewedPartitionFactor" -> "2",
      "spark.sql.adaptive.advisoryPartitionSizeInBytes" -> "100"
    ) {
      val joined = orders.join(buyers, expr("buyer <=> cust"))
      assert(
        joined.collect().length == 800 && joined.queryExecution.executedPlan.toString
          .contains("skew=true"))
      assert(first("left input") == ((1000, """{"key":[7],"lower":600,"upper":600}""")))
      assert(first("right input")._1 == 500 && first("join output")._1 == 800)
      assert(orders.crossJoin(buyers.limit(1)).collect().length == 1000)
    }
  }

  test("the hint finds columns that the query drops, and sizes partitions as Spark does") {
    val keys =
      "f, concat('é', id % 9), cast(id % 4 * -1e17 AS decimal(30,2)), named_struct('a', array(int(id % 3), NULL), 'b', id % 2 = 0), date'2020-01-01'"
    spark
      .range(0, 3000, 1, 2)
      .selectExpr("id", "element_at(array(0D, -0D, double('NaN'), NULL), int(id % 4) + 1) AS f")
      .createOrReplaceTempView("mixed")
    Seq("true", "false").foreach { generated =>
      withSettings(
        "spark.sql.shuffle.partitions" -> "5",
        "spark.sql.codegen.wholeStage" -> generated) {
        val sizes = spark
          .sql(s"SELECT count(*) FROM mixed GROUP BY pmod(hash($keys), 5)")
          .collect()
          .map(_.getLong(0))
          .sorted
        assert(
          spark
            .sql(s"SELECT /*+ INLINE_COLUMNS_COUNT($keys) */ id FROM mixed ORDER BY id")
            .collect()
            .length == 3000)
        assert(reports("rows").get("partitions").toString == s"""{"count":5,"largest":${sizes(
            4)},"median":${sizes(2)}}""")
      }
    }
    spark.table("mixed").inlineColumnsCount(col("f")).select("id").where("id < 5").collect()
    assert(first("rows") == ((3000, """{"key":[0.0],"lower":1500,"upper":1500}""")))
    assert(
      intercept[WeirException](spark.table("mixed").inlineColumnsCount()).getMessage
        .contains("needs columns"))
  }

  test("runs of equal keys are counted in full, and a NULL ends a run of zeros or of -1") {
    val key = "element_at(array(0, NULL, -1, NULL, 0), int(id div 9000) + 1)"
    spark.range(0, 40000, 1, 1).selectExpr(s"$key AS k").inlineColumnsCount("k").collect()
    val counts = reports("rows").get("keys")
    assert(
      (0 until counts.size).map(counts.get).map(own => s"${own.get("key")} ${own.get("lower")}") ==
        Seq("[null] 18000", "[0] 13000", "[-1] 9000"))
  }

  test("the hint counts below any grouping, sort or outer reference") {
    val hinted = "SELECT /*+ INLINE_COLUMNS_COUNT(cust) */"
    orders.createOrReplaceTempView("skewed")
    Seq(
      s"$hinted cust, count(*) FROM skewed GROUP BY cust HAVING sum(id) > 999",
      s"$hinted cust, count(*) FROM skewed GROUP BY rollup(cust)",
      s"$hinted DISTINCT cust FROM skewed",
      s"SELECT * FROM range(3) o WHERE EXISTS ($hinted 1 FROM skewed WHERE cust = o.id + 6)"
    ).foreach { query =>
      assert(rowsOf(spark.sql(query)) == withoutWeir(rowsOf(spark.sql(query))), query)
      assert(first("rows") == ((1000, """{"key":[7],"lower":600,"upper":600}""")), query)
      buyers.inlineColumnsCount("buyer").collect()
    }
    assert(shuffles(orders.orderBy("cust").inlineColumnsCount("cust").limit(3)) == 0)
  }

  test("a computed key is not computed again for the NULLs that an outer join adds") {
    withSettings(Settings.SkewAllJoins -> "true", "spark.sql.ansi.enabled" -> "true") {
      val texts = buyers.selectExpr("nullif(string(buyer), '3') AS text").where("text IS NOT NULL")
      val joined = orders.join(texts, expr("cust = bigint(coalesce(text, ''))"), "left")
      assert(joined.collect().length == 1000)
      assert(first("join output") == ((1000, """{"key":[7,"7"],"lower":600,"upper":600}""")))
    }
  }

  test("a partition that runs twice counts once, and values can be hidden") {
    withSettings(Settings.SkewShowValues -> "false") {
      val rows = orders.inlineColumnsCount("cust").queryExecution.toRdd
      assert(rows.count() + rows.filter(_ => TaskContext.getPartitionId() > 0).count() == 1667)
      assert(first("rows") == ((1000, """{"key":["<hidden>"],"lower":600,"upper":600}""")))
      val product = orders.inlineColumnsCount("cust").crossJoin(buyers.hint("shuffle_replicate_nl"))
      assert(product.count() == 500000 && first("rows")._1 == 1000)
    }
  }
}
