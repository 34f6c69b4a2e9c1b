package org.apache.spark.sql.execution.weir

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{BoundReference, Expression}
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.joins.{HashJoin, HashedRelation, LongHashedRelation}

/** Reads the keys of a join's hash table, which Spark exposes only inside its own package. */
object HashedKeys {

  /**
   * Returns the key rows of the broadcast hash table, and an expression that extracts the key at
   * `index` from them. Spark packs small integer keys into one BIGINT.
   */
  def of(
      broadcast: SparkPlan,
      buildKeys: Seq[Expression],
      index: Int): (Iterator[InternalRow], Expression) =
    broadcast.executeBroadcast[HashedRelation]().value.asReadOnlyCopy() match {
      case packed: LongHashedRelation =>
        (packed.keys(), HashJoin.extractKeyExprAt(buildKeys, index))
      case rows => (rows.keys(), BoundReference(index, buildKeys(index).dataType, nullable = true))
    }
}
