package weir.spark

/** Expressions and columns with which a statement runs in Weir, and gives the rows that Delta's does. */
class StatementSuite extends SparkSuite {
  private lazy val values = {
    val table = newFolder()
    val rows = spark.read.parquet(own("tests/data/tables/values.parquet")).drop("r", "a", "p")
    rows.selectExpr("*", "string(NULL) AS result").write.format("delta").save(table)
    table
  }

  /** `statement` names its table with `@`. */
  private def runsAsDeltas(table: String, statement: String) = {
    val (ours, deltas) = (copyOf(table), copyOf(table))
    val plan = commandPlan(statement.replace("@", s"delta.`$ours`"))
    assert(plan.nodeName.startsWith("Weir"), plan.getTagValue(Fallback.Reason))
    withoutWeir {
      spark.sql(statement.replace("@", s"delta.`$deltas`"))
      assert(rowsOf(read(ours)) == rowsOf(read(deltas)))
    }
  }

  private def computes(expressions: String) = {
    val texts = expressions.split(" ; |\n").map(own => s"coalesce(string(${own.trim}), 'NULL')")
    runsAsDeltas(values, s"UPDATE @ SET result = concat_ws(' | ', ${texts.mkString(", ")})")
  }

  test("arithmetic and casts with ANSI mode off") {
    withSettings("spark.sql.ansi.enabled" -> "false") {
      computes("""y + y ; h * h ; i - l ; l * 3 ; -i ; abs(l) ; l div -1 ; i div y ; i % y ; pmod(l, i) ; w * w
        m / y ; w + w > 0 ; m % i ; d / y > 0 ; int(l) ; tinyint(d) ; bigint(f) ; smallint(w) ; int(s) ; bigint(s || '.')
        cast(w AS decimal(5,1)) ; cast(d AS decimal(9,2)) ; date(s) ; boolean(s) ; double(s) > 2 ; timestamp(s)""")
    }
  }

  test("with ANSI mode off, a decimal that Spark may spell with an exponent is left to Delta") {
    withSettings("spark.sql.ansi.enabled" -> "false") {
      assert(!planned(s"UPDATE delta.`$values` SET result = string(w)").nodeName.startsWith("Weir"))
    }
  }

  test("regular expressions, hashes, JSON and date patterns") {
    withSettings("spark.sql.ansi.enabled" -> "true") {
      computes("""s RLIKE '^[0-9]+$' ; regexp_replace(s, '(0)', '$1$1') ; regexp_extract(s, '[a-z]+', 0) ; md5(s)
        sha2(x, 256) ; xxhash64(i, s, m) ; base64(x) ; unbase64(base64(x)) ; split(s, '-')[0] ; timestamp_millis(i)
        get_json_object(concat('{"k":', m, '}'), '$.k') ; from_json(concat('{"k":', i, '}'), 'k bigint').k
        timestamp_micros(h) ; to_date(concat('2020/', id + 1), 'yyyy/M') ; date_format(z, 'MMM d')""")
    }
  }

  test("a long IN list") {
    val numbers = (0 to 20).mkString(", ")
    runsAsDeltas(
      values,
      s"DELETE FROM @ WHERE i NOT IN ($numbers) OR s IN ('a', 'é', '10', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'it\\'s')")
  }

  test("a CHAR column") {
    val table = newFolder()
    spark.sql(s"CREATE TABLE delta.`$table` (id INT, code CHAR(4), note STRING) USING delta")
    spark.sql(
      s"INSERT INTO delta.`$table` VALUES (1, 'ab', NULL), (2, 'abcd', NULL), (3, NULL, NULL)")
    runsAsDeltas(table, "UPDATE @ SET note = code || '.', code = 'x' WHERE id < 3")
    runsAsDeltas(table, "DELETE FROM @ WHERE code = 'abcd'")
    runsAsDeltas(
      table,
      "MERGE INTO @ t USING (SELECT 1 AS id, 'y' AS code, 'z' AS note) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET code = s.code")
  }

  test("Delta refuses a subquery in a condition, before Weir sees it") {
    val error = intercept[Exception](planned(s"DELETE FROM delta.`$values` WHERE id IN (SELECT 1)"))
    assert(error.getMessage.contains("DELTA_UNSUPPORTED_SUBQUERY"))
  }

  test("a commit names Weir's version") {
    val table = newFolder()
    spark.range(3).write.format("delta").save(table)
    spark.sql(s"UPDATE delta.`$table` SET id = 7")
    val commit = spark.read.text(f"$table/_delta_log/${1}%020d.json")
    val versions =
      commit.selectExpr("get_json_object(value, \"$.commitInfo.tags['weir.version']\")")
    assert(versions.na.drop().head().getString(0).matches("[0-9]+[.][0-9]+[.][0-9]+"))
  }

  test("every clause of a MERGE has the same current time") {
    val table = newFolder()
    spark.sql("SELECT id, timestamp(NULL) AS at FROM range(2)").write.format("delta").save(table)
    val plan = commandPlan(
      s"""MERGE INTO delta.`$table` t USING (SELECT id FROM range(1, 3)) s ON t.id = s.id
      WHEN MATCHED THEN UPDATE SET at = current_timestamp()
      WHEN NOT MATCHED THEN INSERT (id, at) VALUES (s.id, now())
      WHEN NOT MATCHED BY SOURCE THEN UPDATE SET at = current_timestamp()""")
    assert(plan.nodeName == "WeirMerge" && read(table).select("at").distinct().count() == 1)
  }
}
