package weir.spark

import scala.reflect.ClassTag

import org.apache.arrow.c.{ArrowArrayStream, Data}
import org.apache.comet.{COMET_VERSION, CometConf, CometSparkSessionExtensions}
import org.apache.comet.rules.CometContribScanMarker
import org.apache.comet.serde.CometOperatorSerde
import org.apache.comet.shaded.arrow.memory.BufferAllocator
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.Attribute
import org.apache.spark.sql.comet.{CometPlan, CometScanWrapper}
import org.apache.spark.sql.comet.execution.arrow.CometNativeArrowSource
import org.apache.spark.sql.execution.{SparkPlan, UnaryExecNode}
import org.apache.spark.sql.internal.SQLConf

/**
 * The link to Comet 1.2, which [[CometFeed]] loads by name. None of the Comet hooks that it uses is
 * a stable interface.
 */
private[spark] class WeirCometLink extends CometLink {
  override def check(): Unit =
    if (!COMET_VERSION.startsWith("1.2.")) throw new LinkageError(s"this is Comet $COMET_VERSION")

  /** The method is private to Comet's package in Scala, and public on the JVM. */
  private val isLoaded =
    CometSparkSessionExtensions.getClass.getMethod("isCometLoaded", classOf[SQLConf])

  override def runsOperators(conf: SQLConf): Boolean =
    CometConf.COMET_EXEC_ENABLED
      .get(conf) && isLoaded.invoke(CometSparkSessionExtensions, conf) == true

  override def feed(scan: WeirDeltaScanExec): SparkPlan = WeirCometFeedExec(scan)
}

/** Passes each task's batches to Comet as an Arrow C stream, from which its native code pulls. */
private[spark] case class WeirCometFeedExec(child: SparkPlan)
    extends UnaryExecNode
    with CometFeedExec
    with CometPlan
    with CometContribScanMarker
    with CometNativeArrowSource {

  override def output: Seq[Attribute] = child.output

  override def supportsColumnar: Boolean = true

  override def scanHandler: CometOperatorSerde[_ <: SparkPlan] = CometScanWrapper

  override def doExecuteAsArrowStream(): RDD[ArrowArrayStream] = executeQuery {
    child
      .asInstanceOf[WeirDeltaScanExec]
      .shares(Nil)
      .map(own => ArrowArrayStream.wrap(own.stream()))
  }

  /**
   * Serves Comet's operators on the JVM, such as a union. The method's Scala signature names
   * Arrow's own classes, but its bytecode uses Comet's shaded ones, so the reader's factory is
   * cast.
   */
  override protected def mapToReaders[T: ClassTag](
      consume: (
          String,
          org.apache.arrow.memory.BufferAllocator => org.apache.arrow.vector.ipc.ArrowReader) => Iterator[
        T]): RDD[T] = {
    val (name, anyConsume) = (nodeName, consume.asInstanceOf[(String, Any) => Iterator[T]])
    doExecuteAsArrowStream().mapPartitions { streams =>
      anyConsume(name, (memory: BufferAllocator) => Data.importArrayStream(memory, streams.next()))
    }
  }

  override protected def doExecute(): RDD[InternalRow] =
    throw new IllegalStateException(s"$nodeName gives only batches")

  override protected def withNewChildInternal(child: SparkPlan): SparkPlan = copy(child = child)
}
