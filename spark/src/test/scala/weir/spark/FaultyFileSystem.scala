package weir.spark

import java.io.{File, IOException}

import org.apache.hadoop.fs.{FSDataOutputStream, LocalFileSystem, Path}

/** Local files. A file `fail` or `die` in a table's folder makes the next data file there end so, once. */
class FaultyFileSystem extends LocalFileSystem {
  override def create(path: Path, overwrite: Boolean): FSDataOutputStream = {
    val stream = super.create(path, overwrite)
    def isAsked(fault: String) =
      path.getName.startsWith("part-") && new File(path.getParent.toUri.getPath, fault).delete()
    if (isAsked("die")) Runtime.getRuntime.halt(1)
    if (isAsked("fail")) {
      stream.writeBytes("PAR1")
      stream.close()
      throw new IOException("the disk is on fire")
    }
    stream
  }
}
