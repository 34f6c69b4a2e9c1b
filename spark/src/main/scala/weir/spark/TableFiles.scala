package weir.spark

import java.util.WeakHashMap

import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.catalyst.expressions.{
  Attribute,
  Expression,
  GetStructField,
  Predicate,
  PredicateHelper
}
import org.apache.spark.sql.catalyst.util.CharVarcharUtils
import org.apache.spark.sql.delta.{DeltaTableUtils, Snapshot}
import org.apache.spark.sql.delta.actions.AddFile

/**
 * Chooses the files of a small table on the driver. Delta runs a Spark job for that in every query,
 * which takes longer than scanning such a table does. Each snapshot's list is fetched once.
 */
private[spark] object TableFiles extends PredicateHelper {
  private val MaxFiles = 1000

  /**
   * A cached file list. It holds no reference to its snapshot, so the two are collected together.
   */
  private class Listing {
    private var files: Option[Seq[AddFile]] = None

    def of(snapshot: Snapshot): Seq[AddFile] = synchronized {
      if (files.isEmpty) {
        // A checksum may list the files, which saves a query.
        val listed = snapshot.checksumOpt.flatMap(_.allFiles).filter(_.forall(_.stats != null))
        files = listed.orElse(Some(snapshot.allFiles.collect().toIndexedSeq))
      }
      files.get
    }
  }

  private val listings = new WeakHashMap[Snapshot, Listing]

  /**
   * Returns the files that may have rows which meet `filters`, with their statistics. Filters on
   * partition columns are applied exactly. Returns `None` if Delta must choose the files.
   */
  def select(
      spark: SparkSession,
      snapshot: Snapshot,
      filters: Seq[Expression]): Option[Seq[AddFile]] = {
    val (sql, conjuncts) = (sqlOf(snapshot, filters), filters.flatMap(splitConjunctivePredicates))
    def isDeltas(own: Expression): Boolean = mayRuleOutFiles(own) ||
      DeltaTableUtils.isPredicatePartitionColumnsOnly(
        own,
        snapshot.metadata.partitionColumns,
        spark)
    val isExact = conjuncts.forall(own =>
      Splits.hasSubquery(own) || sql.condition(own).nonEmpty || !isDeltas(own))
    if (isExact) choose(spark, snapshot, "scan", conjuncts.flatMap(sql.condition)).map(_._1)
    else None
  }

  /**
   * Whether any part of `filter` compares a column or a field with constants, as file skipping can.
   */
  private def mayRuleOutFiles(filter: Expression): Boolean = filter.exists {
    case test: Predicate =>
      PartialFunction.cond(test.children.filterNot(_.foldable)) {
        case Seq(_: Attribute | _: GetStructField) => true
      }
    case _ => false
  }

  /** Returns the number of rows that meet `filters`, if the log alone determines it. */
  def count(spark: SparkSession, snapshot: Snapshot, filters: Seq[Expression]): Option[Long] = {
    val conditions = filters.flatMap(sqlOf(snapshot, filters).condition)
    if (conditions.size < filters.size) None
    else choose(spark, snapshot, "count", conditions).collect { case (Seq(), rows) => rows }
  }

  /** Whether it is known that no file has a deletion vector. */
  def lacksVectors(snapshot: Snapshot): Boolean =
    all(snapshot).exists(_.forall(_.deletionVector == null))

  private def all(snapshot: Snapshot): Option[Seq[AddFile]] =
    if (snapshot.checksumOpt.fold(snapshot.numOfFiles)(_.numFiles) > MaxFiles) None
    else
      Some(listings.synchronized(listings.computeIfAbsent(snapshot, _ => new Listing)).of(snapshot))

  /** Returns the files that must be read and, for a count, the matching rows in the other files. */
  private def choose(
      spark: SparkSession,
      snapshot: Snapshot,
      command: String,
      conditions: Seq[String]): Option[(Seq[AddFile], Long)] = all(snapshot).flatMap { files =>
    val job = Job(
      spark,
      snapshot.deltaLog,
      command,
      "settings" -> Map.empty,
      "state" -> Json.state(snapshot.protocol, snapshot.metadata),
      "condition" -> conditions.reduceOption(_ + " AND " + _),
      "files" -> files.map(Json.of)
    )
    try {
      val chosen = job.call("select files")
      Some(
        (
          Json.elements(chosen.get("places")).map(own => files(own.asInt)),
          chosen.get("counted").asLong))
    } catch { case _: WeirException => None }
  }

  /**
   * Returns a translator that omits CHAR columns, since Weir would pad them where Spark may not.
   */
  private def sqlOf(snapshot: Snapshot, filters: Seq[Expression]): NativeSql = {
    val columns = for {
      column <- filters.flatMap(_.references)
      field <- snapshot.schema.find(_.name == column.name)
      if !CharVarcharUtils
        .getRawType(field.metadata)
        .exists(_.catalogString.matches("(.*\\W)?char\\(.*"))
    } yield column.exprId -> (SqlText.name(column.name) -> column.dataType)
    new NativeSql(columns.toMap)
  }
}
