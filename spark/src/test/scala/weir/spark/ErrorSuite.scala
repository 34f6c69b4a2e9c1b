package weir.spark

import java.io.File
import java.nio.charset.StandardCharsets.ISO_8859_1
import java.nio.file.Files

import org.apache.commons.lang3.exception.ExceptionUtils
import org.apache.spark.SparkThrowable
import org.apache.spark.sql.delta.schema.DeltaInvariantViolationException

/** A statement fails in Weir as it does in Delta, and Delta's command does not run after it. */
class ErrorSuite extends SparkSuite {
  private def ansi[T](work: => T) = withSettings("spark.sql.ansi.enabled" -> "true")(work)

  /** The type, the class and the SQLSTATE of an exception and of each of its causes. */
  private def kinds(error: Throwable) = ExceptionUtils.getThrowables(error).toSeq.map {
    case own: SparkThrowable => (own.getClass, SparkErrors.errorClass(own), own.getSqlState)
    case other => (other.getClass, None, null)
  }

  private def create(properties: String) = {
    val table = s"delta.`${newFolder()}`"
    spark.sql(s"""CREATE TABLE $table (
      i INT NOT NULL, b TINYINT, l BIGINT, wide DECIMAL(38, 0), small DECIMAL(3, 1), f DOUBLE,
      s STRING, v VARCHAR(2), ts TIMESTAMP, day DATE, m MAP<STRING, INT>, flag BOOLEAN,
      nested STRUCT<x: INT, y: INT>)
      USING delta TBLPROPERTIES ('delta.constraints.low' = 'f < 10', $properties)""")
    spark.sql(s"""INSERT INTO $table VALUES (2147483647, 127, 9000000000, ${"9" * 38}, 1.5, 1,
      '[PROD] x', 'a', NULL, DATE '2020-01-01', NULL, NULL, named_struct('x', 1, 'y', 2))""")
    table
  }

  private lazy val rewritten = create("delta.enableDeletionVectors = false")
  private lazy val masked = create("delta.enableDeletionVectors = true")

  private def failsAsInDelta(statement: String) = ansi {
    val expected = withoutWeir(intercept[Exception](spark.sql(statement)))
    assert(planned(statement).isInstanceOf[WeirDmlExec])
    assert(
      nativeTasks(
        assert(kinds(intercept[Exception](spark.sql(statement))) == kinds(expected))).isEmpty)
  }

  Seq(
    "an overflow" -> "i = i + 1",
    "an overflow in the condition" -> "i = 1 WHERE i + 1 > 0",
    "an overflow of bytes" -> "b = b + b",
    "an overflow of decimals" -> "wide = wide + wide",
    "an overflow in rounding" -> "i = round(i, -1)",
    "an overflow of a date" -> "day = add_months(day, i)",
    "a division by zero" -> "f = f / (b - b)",
    "a remainder by zero" -> "i = i % (b - b)",
    "a value too large for its column" -> "i = l",
    "a value too large for its field" -> "nested.x = l",
    "a cast that overflows" -> "flag = cast(l AS INT) > 0",
    "a cast to too few digits" -> "flag = cast(l AS DECIMAL(3, 1)) > 0",
    "text that is no number" -> "i = cast(s AS INT)",
    "text that is no timestamp" -> "ts = cast(s AS TIMESTAMP)",
    "text that is no boolean" -> "flag = cast(s AS BOOLEAN)",
    "a map's repeated key" -> "m = map(s, 1, s, 2)",
    "a map's NULL key" -> "m = map(cast(ts AS STRING), 1)",
    "a pattern's stray escape" -> "flag = s LIKE concat('\\\\', v)",
    "NOT NULL" -> "i = if(flag, 1, NULL)",
    "a CHECK constraint" -> "f = f + 10",
    "a VARCHAR's limit" -> "v = s"
  ).foreach { case (name, change) =>
    test(s"UPDATE fails as in Delta on $name")(failsAsInDelta(s"UPDATE $rewritten SET $change"))
  }

  test("statements fail as in Delta on a table with deletion vectors") {
    failsAsInDelta(s"UPDATE $masked SET i = i + 1 WHERE b > 0")
    failsAsInDelta(s"UPDATE $masked SET f = f + 10 WHERE b > 0")
    failsAsInDelta(s"DELETE FROM $masked WHERE cast(s AS INT) > 0")
  }

  test("a violated constraint has Delta's message") {
    val statement = s"UPDATE $rewritten SET f = 11 WHERE b > 0"
    def message = intercept[DeltaInvariantViolationException](spark.sql(statement)).getMessage
    assert(message == withoutWeir(message))
  }

  test("a table that changes between the plan and the run gets Delta's errors") {
    def errorAfter(alteration: String) = {
      val table = s"delta.`${copyOf(own("examples/orders"))}`"
      val plan = planned(s"DELETE FROM $table WHERE city = 'Quito'")
      assert(plan.nodeName == "WeirDelete")
      spark.sql(s"ALTER TABLE $table $alteration")
      SparkErrors.errorClass(intercept[SparkThrowable](plan.executeCollect()))
    }
    assert(
      errorAfter("SET TBLPROPERTIES (delta.appendOnly = true)").contains(
        "DELTA_CANNOT_MODIFY_APPEND_ONLY"))
    assert(errorAfter("ADD COLUMN extra INT").contains("DELTA_SCHEMA_CHANGE_SINCE_ANALYSIS"))
  }

  test("brackets in a path are no error class, and a damaged file commits nothing") {
    val table = new File(newFolder(), "[DIVIDE_BY_ZERO] orders")
    spark
      .sql("SELECT 1 AS id, 'a value to damage' AS s")
      .write
      .format("delta")
      .option("compression", "none")
      .save(table.toString)
    table.listFiles().filter(_.getName.endsWith(".parquet")).map(_.toPath).foreach { file =>
      val text = new String(Files.readAllBytes(file), ISO_8859_1)
      Files.write(file, text.replace("to damage", "is broken").getBytes(ISO_8859_1))
    }
    val error =
      intercept[Exception](spark.sql(s"UPDATE delta.`$table` SET s = upper(s) WHERE id = 1"))
    assert(kinds(error).last == ((classOf[WeirException], None, null)))
    assert(error.getMessage.contains("checksum") && history(table.toString) == Seq("WRITE"))
  }
}
