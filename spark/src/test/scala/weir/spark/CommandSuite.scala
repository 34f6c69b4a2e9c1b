package weir.spark

import java.nio.file.{Files, Paths}

/** One of each command, for every version of Spark. It needs no shared data. */
class CommandSuite extends SparkSuite {
  private def ranAs(statement: String) = commandPlan(statement).nodeName

  test("AutoCDC, UPDATE, DELETE and their changes, through another file system") {
    val table = s"watched://${newFolder()}"
    def apply(events: String) = spark
      .sql(s"SELECT * FROM VALUES $events AS events(id, seq, price, tags)")
      .write
      .format("weir-autocdc")
      .options(Map("scd" -> "2", "keys" -> "id", "sequenceBy" -> "seq", "exceptColumns" -> "seq"))
      .save(table)
    apply(
      "(1, 10, 1.50, array('a', NULL)), (1, 30, 1.50, array('a', NULL)), (2, 10, NULL, array())")
    apply("(1, 20, 2.25, array('b'))")
    withSettings("spark.sql.ansi.enabled" -> "true") {
      assert(ranAs(
        s"UPDATE delta.`$table` SET price = price * 2 WHERE __END_AT BETWEEN 25 AND 35") == "WeirUpdate")
    }
    assert(ranAs(s"UPDATE delta.`$table` SET price = 0.00 WHERE price IS NULL") == "WeirUpdate")
    assert(
      ranAs(
        s"DELETE FROM delta.`$table` WHERE __START_AT % 20 = 10 AND __END_AT = 20") == "WeirDelete")
    val rows =
      withoutWeir(rowsOf(read(table).select("id", "price", "tags", "__START_AT", "__END_AT")))
    assert(
      rows == Seq(
        "(1, 1.50, ['a', null], 30, null)",
        "(1, 4.50, ['b'], 20, 30)",
        "(2, 0.00, [], 10, null)"))

    val changes = s"weir_changes('$table', 2, NULL, map('computeUpdates', 'true'))"
    assert(
      rowsOf(
        spark.sql(s"SELECT _commit_version, _change_type, price FROM $changes WHERE id = 1")) ==
        Seq("(2, 'update_postimage', 4.50)", "(2, 'update_preimage', 2.25)", "(4, 'delete', 1.50)"))
    val refused = intercept[WeirException](spark.sql(s"SELECT _metadata.row_id FROM $changes"))
    assert(refused.getCondition == "UNSUPPORTED_FEATURE.CHANGELOG_METADATA_COLUMN")
  }

  test("AutoCDC takes snapshots in any order, and an envelope with a truncate") {
    val table = newFolder()
    def apply(rows: String, options: (String, String)*) = spark
      .sql(rows)
      .repartition(2)
      .write
      .format("weir-autocdc")
      .options(Map("scd" -> "2", "keys" -> "id") ++ options)
      .save(table)
    def dump(day: Int, rows: String) = apply(
      s"SELECT *, $day AS day FROM VALUES $rows AS t(id, city)",
      "snapshot" -> "true",
      "sequenceBy" -> "day",
      "exceptColumns" -> "day")
    dump(1, "(1, 'a'), (2, 'a')")
    dump(3, "(1, 'a')")
    dump(2, "(1, 'b'), (2, 'a')")
    apply(
      """SELECT op, named_struct('lsn', lsn) AS source, if(op = 't', NULL, named_struct('id', 3, 'city', 'c')) AS after
      FROM VALUES ('t', 4), ('c', 5) AS t(op, lsn)""",
      "envelope" -> "debezium"
    )
    assert(
      rowsOf(read(table).select("id", "city", "__START_AT", "__END_AT")) ==
        Seq(
          "(1, 'a', 1, 2)",
          "(1, 'a', 3, 4)",
          "(1, 'b', 2, 3)",
          "(2, 'a', 1, 3)",
          "(3, 'c', 5, null)"))
  }

  test("AutoCDC takes Canal's messages with all of a statement's rows") {
    val table = newFolder()
    spark
      .sql("""SELECT type, es, transform(ids, id -> named_struct('id', id)) AS data,
        transform(olds, id -> named_struct('id', id)) AS old
        FROM VALUES ('INSERT', 1, array(9), NULL), ('TRUNCATE', 2, NULL, NULL), ('INSERT', 3, array(1, 2), NULL),
        ('UPDATE', 4, array(3, 4), array(1, 2)) AS t(type, es, ids, olds)""")
      .write
      .format("weir-autocdc")
      .options(Map("scd" -> "1", "keys" -> "id", "envelope" -> "canal"))
      .save(table)
    assert(rowsOf(read(table).select("id")) == Seq("(3)", "(4)"))
  }

  test("MERGE, with a source that is broadcast and with one that is joined") {
    val table = s"watched://${newFolder()}"
    spark.range(4).selectExpr("id", "'old' AS note").write.format("delta").save(table)
    def merge(source: String) =
      s"""MERGE INTO delta.`$table` t USING ($source) s ON t.id = s.id
      WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *
      WHEN NOT MATCHED BY SOURCE AND t.id = 0 THEN DELETE"""
    withSettings("spark.databricks.delta.schema.autoMerge.enabled" -> "true") {
      assert(ranAs(merge("SELECT id, 'a' AS note, 1 AS n FROM range(3, 5)")) == "WeirMerge")
      withSettings(Settings.TaskMemory -> "1") {
        assert(ranAs(merge("SELECT id, 2 AS n FROM range(4, 6)")) == "WeirMerge")
      }
      val twice =
        intercept[UnsupportedOperationException](spark.sql(merge("SELECT 2L AS id FROM range(2)")))
      assert(twice.getCause.getMessage.contains("id = 2"))
    }
    assert(
      withoutWeir(rowsOf(read(table))) ==
        Seq("(1, 'old', null)", "(2, 'old', null)", "(3, 'a', 1)", "(4, 'a', 2)", "(5, null, 2)"))
  }

  test("the first statement with deletion vectors leaves Delta's checksum, in fewer stages") {
    def delete() = {
      val table = newFolder()
      spark.range(0, 60, 1, 3).write.format("delta").save(table)
      spark.sql(
        s"ALTER TABLE delta.`$table` SET TBLPROPERTIES (delta.enableDeletionVectors = true)")
      val tasks =
        tasksOf(spark.sql(s"DELETE FROM delta.`$table` WHERE id % 100 < 35 AND id % 4 > 0"))
      val crc = Json.parse(Files.readAllBytes(Paths.get(table, "_delta_log", f"${2}%020d.crc")))
      val counts = Seq("numDeletedRecords", "numDeletionVectors", "deletedRecordCountsHistogram")
      (counts.map(name => crc.path(s"${name}Opt")), tasks.map(_.stageId).distinct.size)
    }
    val ((ours, stages), (deltas, _)) = (delete(), withoutWeir(delete()))
    assert(ours == deltas && ours.head.asLong == 26)
    assert(stages == 1)
  }

  test("on Spark 4.2, the changes are those of Delta's own reader") {
    assume(spark.version.startsWith("4.2"))
    val table = own("tests/data/tables/history_vectors")
    withSettings("spark.databricks.delta.changelogV2.enabled" -> "true") {
      Seq(
        "'deduplicationMode', 'none'",
        "'computeUpdates', 'true'",
        "'deduplicationMode', 'netChanges'").foreach { option =>
        val columns = "id, n, _change_type, _commit_version"
        val deltas = s"delta.`$table` CHANGES FROM VERSION 2 WITH (${option.replace(",", " =")})"
        assert(
          rowsOf(
            spark.sql(
              s"SELECT $columns FROM weir_changes('$table', 2, NULL, map($option))")) == rowsOf(
            spark.sql(s"SELECT $columns FROM $deltas")))
      }
    }
  }
}
