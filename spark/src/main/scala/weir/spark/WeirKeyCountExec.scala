package weir.spark

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{
  Attribute,
  BindReferences,
  BoundReference,
  Cast,
  Expression,
  Literal,
  SortOrder,
  UnsafeProjection
}
import org.apache.spark.sql.catalyst.expressions.codegen.{
  CodeGenerator,
  CodegenContext,
  CodegenFallback,
  ExprCode,
  GenerateUnsafeProjection
}
import org.apache.spark.sql.catalyst.plans.physical.Partitioning
import org.apache.spark.sql.execution.{CodegenSupport, SparkPlan, UnaryExecNode}
import org.apache.spark.sql.types.{DataType, StringType, StructField, StructType}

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
    val counting =
      if (countedKeys.forall(key => isWhole(key.dataType))) countingRuns(context, counter)
      else adding(context, counter, boundKeys)
    s"$counting\n${consume(context, input)}"
  }

  private def adding(context: CodegenContext, counter: String, keys: Seq[Expression]): String = {
    val row = GenerateUnsafeProjection.createCode(context, withCount(keys))
    s"${row.code}\n$counter.add(${row.value});"
  }

  /**
   * Generates code that compares the keys with the last row's, and builds a row only if they differ.
   * A sort-merge join waits mostly for memory, and any work between its rows keeps those waits from
   * overlapping.
   */
  private def countingRuns(context: CodegenContext, counter: String): String = {
    val keys = boundKeys
    val values = keys.map(_.genCode(context))
    val parts = keys.zip(values).flatMap { case (key, value) =>
      Seq(CodeGenerator.javaType(key.dataType) -> value.value, "boolean" -> value.isNull)
    }
    val lasts = parts.map { case (javaType, _) => context.addMutableState(javaType, "last") }
    val pairs = lasts.zip(parts.map(_._2))
    // An outer join has several copies of this code, and each has its own counter.
    val hasLast = context.addMutableState("boolean", "hasLast")
    val evaluation = evaluateVariables(values)
    context.currentVars = values
    val evaluated = keys.zipWithIndex.map { case (key, index) =>
      BoundReference(index, key.dataType, key.nullable)
    }
    s"""$evaluation
       |if ($hasLast${pairs.map { case (last, own) => s" && $last == $own" }.mkString}) {
       |  $counter.repeat();
       |} else {
       |  ${adding(context, counter, evaluated)}
       |  $hasLast = true;
       |  ${pairs.map { case (last, own) => s"$last = $own;" }.mkString(" ")}
       |}""".stripMargin
  }

  /** Whether Java holds the type as an integer, whose `==` is its equality. */
  private def isWhole(dataType: DataType): Boolean =
    Set("byte", "short", "int", "long")(CodeGenerator.javaType(dataType))

  override protected def doExecute(): RDD[InternalRow] = {
    val (tally, keys) = (newTally(), withCount(boundKeys))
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

  private def boundKeys: Seq[Expression] = BindReferences.bindReferences(countedKeys, child.output)

  /** Appends the row count of 1 that `TaskCounter.add` expects. */
  private def withCount(keys: Seq[Expression]): Seq[Expression] = keys :+ Literal(1L)

  private def newTally(): Tally =
    Skew.register(
      session,
      place,
      StructType(keys.zip(countedKeys).map { case (key, counted) =>
        StructField(key.toString, counted.dataType)
      }))
}
