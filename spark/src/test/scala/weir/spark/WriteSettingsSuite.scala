package weir.spark

/** Weir's writes obey the session's settings and the table's properties, or refuse them by name. */
class WriteSettingsSuite extends SparkSuite {
  private def autoCdc(table: String, ids: String) = spark
    .sql(s"SELECT id, 2 AS n FROM $ids")
    .write
    .format("weir-autocdc")
    .options(Map("scd" -> "1", "keys" -> "id", "sequenceBy" -> "n"))
    .save(table)

  private def create(properties: String) = {
    val table = newFolder()
    spark.sql(
      s"CREATE TABLE delta.`$table` USING delta TBLPROPERTIES ($properties) AS SELECT id, 0 AS n FROM range(0, 40, 1, 4)")
    table
  }

  /** Unlike `commandPlan`, it lets a compaction scan the table. */
  private def executed(statement: String) =
    spark.sql(statement).queryExecution.executedPlan.innerChildren.head

  test("the planner is sent write settings, and no credential") {
    val sent = withSettings(
      "spark.sql.files.maxRecordsPerFile" -> "7",
      "parquet.encryption.key.list" -> "hush",
      "spark.sql.catalog.lake.uri" -> "hush",
      "spark.sql.store.password" -> "hush",
      "fs.s3a.secret.key" -> "hush"
    )(WriteSettings.of(spark.sessionState.conf, spark.sessionState.newHadoopConf()))
    assert(sent("spark.sql.files.maxRecordsPerFile") == "7")
    assert(sent.contains("parquet.encryption.key.list") && !sent.values.toSet("hush"))
  }

  test("auto compaction follows the same statements as in Delta") {
    Seq(true, false).foreach { hasVectors =>
      val source =
        create(s"delta.enableDeletionVectors = $hasVectors, delta.autoOptimize.autoCompact = true")
      def run(node: String => Boolean) =
        withSettings("spark.databricks.delta.autoCompact.minNumFiles" -> "2") {
          val table = copyOf(source)
          assert(node(executed(s"DELETE FROM delta.`$table` WHERE id = 3").nodeName))
          assert(node(executed(s"UPDATE delta.`$table` SET n = 1 WHERE id = 4").nodeName))
          history(table)
        }
      val expected = withoutWeir(run(!_.startsWith("Weir")))
      assert(run(_.startsWith("Weir")) == expected && expected.contains("OPTIMIZE"))
    }
  }

  test("auto compaction follows an AutoCDC batch, and the next batch accepts it") {
    val table = newFolder()
    withSettings(
      "spark.databricks.delta.autoCompact.enabled" -> "true",
      "spark.databricks.delta.autoCompact.minNumFiles" -> "2") {
      Seq("range(0, 5)", "range(5, 10)", "range(10, 15)").foreach(autoCdc(table, _))
    }
    assert(history(table).map(_ == "OPTIMIZE") == Seq(false, false, true, false, true))
    assert(read(table).count() == 15)
  }
}
