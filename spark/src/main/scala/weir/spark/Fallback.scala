package weir.spark

import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan
import org.apache.spark.sql.catalyst.trees.TreeNodeTag
import org.apache.spark.sql.delta.DeltaParquetFileFormat
import org.apache.spark.sql.delta.actions.Protocol
import org.apache.spark.sql.execution.{FileSourceScanExec, SparkPlan}
import org.apache.spark.sql.execution.datasources.{HadoopFsRelation, LogicalRelation}
import org.apache.spark.sql.execution.datasources.v2.BatchScanExec
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.types._

/** Decides which scans stay on Spark. That is always decided during planning, never in a task. */
private[spark] object Fallback {

  /** The tag that says why a Delta scan, an aggregate over one, or a statement stays on Spark. */
  val Reason: TreeNodeTag[String] = TreeNodeTag[String]("weir.fallback")

  val ReadsTheLog: String = "it reads the log"

  private val ReaderFeatures = Set(
    "catalogManaged",
    "catalogOwned-preview",
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantShredding",
    "variantShredding-preview",
    "variantType",
    "variantType-preview"
  )

  private val FlatTypes: Set[DataType] = Set(
    NullType,
    BooleanType,
    ByteType,
    ShortType,
    IntegerType,
    LongType,
    FloatType,
    DoubleType,
    StringType,
    BinaryType,
    DateType,
    TimestampType,
    TimestampNTZType)

  /**
   * Whether the scan has exactly Delta's file format. Class names are compared, because vendors
   * subclass the format and Delta may be absent. Scans of the log itself have the Parquet format.
   */
  def isDelta(scan: FileSourceScanExec): Boolean =
    scan.relation.fileFormat.getClass.getName == "org.apache.spark.sql.delta.DeltaParquetFileFormat"

  /**
   * Whether the plan or one of its subqueries reads a Delta table, with a supported Delta version.
   * It compares class names, as `isDelta` does.
   */
  def readsDelta(plan: LogicalPlan): Boolean = (plan +: plan.subqueriesAll).exists(_.exists {
    case read: LogicalRelation =>
      PartialFunction.cond(read.relation) { case files: HadoopFsRelation =>
        files.location.getClass.getName == "org.apache.spark.sql.delta.files.TahoeLogFileIndex"
      }
    case _ => false
  }) && oldDelta.isEmpty

  /** Records a fallback reason for scans that involve Delta but do not have its file format. */
  def explainOtherScan(plan: SparkPlan): Unit = plan match {
    case scan: FileSourceScanExec
        if scan.relation.location.getClass.getName.endsWith("DeltaLogFileIndex") =>
      // Every query has scans of the log, so they get no warning.
      scan.setTagValue(Reason, ReadsTheLog)
    case scan: FileSourceScanExec if scan.relation.fileFormat.getClass.getName.contains("Delta") =>
      record(scan, s"its file format is ${scan.relation.fileFormat.getClass.getName}")
    case scan: BatchScanExec if scan.scan.getClass.getName.startsWith("io.delta.") =>
      record(scan, "it uses Delta's DataSource V2 connector")
    case _ =>
  }

  /** Tags the node with the reason why it stays on Spark, and logs each distinct warning once. */
  def record(scan: SparkPlan, reason: String, what: String = "a Delta scan"): Unit = {
    scan.setTagValue(Reason, reason)
    Availability.warnOnce(s"Weir leaves $what to Spark: $reason")
  }

  /** Returns why this Delta scan must stay on Spark, or `None` if Weir can run it. */
  def reason(scan: FileSourceScanExec): Option[String] = {
    val format = scan.relation.fileFormat.asInstanceOf[DeltaParquetFileFormat]
    val obstacles = Seq(
      scan.logicalLink.exists(_.isStreaming) -> "it is part of a stream",
      scan.relation.bucketSpec.nonEmpty -> "the table is bucketed",
      scan.relation.location.getClass.getName.contains(".sharing.") -> "the table is shared"
    )
    oldDelta
      .orElse(obstacles.collectFirst { case (true, reason) => reason })
      .orElse(unknownFeatures(format.protocol))
      .orElse(setting(scan.relation.options, scan.session))
      .orElse(scan.requiredSchema
        .flatMap(field => unknownColumn(field, format).orElse(unreadable(field)))
        .headOption)
  }

  def oldDelta: Option[String] =
    Some("Delta is older than 3.3").filter(_ => io.delta.VERSION.matches("([12]|3\\.[0-2])\\..*"))

  def unknownFeatures(protocol: Protocol): Option[String] =
    (protocol.readerFeatureNames -- ReaderFeatures).headOption.map(name =>
      s"the table has the reader feature $name")

  /** Returns a fallback reason if a session setting or a read option changes how files are read. */
  def setting(options: Map[String, String], spark: SparkSession): Option[String] = {
    val conf = spark.sessionState.conf
    def option(name: String): Option[String] =
      options.collectFirst {
        case (key, value) if key.equalsIgnoreCase(name) => value
      }
    val encryption = "parquet.crypto.factory.class"
    val hadoop = spark.sparkContext.hadoopConfiguration
    Seq(
      option("ignoreCorruptFiles").fold(conf.ignoreCorruptFiles)(
        _.toBoolean) -> "ignoreCorruptFiles",
      option("ignoreMissingFiles").fold(conf.ignoreMissingFiles)(
        _.toBoolean) -> "ignoreMissingFiles",
      !conf.parquetVectorizedReaderEnabled -> SQLConf.PARQUET_VECTORIZED_READER_ENABLED.key,
      !conf.parquetVectorizedReaderNestedColumnEnabled -> SQLConf.PARQUET_VECTORIZED_READER_NESTED_COLUMN_ENABLED.key,
      conf.legacyParquetNanosAsLong -> SQLConf.LEGACY_PARQUET_NANOS_AS_LONG.key,
      conf.isParquetINT96TimestampConversion -> SQLConf.PARQUET_INT96_TIMESTAMP_CONVERSION.key,
      conf.ignoreMissingParquetFieldId -> SQLConf.IGNORE_MISSING_PARQUET_FIELD_ID.key,
      conf.caseSensitiveAnalysis -> SQLConf.CASE_SENSITIVE.key,
      (option(encryption).nonEmpty || conf.contains(encryption) || hadoop.get(
        encryption) != null) -> encryption
    ).collectFirst { case (true, name) => s"$name is set" }
  }

  /**
   * Returns a fallback reason for a generated metadata column that Weir cannot produce. Row
   * tracking's columns are marked as generated too, but they are simply read from the file.
   */
  private def unknownColumn(field: StructField, format: DeltaParquetFileFormat): Option[String] = {
    val generated = field.metadata.contains("__file_source_generated_metadata_col")
    val stored = format.metadata.configuration.exists { case (key, name) =>
      key.startsWith("delta.rowTracking.materialized") && name == field.name
    }
    Some(s"it asks for the metadata column ${field.name}").filter(_ =>
      generated && !stored && Role.of(field) == Role.Data)
  }

  /** Returns why Weir cannot read this field or one nested in it, or `None` if it can. */
  def unreadable(field: StructField): Option[String] = {
    def within(dataType: DataType): Option[String] = dataType match {
      case struct: StructType => struct.flatMap(unreadable).headOption
      case array: ArrayType => within(array.elementType)
      case map: MapType => within(map.keyType).orElse(within(map.valueType))
      case _: DecimalType => None
      case flat if FlatTypes(flat) => None
      case other => Some(s"column ${field.name} has the type ${other.catalogString}")
    }
    if (field.metadata.contains("__VARIANT_METADATA_KEY")) Some("it extracts from a variant")
    else if (field.metadata.contains("EXISTS_DEFAULT"))
      Some(s"column ${field.name} has a default for old rows")
    else within(field.dataType)
  }
}
