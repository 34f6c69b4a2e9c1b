package weir.spark

import java.io.{Closeable, FileNotFoundException}
import java.nio.charset.StandardCharsets.UTF_8
import java.util.concurrent.{ConcurrentLinkedQueue, ExecutionException, FutureTask}
import java.util.concurrent.{LinkedBlockingQueue, ThreadPoolExecutor}
import java.util.concurrent.TimeUnit.SECONDS
import java.util.concurrent.atomic.{AtomicLong, AtomicReference}

import scala.collection.concurrent.TrieMap
import scala.util.Try

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs.{FSDataInputStream, FSDataOutputStream, Path}
import org.apache.spark.unsafe.Platform

/**
 * Supplies native code with its input messages, and with file access through Hadoop, which has the
 * credentials for every scheme. Any thread may call the file methods.
 */
private[spark] class HadoopHost(
    hadoop: Configuration,
    input: Iterator[Array[Byte]] = Iterator.empty,
    metadata: Long => Array[Byte] = _ => null)
    extends Native.Host {
  private val streams = TrieMap[Long, (Path, Closeable)]()
  private val reads = TrieMap[Long, FutureTask[Array[Byte]]]()
  private val created = new ConcurrentLinkedQueue[Path]()
  private val lastNumber = new AtomicLong()

  /** Each thread's bytes on their way to an output stream. */
  private val buffers = TrieMap[Thread, Array[Byte]]()

  /**
   * Reads ahead while the task decodes. The task's thread starts the reader thread, which therefore
   * has the same class loader and user. One thread is enough, since most streams serve one read at
   * a time.
   */
  private val reader = new ThreadPoolExecutor(
    0,
    1,
    HadoopHost.IdleSeconds,
    SECONDS,
    new LinkedBlockingQueue[Runnable](),
    (work: Runnable) => {
      val thread = new Thread(work, "weir-reader")
      thread.setDaemon(true)
      thread
    }
  )

  /** The first exception that a callback threw. It cannot propagate through native code. */
  private val thrown = new AtomicReference[Throwable]()

  /** The location and size of the file about to be read, which saves asking the file system. */
  @volatile var expected: Option[(String, Long)] = None

  /** Runs a native call. If a callback made it fail, throws that callback's own exception. */
  def serving[T](call: => T): T =
    try call
    catch { case error: WeirException => throw Option(thrown.get).getOrElse(error) }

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

  override def startRead(stream: Long, offset: Long, length: Long): Long = number {
    val file = streams(stream)._2.asInstanceOf[FSDataInputStream]
    val read = new FutureTask[Array[Byte]](() => {
      val bytes = new Array[Byte](Math.toIntExact(length))
      // Hadoop does not promise that every file system's streams are safe from several threads.
      file.synchronized(file.readFully(offset, bytes))
      bytes
    })
    val number = lastNumber.incrementAndGet()
    reads(number) = read
    reader.execute(read)
    number
  }

  override def finishRead(read: Long, address: Long): Long = number {
    val pending = reads(read)
    // If the read has not begun, run it on this thread instead of waiting for the queue.
    pending.run()
    val bytes =
      try pending.get()
      catch { case error: ExecutionException => throw error.getCause }
    val length = bytes.length.toLong
    Platform.copyMemory(bytes, Platform.BYTE_ARRAY_OFFSET.toLong, null, address, length)
    length
  }

  override def create(location: String): Long = number {
    register(location) { path =>
      created.add(path)
      path.getFileSystem(hadoop).create(path, false)
    }
  }

  override def write(stream: Long, address: Long, length: Long): Long = number {
    val buffer = room(length)
    Platform.copyMemory(null, address, buffer, Platform.BYTE_ARRAY_OFFSET.toLong, length)
    streams(stream)._2.asInstanceOf[FSDataOutputStream].write(buffer, 0, length.toInt)
    length
  }

  override def finish(stream: Long): Long = number {
    streams.remove(stream).foreach(_._2.close())
    stream
  }

  override def release(stream: Long): Long = {
    reads.remove(stream).foreach { read =>
      read.cancel(false)
      reader.remove(read)
    }
    streams.remove(stream).foreach { case (_, file) => file.synchronized(Try(file.close())) }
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

  override def failure(unused: String): Array[Byte] =
    Option(thrown.get).mkString.getBytes(UTF_8)

  /** Cancels the pending reads, and closes every stream that is still open. */
  def close(): Unit = {
    reader.shutdownNow()
    (reads.keys.toList ++ streams.keys).foreach(release)
  }

  /**
   * Deletes the files that a failed task created. Any that cannot be deleted are in no version of
   * the table, so VACUUM will remove them.
   */
  def removeCreated(): Unit = {
    close()
    created.forEach(path => Try(remove(path)))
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
    val number = lastNumber.incrementAndGet()
    streams(number) = (path, start(path))
    number
  }

  private def room(length: Long): Array[Byte] = {
    val thread = Thread.currentThread()
    if (!buffers.get(thread).exists(_.length >= length))
      buffers(thread) = new Array[Byte](Math.toIntExact(length))
    buffers(thread)
  }

  private def number(work: => Long): Long = attempt(work).getOrElse(Native.Host.FAILED)

  private def bytes(work: => Array[Byte]): Array[Byte] = attempt(work).orNull

  private def attempt[T](work: => T): Option[T] =
    try Some(work)
    catch {
      case error: Throwable =>
        thrown.compareAndSet(null, error)
        None
    }
}

private[spark] object HadoopHost {
  private val IdleSeconds = 10L

  /**
   * Converts a path to a native location. A local file becomes a bare absolute path, which native
   * code reads directly.
   */
  def location(path: Path): String =
    if (path.toUri.getScheme == "file") path.toUri.getPath else path.toString

  private def path(location: String): Path = new Path(
    if (location.startsWith("/")) s"file:$location" else location)
}
