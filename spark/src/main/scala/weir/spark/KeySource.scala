package weir.spark

import org.apache.spark.SparkContext
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Alias, Attribute, BoundReference, Expression}
import org.apache.spark.sql.catalyst.plans.logical.Project
import org.apache.spark.sql.catalyst.plans.physical.Partitioning
import org.apache.spark.sql.execution.{QueryExecution, SparkPlan, UnaryExecNode}
import org.apache.spark.sql.execution.weir.HashedKeys

/**
 * The keys of one side of a join. They are collected once, on the driver, when a scan first needs
 * them.
 */
private[spark] sealed abstract class KeySource extends Serializable {
  protected def spark: SparkContext

  protected def collect(): Option[(Array[Array[Byte]], Long)]

  /** The keys as broadcast messages, with their count. `None` if they exceed the limits. */
  @transient lazy val keys: Option[(Broadcast[Array[Array[Byte]]], Long)] =
    collect().map { case (messages, count) => (spark.broadcast(messages), count) }

  protected def gather(
      rows: RDD[InternalRow],
      key: Expression): Option[(Array[Array[Byte]], Long)] = {
    // Keys may lie unevenly, but all tasks together must not flood the driver.
    val share = (4.0 / rows.getNumPartitions).min(1)
    val parts = rows.mapPartitions(own => Iterator(JoinFilters.encode(own, key, share))).collect()
    val (messages, counts) = parts.flatten.unzip
    Some((messages.flatten, counts.sum)).filter { case (all, count) =>
      parts.forall(_.nonEmpty) && count <= JoinFilters.MaxKeys &&
      all.map(_.length.toLong).sum <= JoinFilters.MaxBytes
    }
  }
}

/** Scans a table a second time, only to collect the distinct values of `key`. */
private[spark] class ScannedKeys(
    @transient private val original: WeirDeltaScanExec,
    key: Expression)
    extends KeySource {

  /** The scan without the filters that wait for a subquery. Omitting those can only add keys. */
  @transient private val scan = original.copy(
    output = original.output.filter(key.references.contains),
    partitionFilters = original.partitionFilters.filterNot(Splits.hasSubquery),
    joinFilters = original.joinFilters.filterNot(Splits.hasSubquery)
  )
  private val description = s"keys($key)"
  private val keySql = {
    val columns =
      ScanColumn.all(scan.replaced.scan).filter(own => scan.outputSet.contains(own.attribute))
    NativeSql.numbering(columns).value(key)
  }

  override protected def spark: SparkContext = scan.session.sparkContext

  override protected def collect(): Option[(Array[Array[Byte]], Long)] = {
    val distinct =
      scan.batches(Seq(Step.Project(keySql.toSeq), Step.Aggregate(1, Nil)), Seq(key.dataType))
    gather(
      distinct.mapPartitions(NativeBatches.rows),
      BoundReference(0, key.dataType, nullable = true))
  }

  override def toString: String = description

  override def equals(other: Any): Boolean = other match {
    case other: ScannedKeys =>
      (this eq other) || (keySql == other.keySql && scan.sameResult(other.scan))
    case _ => false
  }

  override def hashCode: Int = keySql.hashCode
}

/** Runs an aggregate and its HAVING once more, for the values of `key` in the groups that pass. */
private[spark] class GroupKeys(@transient private val having: SparkPlan, key: Expression)
    extends KeySource {

  /** Uses a copy of the logical plan, since planning sets tags on it. */
  @transient private val query = Project(Seq(Alias(key, "key")()), having.logicalLink.get.clone())

  override protected def spark: SparkContext = having.session.sparkContext

  override protected def collect(): Option[(Array[Array[Byte]], Long)] = {
    val rows = QueryExecution.prepareExecutedPlan(having.session, query).execute()
    gather(rows, BoundReference(0, key.dataType, nullable = true))
  }

  override def toString: String = s"groups($key)"

  override def equals(other: Any): Boolean = other match {
    case other: GroupKeys => (this eq other) || query.sameResult(other.query)
    case _ => false
  }

  override def hashCode: Int = key.dataType.hashCode
}

/** Reads the key at `index` from the hash table that a broadcast join builds. */
private[spark] class BroadcastKeys(buildKeys: Seq[Expression], index: Int) extends KeySource {

  /** The join's build side, which is final only once the plan is about to run. */
  @transient @volatile var exchange: Option[SparkPlan] = None

  override protected def spark: SparkContext = exchange.get.session.sparkContext

  override protected def collect(): Option[(Array[Array[Byte]], Long)] = exchange.flatMap { plan =>
    val (rows, key) = HashedKeys.of(plan, buildKeys, index)
    JoinFilters.encode(rows, key, 1)
  }

  override def toString: String = s"broadcast(${buildKeys(index)})"
}

/** Sits above a join's broadcast, and passes it to the scans that filter by its keys. */
private[spark] case class WeirJoinKeysExec(sources: Seq[BroadcastKeys], child: SparkPlan)
    extends UnaryExecNode {
  override def output: Seq[Attribute] = child.output

  override def outputPartitioning: Partitioning = child.outputPartitioning

  override protected def doPrepare(): Unit = sources.foreach(_.exchange = Some(child))

  override def doExecuteBroadcast[T](): Broadcast[T] = child.executeBroadcast()

  override protected def doExecute(): RDD[InternalRow] = child.execute()

  override protected def doCanonicalize(): SparkPlan = child.canonicalized

  override protected def withNewChildInternal(child: SparkPlan): SparkPlan = copy(child = child)
}
