package weir.spark

import java.io.IOException
import java.net.URI
import java.util.concurrent.{Executors, LinkedBlockingQueue, Semaphore}
import java.util.concurrent.TimeUnit.MINUTES

import scala.concurrent.{Await, ExecutionContext, Future}
import scala.concurrent.duration.DurationInt

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs.{FSDataInputStream, FSInputStream, Path, RawLocalFileSystem}
import org.apache.spark.unsafe.Platform
import org.scalatest.funsuite.AnyFunSuite

/** Each byte of its files is its own offset. Its streams are not safe from several threads. */
class GatedFileSystem extends RawLocalFileSystem {
  override def getUri = URI.create("gated:///")

  /** The offset of each read that has begun. It then needs a permit to go on. */
  val begun = new LinkedBlockingQueue[Long]()
  val permits = new Semaphore(0)

  override def open(path: Path, bufferSize: Int) = new FSDataInputStream(new FSInputStream {
    private var position = 0L
    override def seek(offset: Long) = position = offset
    override def getPos = position
    override def seekToNewSource(offset: Long) = false
    override def read(): Int = { position += 1; (position - 1).toInt & 0xff }

    override def readFully(offset: Long, bytes: Array[Byte], start: Int, length: Int): Unit = {
      seek(offset)
      begun.put(offset)
      permits.acquire()
      if (offset == GatedFileSystem.BadOffset) throw new IOException("the disk is on fire")
      (start until start + length).foreach(index => bytes(index) = read().toByte)
    }
  })
}

object GatedFileSystem {
  val BadOffset = 1000000L
}

/** The callbacks for reading, called as native code calls them. */
class HadoopHostSuite extends AnyFunSuite {
  private def withFile(work: (HadoopHost, Long, GatedFileSystem) => Any): Unit = {
    val hadoop = new Configuration()
    hadoop.set("fs.gated.impl", classOf[GatedFileSystem].getName)
    val files = new Path("gated:///").getFileSystem(hadoop).asInstanceOf[GatedFileSystem]
    val host = new HadoopHost(hadoop)
    try work(host, host.open("gated:///file"), files)
    finally {
      host.close()
      files.close()
    }
  }

  private def assertReads(host: HadoopHost, read: Long, offset: Long, length: Int) = {
    val address = Platform.allocateMemory(length.toLong)
    try {
      assert(host.finishRead(read, address) == length)
      val found = (0 until length).map(index => Platform.getByte(null, address + index))
      assert(found == (0 until length).map(index => (offset + index).toByte))
    } finally {
      Platform.freeMemory(address)
      host.release(read)
    }
  }

  test("a read begins before anyone waits for it, and one that is abandoned in time never does") {
    withFile { (host, stream, files) =>
      val reads = Seq(7L, 20L, 30L).map(host.startRead(stream, _, 5))
      assert(files.begun.poll(1, MINUTES) == 7)
      host.release(reads(1))
      files.permits.release(3)
      assert(files.begun.poll(1, MINUTES) == 30)
      assertReads(host, reads(0), 7, 5)
      assertReads(host, reads(2), 30, 5)
    }
  }

  test("threads that share a stream each get their own bytes") {
    withFile { (host, stream, files) =>
      val pool = Executors.newFixedThreadPool(4)
      implicit val threads: ExecutionContext = ExecutionContext.fromExecutor(pool)
      files.permits.release(2000)
      val all = Future.traverse((1L to 2000L).toList) { offset =>
        Future(assertReads(host, host.startRead(stream, offset, 500), offset, 500))
      }
      try Await.result(all, 1.minute)
      finally pool.shutdown()
    }
  }

  test("a read's failure counts only once it is waited for") {
    withFile { (host, stream, files) =>
      def thrown = intercept[Exception](host.serving(throw new WeirException("native")))
      files.permits.release(2)
      val reads = Seq(GatedFileSystem.BadOffset, 1L).map(host.startRead(stream, _, 0))
      assert(reads.map(_ => files.begun.poll(1, MINUTES)).last == 1)
      assert(thrown.getMessage.contains("native"))
      assert(host.finishRead(reads.head, 0) == Native.Host.FAILED)
      assert(thrown.getMessage == "the disk is on fire")
    }
  }
}
