package weir.spark

import scala.util.Random

/** Seeded joins and aggregates over awkward values. */
class GeneratedQueries(seed: Int) {
  private val random = new Random(seed)

  private def pick[T](choices: T*): T = choices(random.nextInt(choices.size))

  private def some(most: Int)(item: => String): Seq[String] =
    Seq.fill(random.nextInt(most + 1))(item).distinct

  /** The rows of a table. Every column has NULLs. */
  def rows(count: Int, hasBadText: Boolean): String = {
    def column(name: String, dataType: String, values: String*) = {
      val choices = ("NULL" +: values).map(value => s"cast($value AS $dataType)")
      s"array(${choices.mkString(", ")})[pmod(hash(id, ${random.nextInt()}), ${choices.size})] AS $name"
    }
    val texts = Seq("''", "'a'", "'é'", "'a text that is too long for a view'", "'7'")
    val columns = Seq(
      column("k", "int", "0", "1", "2", "3", "-5", "2000000000"),
      column("l", "bigint", "0", "1", "2", "-3", "4611686018427387904"),
      column("d", "double", "'NaN'", "-0.0D", "0.0D", "0.1D", "1e300", "'-Infinity'"),
      column("m", "decimal(7,2)", "0", "1.05", "-99999.99", "3"),
      column("w", "decimal(38,0)", "1", "2", "6" * 38, "-" + "6" * 38),
      column("s", "string", texts ++ Seq("X'FF'", "X'FE'", "X'E061'").filter(_ => hasBadText): _*),
      column("t", "date", "'2020-02-29'", "'1969-12-31'"),
      column("b", "boolean", "true", "false"),
      column("p", "smallint", "1", "2")
    )
    s"SELECT id, ${columns.mkString(", ")} FROM range(0, $count, 1, 2)"
  }

  def aggregate(): String = {
    val keys = some(2)(pick("k", "d", "w", "s", "t", "b", "p", "k % 2", "length(s)", "year(t)"))
    val functions = some(2)(function()) :+ function()
    val groups = if (keys.isEmpty) "" else s" GROUP BY ${keys.mkString(", ")}"
    s"SELECT ${(keys ++ functions).mkString(", ")} FROM big WHERE ${filter()}$groups"
  }

  def join(): String = {
    def side(table: String) = pick(
      s"(SELECT * FROM $table WHERE ${filter()})",
      s"(SELECT * FROM $table WHERE ${filter()})",
      s"(SELECT k, l, d, w, s, t, p, max(id) AS id FROM $table GROUP BY ALL HAVING count(*) < 2)"
    )
    def on(left: String, right: String) = (some(1)(key()) :+ key()).distinct
      .map(own =>
        s"$left.$own ${pick("=", "=", "=", "<=>")} $right.${if (own == "k") pick("k", "l") else own}")
      .mkString(" AND ")
    val kind = pick("INNER", "INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI")
    val (first, second) = pick(("big", "small"), ("small", "big"))
    val third =
      some(1)(s" ${pick("INNER", "SEMI", "ANTI")} JOIN ${side("small")} z ON ${on("x", "z")}")
    s"SELECT x.id, count(*) FROM ${side(first)} x $kind JOIN ${side(second)} y ON ${on("x", "y")}${third.mkString} GROUP BY 1"
  }

  private def key(): String = pick("k", "k", "l", "d", "w", "s", "s", "t", "p")

  private def filter(): String = pick(
    "true",
    "k > 0",
    "p = 1",
    "s LIKE '%t%o%'",
    "id % 3 = 0",
    "b OR p = 2",
    "id < 0",
    "id < 9",
    "l IS NOT NULL",
    "id % 2 = 5")

  private def function(): String = {
    val number = pick(
      "k",
      "l",
      "d",
      "m",
      "w",
      "p",
      "k + 1",
      "m * (1 - m)",
      "if(b, k, l)",
      "k / l",
      "try_cast(s AS int)")
    val any = pick(number, "s", "t", "length(s)", "substring(s, 2)")
    pick(
      "count(*)",
      s"count($any)",
      s"min($any)",
      s"max($any)",
      s"sum($number)",
      s"sum($number)",
      s"avg($number)") +
      pick("", "", "", " FILTER (WHERE b)")
  }
}
