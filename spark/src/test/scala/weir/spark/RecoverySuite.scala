package weir.spark

import java.util.concurrent.atomic.AtomicInteger

import org.apache.spark.SparkException
import org.apache.spark.sql.DataFrame
import org.apache.spark.sql.functions.udf
import org.apache.spark.sql.weir.TestInternals
import org.apache.spark.storage.StorageLevel

object RecoverySuite {
  private val Keys = 100

  /** How many rows of the moving source have been computed. */
  private val computed = new AtomicInteger

  /** Selects the even keys in one computation, and the odd keys in the next. */
  private val isChosen =
    udf((id: Long) => (computed.getAndIncrement() / Keys + id) % 2 == 0).asNondeterministic()
}

/** A job whose shuffles or blocks are lost never commits a mix of two computations. */
class RecoverySuite extends SparkSuite {
  import RecoverySuite._

  private def cached(name: String) =
    spark.sparkContext.getPersistentRDDs.values.filter(_.name == name).map(_.id).toSeq

  private def pinned = cached(PinnedSource.Name)

  private def apply(table: String, events: DataFrame) = events.write
    .format("weir-autocdc")
    .options(Map("scd" -> "2", "keys" -> "id", "sequenceBy" -> "seq"))
    .save(table)

  /** Applies a moving source, with `fault` once its keys are known. Returns the changed keys. */
  private def changedKeys(fault: => Unit) = {
    val (table, ids) = (s"watched://${newFolder()}", spark.range(0, Keys.toLong, 1, 1))
    apply(table, ids.selectExpr("id", "1 AS seq"))
    computed.set(0)
    WatchedFileSystem.atNextDataFile.add(() => fault)
    apply(table, ids.where(isChosen(ids("id"))).selectExpr("id", "2 AS seq"))
    assert(WatchedFileSystem.atNextDataFile.isEmpty && pinned.isEmpty)
    val current = read(table).where("__END_AT IS NULL")
    assert(rowsOf(current.selectExpr("count(*)", "count(DISTINCT id)")) == Seq(s"($Keys, $Keys)"))
    current.where("seq = 2").collect().map(_.getLong(0).toInt).sorted.toSeq
  }

  test("AutoCDC computes its source once, though its shuffles are lost") {
    assert(changedKeys(TestInternals.loseShuffles()) == (0 until Keys by 2))
    assert(computed.get == Keys)
  }

  test("AutoCDC starts again when its pinned events are lost") {
    val changed = changedKeys {
      TestInternals.loseShuffles()
      pinned.foreach(TestInternals.loseBlock(_, 0))
    }
    assert(changed == (1 until Keys by 2))
  }

  test("a MERGE computes its source once, though its broadcast is lost") {
    val (table, ids) = (s"watched://${newFolder()}", spark.range(0, Keys.toLong, 1, 1))
    spark.range(0, Keys / 2L).selectExpr("id", "1 AS seq").write.format("delta").save(table)
    ids.where(isChosen(ids("id"))).selectExpr("id", "2 AS seq").createOrReplaceTempView("moving")
    computed.set(0)
    var lost = Seq.empty[Int]
    WatchedFileSystem.atNextDataFile.add { () =>
      lost = cached(JobRunner.BroadcastName)
      lost.foreach(TestInternals.loseBlock(_, 0))
    }
    spark.sql(s"""MERGE INTO delta.`$table` t USING moving s ON t.id = s.id
      WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *""")
    assert(lost.size == 1 && computed.get == Keys)
    assert(pinned.isEmpty && cached(JobRunner.BroadcastName).isEmpty)
    val changed = read(table).where("seq = 2").collect().map(_.getLong(0).toInt)
    assert(changed.sorted.toSeq == (0 until Keys by 2))
  }

  test("a rejected batch releases its pinned events") {
    intercept[WeirException](apply(newFolder(), spark.sql("SELECT int(NULL) AS id, 1 AS seq")))
    assert(pinned.isEmpty)
  }

  test("a pinned block that another attempt wrote counts as lost") {
    val source = spark.sparkContext.parallelize(Seq(Array[Byte](1)), 1)
    val error = PinnedSource.using(source, StorageLevel.DISK_ONLY) { events =>
      assert(events.messages.count() == 1)
      TestInternals.replaceBlock(source.id, 0, Array[Byte](2))
      intercept[SparkException](events.messages.count())
    }
    assert(PinnedSource.isLoss(error))
  }

  test("a shuffle notices that its readers saw two attempts at a task") {
    val messages = spark.sparkContext.parallelize(Seq(0 -> Array[Byte](7)), 1)
    val shuffle = new SingleAttemptShuffle("a task", messages, 2)
    def readPartition(index: Int) =
      TaskInputs(spark.sparkContext, _ => shuffle.output, Seq((None, Seq((0, index))))).count()
    assert(readPartition(0) == 1 && readPartition(1) == 0)
    shuffle.check()
    TestInternals.loseShuffles()
    readPartition(1)
    intercept[MixedAttempts](shuffle.check())
  }
}
