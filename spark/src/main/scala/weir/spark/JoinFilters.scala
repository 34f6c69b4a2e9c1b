package weir.spark

import org.apache.spark.SparkContext
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions._

/**
 * A join's filter as a scan's tasks get it.
 *
 * @param messages rows of keys, or one of Spark's Bloom filters
 * @param count the number of those rows
 */
private[spark] case class LoadedKeys(
    key: Expression,
    isBloomFilter: Boolean,
    messages: Broadcast[Array[Array[Byte]]],
    count: Long)

/** Says that a join keeps a row only if `child` is among the keys of its other side. */
private[spark] case class InJoinKeys(child: Expression, source: KeySource)
    extends UnaryExpression
    with Predicate
    with Unevaluable {
  override def toString: String = s"$child IN $source"

  override protected def withNewChildInternal(child: Expression): Expression = copy(child = child)
}

private[spark] object JoinFilters {

  /** Each task gets all of a filter's keys, so a side with more, or with longer ones, gives none. */
  val MaxKeys: Int = 1000000
  val MaxBytes: Int = 32 << 20

  /** The value that one of Spark's own runtime filters tests. */
  def bloomKey(filter: Expression): Option[Expression] = PartialFunction.condOpt(filter) {
    case BloomFilterMightContain(_, XxHash64(Seq(key), 42L)) => key
  }

  /** Whether equal stages have equal keys there anyway, since the join is in the scan's stage. */
  def followsFromStage(filter: Expression): Boolean = PartialFunction.cond(filter) {
    case InJoinKeys(_, _: BroadcastKeys) => true
  }

  /** Waits for the filter's contents. `None` if there are too many. */
  def load(filter: Expression, spark: SparkContext): Option[LoadedKeys] = filter match {
    case InJoinKeys(key, source) =>
      source.keys.map { case (messages, count) =>
        LoadedKeys(key, isBloomFilter = false, messages, count)
      }
    case _ =>
      // A side with no rows has NULL for its Bloom filter.
      val bytes = Option(filter.children.head.eval().asInstanceOf[Array[Byte]])
      bloomKey(filter).map(LoadedKeys(_, bytes.nonEmpty, spark.broadcast(bytes.toArray), 0))
  }

  /** Rows of one key as messages, with their number. `None` if they exceed `share` of the limits. */
  def encode(
      rows: Iterator[InternalRow],
      key: Expression,
      share: Double): Option[(Array[Array[Byte]], Long)] = {
    var (count, bytes) = (0L, 0L)
    def fits: Boolean = count <= share * MaxKeys && bytes <= share * MaxBytes
    val project = UnsafeProjection.create(Seq(key))
    val counted = rows.map(project(_)).takeWhile { row =>
      count += 1
      bytes += row.getSizeInBytes
      fits
    }
    Some(RowMessages.of(counted).toArray).filter(_ => fits).map((_, count))
  }
}
