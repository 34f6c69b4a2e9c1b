package org.apache.spark.sql.execution.weir

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{BoundReference, Expression}
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.joins.{HashJoin, HashedRelation, LongHashedRelation}

/** Spark shows a join's hash table only inside its own package. */
object HashedKeys {

  /** The table's keys, and what reads the one at `place` from them. Small integers share one BIGINT. */
  def of(
      broadcast: SparkPlan,
      buildKeys: Seq[Expression],
      place: Int): (Iterator[InternalRow], Expression) =
    broadcast.executeBroadcast[HashedRelation]().value.asReadOnlyCopy() match {
      case packed: LongHashedRelation =>
        (packed.keys(), HashJoin.extractKeyExprAt(buildKeys, place))
      case rows => (rows.keys(), BoundReference(place, buildKeys(place).dataType, nullable = true))
    }
}
