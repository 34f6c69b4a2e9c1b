package weir.spark

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs.Path
import org.apache.spark.unsafe.Platform

/** Ranged reads through Hadoop, which brings every scheme and its credentials. */
private[spark] class HadoopFile(path: Path, override val size: Long, hadoop: Configuration)
    extends Native.File {
  private val stream = path.getFileSystem(hadoop).open(path)
  private var buffer = Array.emptyByteArray

  /** What a read threw, which cannot pass through native code. */
  var failure: Option[Throwable] = None

  override def read(offset: Long, address: Long, length: Long): Boolean =
    try {
      if (buffer.length < length) buffer = new Array[Byte](Math.toIntExact(length))
      stream.readFully(offset, buffer, 0, length.toInt)
      Platform.copyMemory(buffer, Platform.BYTE_ARRAY_OFFSET.toLong, null, address, length)
      true
    } catch {
      case error: Throwable =>
        failure = Some(error)
        false
    }

  def close(): Unit = stream.close()
}
