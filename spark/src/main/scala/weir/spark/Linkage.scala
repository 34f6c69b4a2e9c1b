package weir.spark

import org.apache.spark.sql.delta.actions.DeletionVectorDescriptor
import org.apache.spark.sql.delta.storage.dv.DeletionVectorStore
import org.apache.spark.sql.execution.datasources.{FileScanRDD, PartitionedFile}

/**
 * Checks during planning that the Spark and Delta methods which only tasks call exist. In a task it
 * would be too late to fall back.
 */
private[spark] object Linkage {
  private lazy val missing: Option[String] = Seq[(Class[_], String)](
    DeletionVectorDescriptor.getClass -> "deserializeFromBase64",
    classOf[DeletionVectorDescriptor] -> "absolutePath",
    classOf[DeletionVectorDescriptor] -> "inlineData",
    DeletionVectorStore.getClass -> "readRangeFromStream",
    classOf[FileScanRDD] -> "filePartitions",
    classOf[PartitionedFile] -> "otherConstantMetadataColumnValues"
  ).collectFirst {
    case (owner, name) if !owner.getMethods.exists(_.getName == name) => s"${owner.getName}.$name"
  }

  def check(): Unit = missing.foreach(method => throw new NoSuchMethodError(method))
}
