package weir.spark

import java.io.IOException
import java.net.URI
import java.util.concurrent.ConcurrentLinkedQueue

import org.apache.hadoop.fs.{FSDataInputStream, FSInputStream, Path, RawLocalFileSystem}
import org.apache.spark.TaskContext

/** Local files under the scheme `watched`, which native code cannot open for itself. */
class WatchedFileSystem extends RawLocalFileSystem {
  override def getScheme = "watched"

  override def getUri = URI.create("watched:///")

  override def open(path: Path, bufferSize: Int) = {
    val stream = super.open(path, bufferSize)
    if (path.getName.endsWith(".bin"))
      WatchedFileSystem.vectorsInTasks.add(TaskContext.get() != null)
    if (path.getName.startsWith("part-") && TaskContext.get() != null)
      Option(WatchedFileSystem.atNextDataFile.poll()).foreach(_.run())
    if (WatchedFileSystem.failing && path.getName.startsWith("part-")) {
      stream.close()
      new FSDataInputStream(new FSInputStream {
        override def seek(position: Long) = ()
        override def getPos = 0L
        override def seekToNewSource(position: Long) = false
        override def read(): Int = throw new IOException("the disk is on fire")
      })
    } else stream
  }
}

object WatchedFileSystem {

  /** For each deletion vector file that was opened, whether that was inside a task. */
  val vectorsInTasks = new ConcurrentLinkedQueue[Boolean]()

  /** Each runs once, when a task opens a data file. */
  val atNextDataFile = new ConcurrentLinkedQueue[Runnable]()

  @volatile var failing = false
}
