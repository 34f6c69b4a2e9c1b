package weir.spark

import java.util.concurrent.ThreadLocalRandom

import org.apache.spark.TaskContext
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{
  Attribute,
  Expression,
  Predicate,
  UnsafeProjection
}
import org.apache.spark.sql.execution.datasources.{FilePartition, PartitionedFile}

/**
 * Reads a share of a scan's splits with both readers, and fails on a difference.
 *
 * @param reference Spark's scan, which skips nothing, and whose columns are `referenceOutput`
 * @param condition the filter for Spark's rows, which the native scan has already applied
 * @param native the same scan without the filters of joins, whose columns are `output`
 */
private[spark] class Verifier(
    share: Double,
    reference: RDD[InternalRow],
    referenceOutput: Seq[Attribute],
    condition: Expression,
    native: ScanTask,
    output: Seq[Attribute])
    extends Serializable {

  /** Returns how many of `splits` it checked. */
  def checkSome(splits: Seq[PartitionedFile], context: TaskContext): Int = {
    val chosen = splits.filter(_ => ThreadLocalRandom.current().nextDouble() < share)
    chosen.foreach { split =>
      val sparks = reference.compute(FilePartition(0, Array(split)), context)
      val expected =
        NativeBatches.rows(sparks).filter(Predicate.create(condition, referenceOutput).eval)
      val found = new ScanShare(Seq(split), native, context).batches(output.map(_.dataType))
      val projected = expected.map(UnsafeProjection.create(output, referenceOutput))
      Verifier.difference(projected, NativeBatches.rows(found), output).foreach { difference =>
        throw new WeirException(s"Weir and Spark read ${split.toPath} differently: $difference")
      }
    }
    chosen.size
  }
}

private[spark] object Verifier {

  /**
   * Describes the first difference between the two readers' rows, if any. The text has no values,
   * since it ends up in logs.
   */
  def difference(
      expected: Iterator[InternalRow],
      found: Iterator[InternalRow],
      output: Seq[Attribute]): Option[String] = {
    def encoders: Seq[UnsafeProjection] =
      output.map(own => UnsafeProjection.create(Seq(own), output))
    val columns = output.zip(encoders.zip(encoders))
    val differences = expected.zipWithIndex.flatMap { case (sparks, number) =>
      if (!found.hasNext) Some(s"Weir has only $number rows")
      else {
        val ours = found.next()
        columns.collectFirst {
          case (column, (first, second)) if first(sparks) != second(ours) =>
            s"the column ${SqlText.name(column.name)} differs in row $number of the split's result"
        }
      }
    }
    differences.find(_ => true).orElse(Some("Weir has more rows").filter(_ => found.hasNext))
  }
}
