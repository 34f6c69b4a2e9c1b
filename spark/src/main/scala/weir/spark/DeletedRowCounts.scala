package weir.spark

import scala.util.Try

import org.apache.spark.sql.delta.{Snapshot, VersionChecksum}
import org.apache.spark.sql.delta.actions.AddFile
import org.apache.spark.sql.delta.commands.DeletionVectorUtils
import org.apache.spark.sql.delta.stats.DeletedRecordCountsHistogram

/**
 * Delta's commit derives its checksum from the last one. If that lacks the counts of deleted rows,
 * as it does once deletion vectors are switched on, Delta runs three Spark jobs to find them. On a
 * small table, those take as long as a statement does.
 */
private[spark] object DeletedRowCounts {

  /** Delta's protocol fixes this. */
  private val HistogramBins = 10

  /** Runs `work` with `snapshot`, or with an equal one whose checksum has the counts. */
  def supplying[T](snapshot: Snapshot)(work: Snapshot => T): T = {
    val areMissing = DeletionVectorUtils.deletionVectorsReadable(snapshot) &&
      snapshot.checksumOpt.forall(_.numDeletedRecordsOpt.isEmpty)
    (if (areMissing) counted(snapshot) else None) match {
      case None =>
        if (areMissing) countAhead(snapshot)
        work(snapshot)
      case Some(own) =>
        // The log does not know this snapshot, and so would not free a state that Delta cached.
        try work(own)
        finally own.uncache()
    }
  }

  /** Returns `None` unless the checksum lists the files, and has the fields of the build's Delta. */
  private def counted(snapshot: Snapshot): Option[Snapshot] =
    try
      for (checksum <- snapshot.checksumOpt; files <- checksum.allFiles) yield {
        import snapshot.{deltaLog, logSegment, path, version}
        new Snapshot(path, version, logSegment, deltaLog, Some(withCounts(checksum, files)))
      }
    catch { case _: LinkageError => None }

  private def withCounts(checksum: VersionChecksum, files: Seq[AddFile]): VersionChecksum = {
    val deleted = files.map(file => Option(file.deletionVector).fold(0L)(_.cardinality))
    val histogram = new DeletedRecordCountsHistogram(new Array[Long](HistogramBins))
    deleted.foreach(histogram.insert)
    checksum.copy(
      numDeletedRecordsOpt = Some(deleted.sum),
      numDeletionVectorsOpt = Some(files.count(_.deletionVector != null).toLong),
      deletedRecordCountsHistogramOpt = Some(histogram)
    )
  }

  /**
   * Starts Delta's jobs in the background, so that they overlap the statement. A failure is ignored
   * here, since it recurs in the commit.
   */
  private def countAhead(snapshot: Snapshot): Unit = {
    val thread = new Thread(() => { Try(snapshot.numDeletedRecordsOpt); () }, "weir-state")
    thread.setDaemon(true)
    thread.start()
  }
}
