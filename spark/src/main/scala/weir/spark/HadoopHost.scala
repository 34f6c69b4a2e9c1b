package weir.spark

import java.io.{Closeable, FileNotFoundException}

import scala.collection.mutable
import scala.util.Try

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs.{FSDataInputStream, FSDataOutputStream, Path}
import org.apache.spark.unsafe.Platform

/** Gives native code its input, and its files through Hadoop, which brings every scheme's credentials. */
private[spark] class HadoopHost(
    hadoop: Configuration,
    input: Iterator[Array[Byte]] = Iterator.empty,
    metadata: Long => Array[Byte] = _ => null)
    extends Native.Host {
  private val streams = mutable.Map[Long, (Path, Closeable)]()
  private val created = mutable.Buffer[Path]()
  private var opened = 0L
  private var buffer = Array.emptyByteArray

  /** What a callback threw first, which cannot pass through native code. */
  private var failure: Option[Throwable] = None

  /** A file whose size is known, which spares asking the file system. */
  var expected: Option[(String, Long)] = None

  /** Runs a native call, and throws what a callback threw in place of the error that it caused. */
  def serving[T](call: => T): T =
    try call
    catch { case error: WeirException => throw failure.getOrElse(error) }

  override def open(location: String): Long = number {
    try register(location)(path => path.getFileSystem(hadoop).open(path))
    catch { case _: FileNotFoundException => Native.Host.ABSENT }
  }

  override def size(stream: Long): Long = number {
    val path = streams(stream)._1
    val known = expected.collect {
      case (location, size) if HadoopHost.path(location) == path => size
    }
    known.getOrElse(path.getFileSystem(hadoop).getFileStatus(path).getLen)
  }

  override def read(stream: Long, offset: Long, address: Long, length: Long): Long = number {
    streams(stream)._2
      .asInstanceOf[FSDataInputStream]
      .readFully(offset, room(length), 0, length.toInt)
    Platform.copyMemory(buffer, Platform.BYTE_ARRAY_OFFSET.toLong, null, address, length)
    length
  }

  override def create(location: String): Long = number {
    register(location) { path =>
      created += path
      path.getFileSystem(hadoop).create(path, false)
    }
  }

  override def write(stream: Long, address: Long, length: Long): Long = number {
    Platform.copyMemory(null, address, room(length), Platform.BYTE_ARRAY_OFFSET.toLong, length)
    streams(stream)._2.asInstanceOf[FSDataOutputStream].write(buffer, 0, length.toInt)
    length
  }

  override def finish(stream: Long): Long = number {
    streams.remove(stream).foreach(_._2.close())
    stream
  }

  override def release(stream: Long): Long = {
    streams.remove(stream).foreach(open => Try(open._2.close()))
    stream
  }

  override def delete(location: String): Long = number {
    remove(HadoopHost.path(location))
    0L
  }

  override def list(folder: String): Array[Byte] = bytes(listing(folder, isDeep = false))

  override def walk(folder: String): Array[Byte] = bytes(listing(folder, isDeep = true))

  override def metadataAt(version: String): Array[Byte] = bytes(metadata(version.toLong))

  override def nextInput(unused: String): Array[Byte] =
    bytes(if (input.hasNext) input.next() else Array.emptyByteArray)

  def close(): Unit = streams.keys.toList.foreach(release)

  /** For a task that failed. What cannot be removed is in no version, so VACUUM will take it. */
  def removeCreated(): Unit = {
    close()
    created.foreach(path => Try(remove(path)))
  }

  private def listing(folder: String, isDeep: Boolean): Array[Byte] = {
    val root = HadoopHost.path(folder)
    val files = root.getFileSystem(hadoop)
    def entries(path: Path, prefix: String): Option[Seq[Map[String, Any]]] = {
      val statuses =
        try Some(files.listStatus(path).toSeq.sortBy(_.getPath.getName))
        catch { case _: FileNotFoundException => None }
      statuses.map(_.flatMap { status =>
        val name = prefix + status.getPath.getName
        val kind = if (status.isSymlink) "link" else if (status.isDirectory) "folder" else "file"
        val inside = if (isDeep && kind == "folder") entries(status.getPath, s"$name/") else None
        val entry = Map[String, Any](
          "path" -> name,
          "kind" -> kind,
          "size" -> status.getLen,
          "millis" -> status.getModificationTime.max(0L))
        entry +: inside.getOrElse(Nil)
      })
    }
    Json.bytes(entries(root, "").orNull)
  }

  private def remove(path: Path): Unit = path.getFileSystem(hadoop).delete(path, false)

  private def register(location: String)(start: Path => Closeable): Long = {
    val path = HadoopHost.path(location)
    opened += 1
    streams(opened) = (path, start(path))
    opened
  }

  private def room(length: Long): Array[Byte] = {
    if (buffer.length < length) buffer = new Array[Byte](Math.toIntExact(length))
    buffer
  }

  private def number(work: => Long): Long = attempt(work).getOrElse(Native.Host.FAILED)

  private def bytes(work: => Array[Byte]): Array[Byte] = attempt(work).orNull

  private def attempt[T](work: => T): Option[T] =
    try Some(work)
    catch {
      case error: Throwable =>
        failure = failure.orElse(Some(error))
        None
    }
}

private[spark] object HadoopHost {

  /** Native code reads a local file directly, and knows one by its leading slash. */
  def location(path: Path): String =
    if (path.toUri.getScheme == "file") path.toUri.getPath else path.toString

  private def path(location: String): Path = new Path(
    if (location.startsWith("/")) s"file:$location" else location)
}
