package weir.spark

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs.Path
import org.apache.spark.sql.delta.DeltaParquetFileFormat.{
  FILE_ROW_INDEX_FILTER_ID_ENCODED,
  FILE_ROW_INDEX_FILTER_TYPE
}
import org.apache.spark.sql.delta.actions.DeletionVectorDescriptor
import org.apache.spark.sql.delta.storage.dv.DeletionVectorStore
import org.apache.spark.sql.execution.datasources.PartitionedFile

/** A split's deletion vector, still serialized. Native code reads and applies it. */
private[spark] case class DeletionVector(
    payload: Array[Byte],
    cardinality: Long,
    keepsMembers: Boolean)

private[spark] object DeletionVector {

  /**
   * Loads the split's deletion vector, if it has one. `root` is the table's own folder, which
   * cannot be derived from the split because a clone's data files lie elsewhere.
   */
  def load(split: PartitionedFile, root: String, hadoop: Configuration): Option[DeletionVector] = {
    val values = split.otherConstantMetadataColumnValues
    (
      values.get(FILE_ROW_INDEX_FILTER_ID_ENCODED),
      values.get(FILE_ROW_INDEX_FILTER_TYPE).map(_.toString)) match {
      case (None, None) => None
      case (Some(encoded: String), Some(filter @ ("IF_CONTAINED" | "IF_NOT_CONTAINED"))) =>
        val descriptor = DeletionVectorDescriptor.deserializeFromBase64(encoded)
        Some(
          DeletionVector(
            payload(descriptor, root, hadoop),
            descriptor.cardinality,
            filter == "IF_NOT_CONTAINED"))
      case (_, filter) =>
        throw new WeirException(
          s"${split.toPath} has half a deletion vector, or the unknown filter type $filter")
    }
  }

  /** Delta checks a stored vector's size and checksum as it reads it. */
  private def payload(
      descriptor: DeletionVectorDescriptor,
      root: String,
      hadoop: Configuration): Array[Byte] =
    if (descriptor.cardinality == 0) Array.emptyByteArray
    else if (descriptor.storageType == DeletionVectorDescriptor.INLINE_DV_MARKER)
      descriptor.inlineData
    else {
      val path = descriptor.absolutePath(new Path(root))
      val stream = path.getFileSystem(hadoop).open(path)
      try {
        stream.seek(descriptor.offset.getOrElse(1).toLong)
        DeletionVectorStore.readRangeFromStream(stream, descriptor.sizeInBytes)
      } finally stream.close()
    }
}
