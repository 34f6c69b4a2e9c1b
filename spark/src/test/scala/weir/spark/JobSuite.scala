package weir.spark

import io.delta.tables.DeltaTable

/** Which statements become Weir's jobs, and what those jobs move. */
class JobSuite extends SparkSuite {
  test("what Weir cannot run exactly goes to Delta, with the reason") {
    val table = copyOf(own("examples/orders"))
    spark.udf.register("shout", (text: String) => text.toUpperCase)
    def reason(change: String) = commandPlan(s"UPDATE delta.`$table` SET $change WHERE id < 0")
      .getTagValue(Fallback.Reason)
      .getOrElse("")
    assert(
      reason("city = shout(city)").contains("shout") && reason("city = soundex(city)").contains(
        "soundex"))
    withSettings("spark.sql.ansi.enabled" -> "false")(
      assert(reason("id = id + 1").contains("+") && reason("id = id % 7").isEmpty))
    withSettings("spark.sql.parquet.compression.codec" -> "zstd")(
      assert(reason("id = 1").contains("codec")))
  }

  test("the DeltaTable API runs natively, with one time for the whole statement") {
    val table = copyOf(own("examples/orders"))
    val changes =
      Map("status" -> "concat(nullif(city, 'Quito'), date_format(now(), ' HH:mm:ss.SSSSSS'))")
    assert(
      nativeTasks(
        DeltaTable.forPath(spark, table).updateExpr("nvl(id, 0) > 1003", changes)).isEmpty)
    val counts = read(table)
      .where("id > 1003")
      .selectExpr("count(status)", "count(DISTINCT right(status, 15))")
    assert(rowsOf(counts) == Seq("(4, 1)"))
  }

  test("a large batch spills, and a small one shuffles only the rows of its keys") {
    val table = newFolder()
    def apply(step: Int, seq: Int) = tasksOf {
      val events = spark
        .range(0, 150000, step.toLong, 2)
        .selectExpr("id", s"$seq AS seq", "sha2(string(id), 512) AS text")
      events.write
        .format("weir-autocdc")
        .options(Map("scd" -> "2", "keys" -> "id", "sequenceBy" -> "seq"))
        .save(table)
    }.map(_.taskMetrics)
    assert(withSettings(Settings.TaskMemory -> "1m")(apply(1, 1)).exists(_.diskBytesSpilled > 0))
    val small = apply(1000, 2)
    assert(
      small.map(_.shuffleWriteMetrics.bytesWritten).sum < 200000 && small.forall(
        _.resultSize < 100000))
    assert(rowsOf(read(table).selectExpr("count(*)", "count(__END_AT)")) == Seq("(150150, 150)"))
  }
}
