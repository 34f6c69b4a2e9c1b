package weir.spark

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{
  Attribute,
  BindReferences,
  Cast,
  Expression,
  Literal,
  SortOrder,
  UnsafeProjection
}
import org.apache.spark.sql.catalyst.expressions.codegen.{
  CodegenContext,
  CodegenFallback,
  ExprCode,
  GenerateUnsafeProjection
}
import org.apache.spark.sql.catalyst.plans.physical.Partitioning
import org.apache.spark.sql.execution.{CodegenSupport, SparkPlan, UnaryExecNode}
import org.apache.spark.sql.types.{StringType, StructField, StructType}

/** Hands each row's keys to a native counter. It is part of its stage's generated code. */
private[spark] case class WeirKeyCountExec(keys: Seq[Expression], place: String, child: SparkPlan)
    extends UnaryExecNode
    with CodegenSupport {
  override def output: Seq[Attribute] = child.output

  override def outputPartitioning: Partitioning = child.outputPartitioning

  override def outputOrdering: Seq[SortOrder] = child.outputOrdering

  override def supportCodegen: Boolean =
    !keys.exists(_.find(_.isInstanceOf[CodegenFallback]).nonEmpty)

  override def inputRDDs(): Seq[RDD[InternalRow]] = child.asInstanceOf[CodegenSupport].inputRDDs()

  override protected def doProduce(context: CodegenContext): String =
    child.asInstanceOf[CodegenSupport].produce(context, this)

  override def doConsume(context: CodegenContext, input: Seq[ExprCode], row: ExprCode): String = {
    val tally = context.addReferenceObj("tally", this.tally(context))
    val counter = context.addMutableState(
      classOf[TaskCounter].getName,
      "counter",
      name => s"$name = $tally.start(partitionIndex);",
      forceInline = true)
    context.currentVars = input
    val key = GenerateUnsafeProjection.createCode(context, boundKeys)
    s"${key.code}\n$counter.add(${key.value});\n${consume(context, input)}"
  }

  override protected def doExecute(): RDD[InternalRow] = {
    val (tally, keys) = (newTally(), boundKeys)
    child
      .execute()
      .mapPartitionsWithIndex(
        { (partition, rows) =>
          val (counter, keyOf) = (tally.start(partition), UnsafeProjection.create(keys))
          keyOf.initialize(partition)
          rows.map { row =>
            counter.add(keyOf(row))
            row
          }
        },
        preservesPartitioning = true
      )
  }

  override protected def withNewChildInternal(newChild: SparkPlan): SparkPlan =
    copy(child = newChild)

  /**
   * One tally for each code generation. An outer join generates its consumer's code several times,
   * and all the copies must count into the same tally.
   */
  @transient private lazy val tallies = new java.util.WeakHashMap[CodegenContext, Tally]()

  private def tally(context: CodegenContext): Tally =
    tallies.synchronized(tallies.computeIfAbsent(context, _ => newTally()))

  /** The keys to count. A key whose type native code cannot read is cast to a string. */
  private def countedKeys: Seq[Expression] = keys.map { key =>
    if (Fallback.unreadable(StructField("", key.dataType)).isEmpty) key
    else Cast(key, StringType, Some(conf.sessionLocalTimeZone))
  }

  /** The bound keys, followed by the row count of 1 that `TaskCounter.add` expects. */
  private def boundKeys: Seq[Expression] =
    BindReferences.bindReferences(countedKeys, child.output) :+ Literal(1L)

  private def newTally(): Tally =
    Skew.register(
      session,
      place,
      StructType(keys.zip(countedKeys).map { case (key, counted) =>
        StructField(key.toString, counted.dataType)
      }))
}
