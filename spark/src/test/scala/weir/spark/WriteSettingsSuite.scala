package weir.spark

import java.io.File
import java.nio.charset.StandardCharsets.{ISO_8859_1, UTF_8}
import java.nio.file.Files

import org.apache.commons.lang3.exception.ExceptionUtils.getRootCause
import org.apache.hadoop.fs.Path
import org.apache.parquet.hadoop.ParquetFileReader
import org.apache.parquet.hadoop.util.HadoopInputFile
import org.apache.spark.sql.delta.{DeltaConfig, DeltaConfigs}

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

  test("the planner's table classifies every property that Delta declares") {
    val sources = Seq("settings/table.rs", "properties.rs").map(name =>
      new String(Files.readAllBytes(new File(own(s"planner/src/$name")).toPath), UTF_8))
    val rows = """"(delta\.[^"]+)"""".r.findAllMatchIn(sources.mkString)
    val patterns = rows.map(_.group(1).toLowerCase).filter(_ != "delta.*").toList
    def isClassified(key: String) = patterns.exists(pattern =>
      pattern == key || (pattern.endsWith("*") && key.startsWith(pattern.init)))
    val keys = DeltaConfigs.getClass.getMethods.toSeq
      .filter(method =>
        method.getReturnType == classOf[DeltaConfig[_]] && method.getParameterCount == 0)
      .map(_.invoke(DeltaConfigs).asInstanceOf[DeltaConfig[_]])
      .flatMap(config => config.key +: config.alternateKeys)
    assert(keys.contains("delta.appendOnly"))
    assert(keys.filterNot(key => isClassified(key.toLowerCase)).isEmpty)
  }

  test("a refused setting leaves a statement to Delta, and fails an AutoCDC batch by name") {
    val table = create("delta.enableDeletionVectors = true")
    Seq(
      "parquet.crypto.factory.class" -> "org.apache.parquet.crypto.keytools.PropertiesDrivenCryptoFactory",
      "parquet.encryption.footer.key" -> "key",
      "spark.sql.parquet.datetimeRebaseModeInWrite" -> "LEGACY",
      "spark.sql.parquet.int96RebaseModeInWrite" -> "LEGACY",
      "spark.sql.parquet.writeLegacyFormat" -> "true"
    ).foreach { case (key, value) =>
      withSettings(key -> value) {
        val plan = planned(s"UPDATE delta.`$table` SET n = 1 WHERE id = 4")
        assert(plan.getTagValue(Fallback.Reason).exists(_.contains(key)))
        val target = newFolder()
        assert(intercept[WeirException](autoCdc(target, "range(3)")).getMessage.contains(key))
        assert(new File(target).list().isEmpty)
      }
    }
  }

  test("new files have the session's codec and its limit of rows") {
    val (updated, target) = (create("delta.enableDeletionVectors = false"), newFolder())
    withSettings(
      "spark.sql.parquet.compression.codec" -> "zstd",
      "spark.sql.files.maxRecordsPerFile" -> "4") {
      assert(
        commandPlan(s"UPDATE delta.`$updated` SET n = 1 WHERE id >= 0").nodeName == "WeirUpdate")
      autoCdc(target, "range(40)")
    }
    Seq(updated, target).foreach { table =>
      val groups = read(table).inputFiles.toSeq.map { uri =>
        val path = new Path(table, uri.split('/').last)
        val reader =
          ParquetFileReader.open(HadoopInputFile.fromPath(path, spark.sessionState.newHadoopConf()))
        try reader.getRecordCount -> reader.getRowGroups.get(0).getColumns.get(0).getCodec.name
        finally reader.close()
      }
      assert(groups.map(_._1).sum == 40 && groups.map(_._1).max == 4)
      assert(groups.map(_._2).distinct == Seq("ZSTD"))
    }
  }

  test("a symlink manifest follows a statement") {
    val table = create("delta.compatibility.symlinkFormatManifest.enabled = true")
    assert(commandPlan(s"UPDATE delta.`$table` SET n = 1 WHERE id = 4").nodeName == "WeirUpdate")
    val listed = Files.readAllLines(new File(table, "_symlink_format_manifest/manifest").toPath)
    def names(paths: Array[String]) = paths.map(_.split('/').last).toSet
    assert(names(listed.toArray(Array.empty[String])) == names(read(table).inputFiles))
  }

  test("an ancient date is not written when the session forbids it") {
    val table = newFolder()
    spark
      .sql("SELECT 1 AS id, array(DATE '2020-01-01') AS days, now() AS at")
      .write
      .format("delta")
      .save(table)
    def isRefused(work: => Any) =
      getRootCause(intercept[Exception](work)).getClass.getSimpleName == "SparkUpgradeException"
    withSettings(
      "spark.sql.parquet.datetimeRebaseModeInWrite" -> "EXCEPTION",
      "spark.sql.parquet.int96RebaseModeInWrite" -> "EXCEPTION") {
      Seq("days = array(DATE '1582-10-04')", "at = TIMESTAMP '1899-12-31 23:59:59Z'").foreach {
        change =>
          val statement = s"UPDATE delta.`$table` SET $change WHERE id = 1"
          assert(planned(statement).nodeName == "WeirUpdate")
          assert(isRefused(spark.sql(statement)) && withoutWeir(isRefused(spark.sql(statement))))
      }
      assert(isRefused(autoCdc(newFolder(), "VALUES (DATE '1500-01-01') AS events(id)")))
      val earliest = "days = array(DATE '1582-10-15', NULL), at = TIMESTAMP '1900-01-01 00:00:00Z'"
      assert(
        commandPlan(s"UPDATE delta.`$table` SET $earliest WHERE id = 1").nodeName == "WeirUpdate")
    }
  }

  test("a file that names no calendar is read as the session says") {
    val source = newFolder()
    withSettings("spark.sql.parquet.datetimeRebaseModeInWrite" -> "CORRECTED")(
      spark.sql("SELECT 1 AS id, DATE '1200-01-01' AS day").write.mode("append").parquet(source))
    new File(source).listFiles().foreach { file =>
      val text = new String(Files.readAllBytes(file.toPath), ISO_8859_1)
      if (!file.getName.endsWith(".parquet")) file.delete()
      else
        Files
          .write(file.toPath, text.replace("spark.version", "spark.unknown").getBytes(ISO_8859_1))
    }
    withSettings("spark.databricks.delta.properties.defaults.enableChangeDataFeed" -> "true")(
      spark.sql(s"CONVERT TO DELTA parquet.`$source` NO STATISTICS"))
    def update(mode: String) = withSettings("spark.sql.parquet.datetimeRebaseModeInRead" -> mode) {
      val table = copyOf(source)
      spark.sql(s"UPDATE delta.`$table` SET id = 2 WHERE id = 1")
      rowsOf(read(table))
    }
    assert(update("LEGACY") == withoutWeir(update("LEGACY")))
    assert(getRootCause(
      intercept[Exception](update("EXCEPTION"))).getClass.getSimpleName == "SparkUpgradeException")
    withSettings("spark.sql.parquet.datetimeRebaseModeInRead" -> "LEGACY") {
      val changes =
        spark.sql(s"SELECT id, day FROM weir_changes('$source', 0, 0, map('reader', 'feed'))")
      assert(rowsOf(changes) == withoutWeir(rowsOf(read(source))))
    }
  }
}
