//! Each table property and session setting that could concern a write, and what Weir does about it.

use Treatment::{Harmless, Obeyed, Refused, RefusedInStatements, RefusedWithoutSpark};
use ValueForm::{Any, AtLeast, Codec, Duration, Flag, Integer, OneOf, Size};

use crate::properties::{CHANGE_FEED, FORMER_CHANGE_FEED, ICEBERG_COMPAT, PROTECTED_BEFORE};

/// Whether a write obeys a setting, can ignore it, or must refuse it.
#[derive(Debug, Clone, Copy)]
pub enum Treatment {
    /// Weir obeys the setting. A value of another form is refused, so that a misspelling never means "off".
    Obeyed(ValueForm),
    /// Weir ignores the setting, because every reader gets the same rows and history either way.
    Harmless,
    /// Weir refuses to write, unless the setting has one of these values.
    Refused(&'static [&'static str]),
    /// Like `Refused`, but only for UPDATE, DELETE and MERGE, whose expressions the session would evaluate.
    RefusedInStatements(&'static [&'static str]),
    /// Outside Spark, Weir refuses to write unless the value is empty. Under Spark, Delta obeys it after the commit.
    RefusedWithoutSpark,
}

/// The form that a setting's value must have.
#[derive(Debug, Clone, Copy)]
pub enum ValueForm {
    Any,
    Flag,
    Integer,
    AtLeast(i64),
    OneOf(&'static [&'static str]),
    Size,
    Duration,
    Codec,
}

/// Enables auto compaction after a write.
pub const AUTO_COMPACT: &str = "delta.autoOptimize.autoCompact";
/// The former key for auto compaction.
pub const AUTO_OPTIMIZE: &str = "delta.autoOptimize";
pub const CODEC: &str = "delta.parquet.compression.codec";
/// The prefix of the properties that hold CHECK constraints. The constraint's name follows it.
pub const CONSTRAINT_PREFIX: &str = "delta.constraints.";
pub const MANIFESTS: &str = "delta.compatibility.symlinkFormatManifest.enabled";
pub const ROW_TRACKING: &str = "delta.enableRowTracking";
pub const STATISTICS_COLUMNS: &str = "delta.dataSkippingStatsColumns";
/// If either property is true, data files store the partition columns too.
pub const STORED_PARTITIONS: [&str; 2] =
    ["delta.writePartitionColumnsToParquet", "delta.enableMaterializePartitionColumnsFeature"];
pub const STRING_PREFIX: &str = "delta.dataSkippingStringPrefixLength";
pub const TARGET_SIZE: &str = "delta.targetFileSize";
pub const TYPE_WIDENING: &str = "delta.enableTypeWidening";

pub const COLLECT_STATISTICS: &str = "spark.databricks.delta.stats.collect";
pub const DELETE_VECTORS: &str = "spark.databricks.delta.delete.deletionVectors.persistent";
pub const MAX_RECORDS: &str = "spark.sql.files.maxRecordsPerFile";
pub const SESSION_CODEC: &str = "spark.sql.parquet.compression.codec";
pub const MERGE_VECTORS: &str = "spark.databricks.delta.merge.deletionVectors.persistent";
pub const UPDATE_VECTORS: &str = "spark.databricks.delta.update.deletionVectors.persistent";

const ALWAYS: &[&str] = &[];
const FALSE: &[&str] = &["false"];
const TRUE: &[&str] = &["true"];
const TODAYS_CALENDAR: &[&str] = &["corrected", "exception"];

const BY_DELTA: &str = "Delta applies it when it commits, or afterwards";
const ENCRYPTS: &str = "Weir would write the rows without encryption";
const FOR_CLEANUP: &str = "It concerns a cleanup that only other engines do";
const FOR_SPEED: &str = "It only tunes the layout of files for speed";
const JULIAN: &str = "Weir writes today's calendar, and reads the one that each file declares";
const NO_EFFECT: &str = "It changes neither expressions nor files";

/// Each key pattern, with its treatment and the reason. Keys match in any letter case, a trailing `*` matches any
/// suffix, and the first matching row decides. A key that matches no row is the user's own.
#[rustfmt::skip]
pub const SETTINGS: &[(&str, Treatment, &str)] = &[
    // Table properties: rules, and what the log records.
    ("delta.appendOnly", Obeyed(Flag), "No row is changed or removed"),
    ("delta.constraints.*", Obeyed(Any), "Written rows are checked"),
    (CHANGE_FEED, Obeyed(Flag), "Change files are written"),
    (FORMER_CHANGE_FEED, Obeyed(Flag), "It is the change feed's former key"),
    ("delta.enableDeletionVectors", Obeyed(Flag), "Rows are retired by deletion vectors"),
    (ROW_TRACKING, Obeyed(Flag), "Rewritten rows keep their ids"),
    ("delta.rowTracking.*", Obeyed(Any), "They name the hidden columns"),
    ("delta.rowTrackingSuspended", Obeyed(Flag), "New files get no row ids"),
    ("delta.enableInCommitTimestamps", Obeyed(Flag), "Commits carry a rising timestamp"),
    ("delta.inCommitTimestampEnablement*", Obeyed(Integer), "Earlier commits go by file times"),
    ("delta.columnMapping.mode", Obeyed(OneOf(&["none", "name", "id"])), "Files have physical names"),
    ("delta.columnMapping.maxColumnId", Obeyed(AtLeast(0)), "A new column takes the next id"),
    (TYPE_WIDENING, Obeyed(Flag), "Files are written in the widened types"),
    ("delta.isolationLevel", Harmless, "Weir's commits are serializable, the strictest level"),
    ("delta.minReaderVersion", Harmless, "The protocol action decides"),
    ("delta.minWriterVersion", Harmless, "The protocol action decides"),
    ("delta.feature.*", Harmless, "The protocol action decides"),
    ("delta.ignoreProtocolDefaults", Harmless, "It concerns only the creation of a table"),
    ("delta.lastUpdateVersion", Harmless, "It is a note for the Hive metastore"),
    ("delta.lastCommitTimestamp", Harmless, "It is a note for the Hive metastore"),
    ("delta.coordinatedCommits.commitCoordinator*", Refused(&["", "{}"]), "Weir commits without a coordinator"),
    ("delta.coordinatedCommits.*", Harmless, "They mean nothing without a coordinator"),
    ("delta.redirect*", Refused(&[""]), "Weir would write to the place that the table has left"),

    // Table properties: new files.
    (CODEC, Obeyed(Codec), "It compresses data files and checkpoints, and overrides the session"),
    (TARGET_SIZE, Obeyed(Size), "A file ends at about this size"),
    ("delta.randomizeFilePrefixes", Obeyed(Flag), "Files go in random folders"),
    ("delta.randomPrefixLength", Obeyed(AtLeast(1)), "It is the length of those folders' names"),
    (STORED_PARTITIONS[0], Obeyed(Flag), "Data files hold the partition columns"),
    (STORED_PARTITIONS[1], Obeyed(Flag), "Data files hold the partition columns"),
    ("delta.dataSkippingNumIndexedCols", Obeyed(AtLeast(-1)), "That many columns have statistics"),
    (STATISTICS_COLUMNS, Obeyed(Any), "Those columns have statistics"),
    (STRING_PREFIX, Obeyed(AtLeast(0)), "The bounds of strings are cut to this length"),
    ("delta.parquet.format.version", Harmless, "Every version admits the first version's pages"),
    ("delta.parquet.vorder.*", Harmless, FOR_SPEED),
    ("delta.autoOptimize.optimizeWrite", Harmless, FOR_SPEED),
    ("delta.tuneFileSizesForRewrites", Harmless, FOR_SPEED),
    ("delta.enableVariantShredding", Harmless, "It permits shredding, and does not require it"),
    ("delta.encryption.*", Refused(ALWAYS), ENCRYPTS),

    // Table properties: after the commit.
    ("delta.checkpointInterval", Obeyed(AtLeast(1)), "A checkpoint follows that many commits"),
    ("delta.checkpointPolicy", Obeyed(OneOf(&["classic", "v2"])), "It is the checkpoint's format"),
    ("delta.checkpoint.writeStatsAsJson", Obeyed(Flag), "A checkpoint has `stats`"),
    ("delta.checkpoint.writeStatsAsStruct", Obeyed(Flag), "A checkpoint has `stats_parsed`"),
    (AUTO_COMPACT, Obeyed(OneOf(&["true", "false", "auto", "legacy"])), "Small files are merged"),
    (AUTO_OPTIMIZE, Obeyed(Flag), "It is auto compaction's former key"),
    (MANIFESTS, Obeyed(Flag), "The manifests are written again"),
    ("delta.compatibility.*", Refused(FALSE), "Weir does not know which other readers it serves"),
    ("delta.universalFormat.enabledFormats", RefusedWithoutSpark, "Weir writes no Iceberg or Hudi metadata, so their readers would see old rows. Use Spark"),
    ("delta.universalFormat.*", Harmless, "They mean nothing without an enabled format"),
    (ICEBERG_COMPAT, Obeyed(Flag), "Files hold partition columns, and the ids of lists' and maps' parts"),
    ("delta.enableIcebergCompat*", Refused(FALSE), "Weir's files do not keep Iceberg's rules"),
    ("delta.enableIcebergWriterCompat*", Refused(FALSE), "Weir's files do not keep Iceberg's rules"),
    ("delta.castIcebergTimeType", Harmless, "It concerns only a conversion from Iceberg"),
    ("delta.ignoreIcebergBucketPartition", Harmless, "It concerns only a conversion from Iceberg"),

    // Table properties: retention. A duration that Weir cannot read keeps everything.
    ("delta.deletedFileRetentionDuration", Obeyed(Duration), "VACUUM and checkpoints keep removed files"),
    ("delta.setTransactionRetentionDuration", Obeyed(Duration), "An older batch id is forgotten"),
    ("delta.logRetentionDuration", Obeyed(Duration), "VACUUM keeps the log for that long"),
    ("delta.enableExpiredLogCleanup", Obeyed(Flag), "When it is false, VACUUM keeps the whole log"),
    ("delta.checkpointRetentionDuration", Harmless, FOR_CLEANUP),
    ("delta.sampleRetentionDuration", Harmless, FOR_CLEANUP),
    ("delta.enableFullRetentionRollback", Harmless, FOR_CLEANUP),
    ("delta.dropFeatureTruncateHistory.retentionDuration", Harmless, FOR_CLEANUP),
    (PROTECTED_BEFORE, Obeyed(AtLeast(0)), "The log before that version is cleaned whole or not at all"),
    ("delta.*", Harmless, "A new duty of writers comes with a writer feature, which Weir refuses"),

    // Session settings: new files.
    (SESSION_CODEC, Obeyed(Codec), "It compresses data files"),
    (MAX_RECORDS, Obeyed(Integer), "No file has more rows, if it is positive"),
    (UPDATE_VECTORS, Obeyed(Flag), "When it is false, UPDATE rewrites files"),
    (MERGE_VECTORS, Obeyed(Flag), "When it is false, MERGE rewrites files"),
    (DELETE_VECTORS, Obeyed(Flag), "When it is false, DELETE rewrites files"),
    (COLLECT_STATISTICS, Obeyed(Flag), "When it is false, no column has statistics"),
    ("spark.sql.parquet.datetimeRebaseMode*", Refused(TODAYS_CALENDAR), JULIAN),
    ("spark.sql.parquet.int96RebaseMode*", Refused(TODAYS_CALENDAR), JULIAN),
    ("spark.sql.legacy.parquet.datetimeRebaseMode*", Refused(TODAYS_CALENDAR), JULIAN),
    ("spark.sql.legacy.parquet.int96RebaseMode*", Refused(TODAYS_CALENDAR), JULIAN),
    ("spark.sql.legacy.parquet.*", Refused(FALSE), "Weir reads and writes only today's Parquet types"),
    ("spark.sql.parquet.writeLegacyFormat", Refused(FALSE), "Weir writes only the standard layouts"),
    ("spark.sql.parquet.outputTimestampType", Refused(&["int96", "timestamp_micros"]), "Weir keeps microseconds"),
    ("spark.databricks.delta.write.dataFilesToSubdir", Refused(FALSE), "Weir's files would lie outside that folder"),
    ("parquet.crypto.factory.class", Refused(&[""]), ENCRYPTS),
    ("parquet.encryption.column.keys", Refused(&[""]), ENCRYPTS),
    ("parquet.encryption.footer.key", Refused(&[""]), ENCRYPTS),
    ("parquet.encryption.uniform.key", Refused(&[""]), ENCRYPTS),
    ("parquet.encryption.*", Harmless, "They mean nothing without a key or a crypto factory"),
    ("parquet.compression", Harmless, "Spark overrides it with its own setting"),
    ("parquet.*", Harmless, FOR_SPEED),
    ("spark.databricks.delta.optimizeWrite.*", Harmless, FOR_SPEED),

    // Session settings: the commit.
    ("spark.databricks.delta.autoCompact.*", Obeyed(Any), BY_DELTA),
    ("spark.databricks.delta.commitInfo.userMetadata", Obeyed(Any), BY_DELTA),
    ("spark.databricks.delta.properties.defaults.*", Obeyed(Any), BY_DELTA),
    ("spark.databricks.delta.write.txn*", Obeyed(Any), BY_DELTA),

    // Session settings: expressions.
    ("spark.sql.decimalOperations.allowPrecisionLoss", RefusedInStatements(TRUE), "Weir's decimals follow the default"),
    ("spark.sql.mapKeyDedupPolicy", RefusedInStatements(&["exception"]), "Weir fails on a repeated map key"),
    ("spark.databricks.delta.convertEmptyToNullForStringPartitionCol", RefusedInStatements(TRUE), "Weir checks an empty partition value as NULL"),
    ("spark.databricks.delta.constraints.allowUnenforcedNotNull.enabled", RefusedInStatements(FALSE), "Weir enforces every NOT NULL"),
    ("spark.sql.legacy.createHiveTableByDefault", Harmless, NO_EFFECT),
    ("spark.sql.legacy.execution.*", Harmless, NO_EFFECT),
    ("spark.sql.legacy.setCommandRejects*", Harmless, NO_EFFECT),
    ("spark.sql.legacy.allowNonEmptyLocation*", Harmless, NO_EFFECT),
    ("spark.sql.legacy.*", RefusedInStatements(ALWAYS), "Weir has none of Spark's old behaviours"),
    ("spark.databricks.delta.*", Harmless, "The rest govern Delta's own commit, or other commands"),
    ("spark.sql.*", Harmless, "The rest govern planning, or are spelled out in the expressions"),
];
