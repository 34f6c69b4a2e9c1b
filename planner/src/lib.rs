//! The planner decides, and does no I/O: a request, a schema and a list of files go in; stages
//! and splits come out, and later the actions to commit. Every host calls these same functions, so
//! no rule is written twice.

pub mod actions;
mod alter;
pub mod autocdc;
mod calendars;
pub mod changes;
pub mod commit;
mod convert;
mod create;
mod definition;
mod edit;
mod error;
mod explain;
mod features;
mod files;
mod history;
mod insert;
mod job;
mod keys;
mod merge;
mod metrics;
mod optimize;
mod options;
mod plan;
mod presence;
mod properties;
mod request;
mod restore;
mod scan;
mod schema;
mod scope;
mod selection;
mod settings;
mod skew;
mod spark;
mod splits;
mod sql;
mod state;
mod statistics;
mod syntax;
mod target_record;
mod vacuum;
mod write;

pub use alter::Alter;
pub use commit::{Hooks, Metrics, Transaction, metrics_object};
pub use convert::{Convert, folder_values};
pub use create::create;
pub use definition::Definition;
pub use edit::Edit;
pub use error::{Error, Result};
pub use features::Feature;
pub use files::{ChangeOf, DataFile, numbered};
pub use history::{HistoryEntry, SOURCE_FILES};
pub use insert::{Insert, given_columns};
pub use job::{
    FileScan, Finished, JobPlan, JobStage, Received, Slots, StageInput, StageOutput, TaskReport,
    row_tasks,
};
pub use keys::KeyListFilter;
pub use merge::Merge;
pub use metrics::metrics_json;
pub use optimize::Optimize;
pub use options::OptionNames;
pub use plan::Plan;
pub use presence::{FilesWith, Lines, Presence};
pub use request::{
    AdoptRequest, AlterRequest, AutoCdcRequest, ChangesRequest, Command, CommitOptions,
    ConvertRequest, CountRequest, CreateRequest, Dedup, DeleteRequest, FileOptions, ForgetRequest,
    HistoryRequest, KeyList, MergeRequest, OptimizeRequest, Request, RestoreRequest, ScanRequest,
    SkewRequest, SourceFormat, StringLayout, UpdateRequest, VacuumRequest, WriteMode, WriteRequest,
};
pub use restore::{Restore, TableVersion};
pub use schema::{ChangeReader, Column, Identity, Schema, TableSchema, Type, schema_fault};
pub use selection::Selection;
pub use skew::{Skew, SkewReport};
pub use spark::{JoinKeys, SparkScan};
pub use splits::FileSplit;
pub use sql::refuse_quoted_columns;
pub use state::{CLUSTERING_DOMAIN, TableState};
pub use syntax::{split_list, split_path};
pub use vacuum::Vacuum;
pub use write::parsed;
