package weir.spark

import java.util.Locale

import org.apache.hadoop.fs.Path
import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.catalyst.analysis.EliminateSubqueryAliases
import org.apache.spark.sql.catalyst.catalog.CatalogTable
import org.apache.spark.sql.catalyst.plans.logical.View
import org.apache.spark.sql.delta.{DeltaLog, OptimisticTransaction}
import org.apache.spark.sql.delta.actions.{Action, AddCDCFile, AddFile, Metadata, RemoveFile}
import org.apache.spark.sql.delta.files.TahoeFileIndex
import org.apache.spark.sql.delta.hooks.AutoCompact
import org.apache.spark.sql.execution.datasources.{HadoopFsRelation, LogicalRelation}

/** Finds the Delta table that the options of a reader or a writer name. */
private[spark] object Tables {
  case class Found(log: DeltaLog, catalog: Option[CatalogTable], otherOptions: Map[String, String])

  /**
   * Finds the table by the option `path` or `table`, exactly one of which must be set. Option names
   * are case-insensitive.
   */
  def find(spark: SparkSession, anyCase: Map[String, String]): Found = {
    Availability.requireUsable()
    val options = lowerCase(anyCase)
    val others = options -- Seq("path", "table", "checkpointlocation", "queryname")
    (options.get("path"), options.get("table")) match {
      case (Some(path), None) => Found(DeltaLog.forTable(spark, new Path(path)), None, others)
      case (None, Some(name)) => named(spark, name).copy(otherOptions = others)
      case _ =>
        throw new WeirException("give a Delta table's path, or its name as the option table")
    }
  }

  def lowerCase(options: Map[String, String]): Map[String, String] =
    options.toSeq.map { case (name, value) => name.toLowerCase(Locale.ROOT) -> value }.toMap

  /**
   * Returns a commit's tags: Weir's version and, under row tracking, that row ids are preserved.
   */
  def commitTags(metadata: Metadata): Map[String, String] = {
    val tracksRows = metadata.configuration.get("delta.enableRowTracking").exists(_.toBoolean)
    Map("weir.version" -> Availability.built("version")) ++
      Some("delta.rowTracking.preserved" -> "true").filter(_ => tracksRows)
  }

  /**
   * Registers auto compaction if the commit adds a new file, as Delta's writer does. The hook
   * itself checks whether it is enabled.
   */
  def compactAfterCommit(txn: OptimisticTransaction, actions: Seq[Action]): Unit = {
    val removed = actions.collect { case file: RemoveFile => file.path }.toSet
    val hasNewFile = actions.exists {
      case file: AddFile => !removed(file.path)
      case other => other.isInstanceOf[AddCDCFile]
    }
    if (hasNewFile) txn.registerPostCommitHook(AutoCompact)
  }

  private def named(spark: SparkSession, name: String): Found = {
    val plan = EliminateSubqueryAliases(spark.table(name).queryExecution.analyzed)
    val relation = plan.collectFirst {
      case relation: LogicalRelation if !plan.isInstanceOf[View] => relation
    }
    val found = relation.map(own => (own.relation, own.catalogTable)).collect {
      case (files: HadoopFsRelation, catalog) => (files.location, catalog)
    }
    found
      .collect { case (index: TahoeFileIndex, catalog) =>
        Found(index.deltaLog, catalog, Map.empty)
      }
      .getOrElse(throw new WeirException(s"$name is not a Delta table"))
  }
}
