package weir.spark

object DmlSuite {

  /** Runs `statement` on two copies of `source`, as `t`, and compares what they hold afterwards. */
  def compare(suite: SparkSuite, source: String, statement: String, columns: String*) = {
    import suite._
    def run() = {
      val table = copyOf(source)
      val result = rowsOf(
        spark.sql(statement.replaceAll("\\bt\\b(?!\\.)", s"delta.`$table`").replace("@", "t")))
      val rows = withoutWeir(rowsOf(read(table).selectExpr("*" +: columns: _*)))
      (if (statement.startsWith("OPTIMIZE")) Nil else result, rows)
    }
    val expected = withoutWeir(run())
    assert(
      nativeTasks(assert(withSettings(Settings.DmlEnabled -> "false")(run()) == expected)).nonEmpty)
  }
}

/** Delta's own commands over Weir's scans. A wrong row index here would delete the wrong rows. */
class DmlSuite extends SparkSuite {
  private val merge =
    """MERGE INTO t AS @ USING (SELECT id * 3 AS id FROM range(4)) AS s ON @.id = s.id
    WHEN MATCHED AND s.id > 5 THEN DELETE WHEN MATCHED THEN UPDATE SET id = s.id + 100"""

  test("DELETE behind pruned pages and an older vector") {
    DmlSuite.compare(
      this,
      oracle("pages"),
      "DELETE FROM t WHERE id BETWEEN 1203 AND 1207 OR id = 1999")
  }

  test("DELETE in a column-mapped table") {
    DmlSuite.compare(this, oracle("mapped"), "DELETE FROM t WHERE s.w > 3")
  }

  test("UPDATE by rewriting keeps row ids") {
    DmlSuite.compare(
      this,
      oracle("tracked_rewrite"),
      "UPDATE t SET id = id + 100 WHERE id % 2 = 0",
      "_metadata.row_id")
  }

  test("MERGE with vectors, and by rewriting") {
    DmlSuite.compare(this, oracle("tracked_dv"), merge, "_metadata.row_id")
    DmlSuite.compare(this, oracle("dv_disabled"), merge)
  }

  test("OPTIMIZE keeps row ids") {
    DmlSuite.compare(this, own("tests/data/tables/tracked"), "OPTIMIZE t", "_metadata.row_id")
  }
}
