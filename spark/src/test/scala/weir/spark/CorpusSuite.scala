package weir.spark

import java.io.File
import java.nio.file.Files

import com.fasterxml.jackson.databind.ObjectMapper

class CorpusSuite extends SparkSuite {
  private val mapper = new ObjectMapper()

  test("every Delta table of the corpus") {
    // Spark itself cannot open this one.
    val tables = new File(shared("corpus/delta"))
      .listFiles()
      .filter(_.getName != "timestamp-partitioned-table")
    assert(tables.nonEmpty)
    tables.sorted.foreach { table =>
      withClue(s"${table.getName}: ") {
        val variants =
          read(table.toString).schema.filter(_.dataType.catalogString.contains("variant"))
        if (variants.nonEmpty)
          fallsBack("variant")(read(table.toString).selectExpr("to_json(struct(*))"))
        else native(read(table.toString))
      }
    }
  }

  test("the oracle's scans") {
    Files.readAllLines(new File(shared("oracle/scan.jsonl")).toPath).forEach { line =>
      val scan = mapper.readTree(line)
      def query = {
        val reader = spark.read.format("delta")
        if (scan.has("version")) reader.option("versionAsOf", scan.get("version").asLong)
        val rows =
          reader.load(oracle(scan.get("table").asText)).where(scan.path("where").asText("true"))
        if (scan.has("columns"))
          rows.selectExpr(mapper.treeToValue(scan.get("columns"), classOf[Array[String]]).toSeq: _*)
        else rows
      }
      withClue(s"${scan.get("name")}: ")(native(query))
    }
  }
}
