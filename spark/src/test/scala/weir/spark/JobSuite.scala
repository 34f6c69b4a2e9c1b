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
    assert(reason("city = regexp_replace(city, '(?=a)', '')").contains("lookaround"))
    withSettings("spark.sql.legacy.sizeOfNull" -> "false")(
      assert(reason("id = 1").contains("sizeOfNull")))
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

  test("a statement that was analyzed with an older schema is Delta's to refuse") {
    val table = newFolder()
    def write(value: String) = spark
      .sql(s"SELECT 1 AS id, $value AS a")
      .write
      .format("delta")
      .mode("overwrite")
      .option("overwriteSchema", "true")
      .save(table)
    write("10")
    val handle = DeltaTable.forPath(spark, table)
    assert(handle.toDF.columns.length == 2)
    write("10.5D")
    intercept[Exception](handle.updateExpr("id = 1", Map("a" -> "a * 1.5")))
    assert(rowsOf(read(table).selectExpr("string(a)")) == Seq("('10.5')"))
  }

  test("constants with parts are assigned natively, and changes compare CHAR as the table does") {
    val (table, padded) = (newFolder(), newFolder())
    spark
      .sql("SELECT 1 AS id, array(0) AS a, map('', 0) AS m, named_struct('x', 0, 'y', '') AS s")
      .write
      .format("delta")
      .save(table)
    val update =
      s"UPDATE delta.`$table` SET a = array(1, NULL), m = map('k', 2), s = named_struct('x', 3, 'y', 'z') WHERE id = 1"
    assert(commandPlan(update).nodeName == "WeirUpdate")
    assert(
      rowsOf(read(table).selectExpr("a", "m['k']", "s.x", "s.y")) == Seq("([1, null], 2, 3, 'z')"))

    spark.sql(
      s"CREATE TABLE delta.`$padded` (c CHAR(3)) USING delta TBLPROPERTIES (delta.enableChangeDataFeed = true)")
    spark.sql(s"INSERT INTO delta.`$padded` VALUES ('a')")
    val options = Map("startingVersion" -> "0", "reader" -> "feed")
    assert(
      spark
        .sql(s"SELECT * FROM weir_changes('$padded', 0, 1, map('reader', 'feed')) WHERE c = 'a'")
        .count() == 1)
    assert(
      spark.read.format("weir-changes").options(options).load(padded).where("c = 'a'").count() == 1)
  }

  test("commands refresh cached reads, and a batch that commits nothing leaves no table") {
    val table = newFolder()
    def writer(id: String) = spark
      .sql(s"SELECT $id AS id, 1 AS seq")
      .write
      .format("weir-autocdc")
      .options(Map("scd" -> "1", "keys" -> "id", "sequenceBy" -> "seq"))
    writer("1").save(table)
    val cached = read(table).cache()
    assert(cached.count() == 1)
    writer("2").save(table)
    assert(cached.count() == 2 && read(table).count() == 2)
    assert(commandPlan(s"DELETE FROM delta.`$table` WHERE id = 1").nodeName == "WeirDelete")
    assert(cached.count() == 1)
    cached.unpersist()

    writer("1").option("table", "unborn").option("dryRun", "true").save()
    intercept[WeirException](writer("int(NULL)").option("table", "unborn").save())
    assert(!spark.catalog.tableExists("unborn"))
    spark.sql("CREATE TABLE doomed USING delta TBLPROPERTIES (weir.abandoned = true)")
    val refusal = intercept[WeirException](writer("1").option("table", "doomed").save())
    assert(refusal.getMessage.contains("dropping it"))
    assert(
      intercept[WeirException](writer("'a' COLLATE utf8_lcase").save(newFolder())).getMessage
        .contains("collation"))
  }

  test("the writer reshapes events, and lets a new column join the tracked ones") {
    val table = newFolder()
    def apply(events: String, more: (String, String)*) = spark
      .sql(s"SELECT * FROM VALUES $events")
      .write
      .format("weir-autocdc")
      .options(
        Map("scd" -> "2", "keys" -> "id", "sequenceBy" -> "seq", "where" -> "seq > 0") ++ more)
      .save(table)
    apply("(1, 10, 'a'), (2, 0, 'z') AS e(id, seq, c)", "select" -> "id = id, c = upper(c)")
    val (later, wider) =
      ("(1, 20, 'a', 5) AS e(id, seq, c, p)", "select" -> "id = id, c = upper(c), p = p")
    assert(intercept[WeirException](apply(later, wider)).getMessage.contains("TRACK_HISTORY_DRIFT"))
    apply(later, wider, "evolve" -> "true")
    assert(
      rowsOf(read(table).select("id", "c", "p", "__END_AT")) == Seq(
        "(1, 'A', 5, null)",
        "(1, 'A', null, 20)"))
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

  test("odd values that Spark accepts are computed as it does, or left to it while planning") {
    val source = newFolder()
    val texts = Seq("12:30:00", "T7", "1:2:3.5+02:00", "T23:59:59 America/Lima", "12", "T", "25:00")
    spark
      .sql(s"""SELECT explode(array(${texts.map(text => s"'$text'").mkString(", ")})) AS s,
        9000000000000000000 AS l, 2147483647 AS i, DATE '2020-01-01' AS day, timestamp(NULL) AS ts""")
      .write
      .format("delta")
      .save(source)
    def nodeOf(change: String) = withSettings("spark.sql.ansi.enabled" -> "true") {
      def run() = {
        val table = copyOf(source)
        val node = commandPlan(s"UPDATE delta.`$table` SET $change").nodeName
        (node, rowsOf(read(table).selectExpr("s", "i", "unix_micros(ts)")))
      }
      val (node, rows) = run()
      assert(rows == withoutWeir(run())._2, change)
      node
    }
    assert(nodeOf("ts = try_cast(s AS TIMESTAMP)") == "WeirUpdate")
    assert(nodeOf("ts = cast(s AS TIMESTAMP) WHERE length(s) > 5") == "WeirUpdate")
    assert(
      nodeOf(
        "ts = cast('epoch' AS TIMESTAMP), i = datediff(date_add(day, i), day) - 1") == "WeirUpdate")
    assert(nodeOf("ts = cast(l AS TIMESTAMP)") != "WeirUpdate")
  }
}
