package weir.spark

import org.apache.spark.SparkContext
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions._

/**
 * A join's key filter in the form that is sent to a scan's tasks.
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

/** Loads and encodes the filters with which a scan drops rows that a join would not match. */
private[spark] object JoinFilters {

  /** Every task gets all of a filter's keys, so a join side above these limits yields no filter. */
  val MaxKeys: Int = 1000000
  val MaxBytes: Int = 32 << 20

  /** Returns the key that `filter` tests, if it is one of Spark's runtime Bloom filters. */
  def bloomKey(filter: Expression): Option[Expression] = PartialFunction.condOpt(filter) {
    case BloomFilterMightContain(_, XxHash64(Seq(key), 42L)) => key
  }

  /**
   * Whether the filter comes from a join in the scan's own stage. Equal stages then have equal
   * keys, so the scan's canonical form can omit the filter.
   */
  def followsFromStage(filter: Expression): Boolean = PartialFunction.cond(filter) {
    case InJoinKeys(_, _: BroadcastKeys) => true
  }

  /** Waits for the filter's keys or Bloom filter. Returns `None` if there are too many keys. */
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

  /**
   * Encodes the `key` of each row into messages, and returns them with the row count. Returns
   * `None` if they exceed the fraction `share` of `MaxKeys` or `MaxBytes`.
   */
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
