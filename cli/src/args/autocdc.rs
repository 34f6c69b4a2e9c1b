//! The arguments of `weir autocdc` and `weir adopt`. These comments are the help text.

use clap::{Args, ValueEnum};
use weir_engine::autocdc::OnTie;
use weir_planner::autocdc::{AutoCdcOptions, Envelope};
use weir_planner::{AdoptRequest, AutoCdcRequest, split_list};

use super::sources::SourceArgs;
use super::{CommitArgs, SummaryArgs};
use crate::error::{Error, Result};

#[derive(Args)]
pub struct AutoCdcArgs {
    /// A Delta table's folder. The table is created if it is absent
    pub target: String,
    #[command(flatten)]
    rows: SourceArgs,
    /// Take only the files of the source's folder that no earlier batch took
    #[arg(long)]
    new_files: bool,
    /// What wrote the events. It supplies the columns, the delete condition and the sequence
    #[arg(long, value_name = "NAME")]
    envelope: Option<EnvelopeName>,
    /// The source is the whole table as of one sequence, so a key that it lacks is deleted
    #[arg(long)]
    snapshot: bool,
    /// Take a snapshot that has no rows, which deletes every key
    #[arg(long, requires = "snapshot")]
    allow_empty: bool,
    /// A column of the events, from the source's. '*' stands for all of those, and 'after.*' for a struct's fields [default: *]
    #[arg(long, value_name = "NAME = EXPR")]
    select: Vec<String>,
    /// Take only the events for which this Spark SQL condition is true
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    condition: Option<String>,
    /// 1 keeps each key's latest row; 2 keeps its history
    #[arg(long, value_name = "1|2")]
    scd: u8,
    /// The columns that identify a row
    #[arg(long, value_name = "A,B")]
    keys: String,
    /// What orders a key's events, such as ts or 'struct(ts, lsn)' [default: the envelope's]
    #[arg(
        long,
        value_name = "EXPR",
        allow_hyphen_values = true,
        required_unless_present = "envelope"
    )]
    sequence_by: Option<String>,
    /// An event is a delete if this Spark SQL condition is true
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    delete_when: Option<String>,
    #[command(flatten)]
    stored: StoredColumnArgs,
    /// Let a new column join the tracked ones, and widen a column's type
    #[arg(long)]
    evolve: bool,
    /// In these columns, a NULL keeps the earlier value
    #[arg(long, value_name = "A,B")]
    ignore_null: Option<String>,
    /// In all columns but these, a NULL keeps the earlier value
    #[arg(long, value_name = "A,B")]
    ignore_null_except: Option<String>,
    /// In every column, a NULL keeps the earlier value
    #[arg(long)]
    ignore_null_all: bool,
    /// A field that a JSON event lacks keeps the earlier value, and null clears it
    #[arg(long)]
    ignore_absent: bool,
    /// In SCD type 2, which of two different events with one key and sequence wins [default: refuse]
    #[arg(long, value_name = "WHICH")]
    on_tie: Option<Tie>,
    /// Go on although --sequence-by or the ignore-null columns differ from the last batch's
    #[arg(long)]
    accept_changed_options: bool,
    /// Drop the target's rows and its hidden state, and start the history from this batch
    #[arg(long)]
    full_refresh: bool,
    /// Go on although something else has changed the target's rows
    #[arg(long)]
    accept_outside_changes: bool,
    #[command(flatten)]
    pub commit: CommitArgs,
}

#[derive(Args)]
pub struct AdoptArgs {
    /// A new or empty folder for the target
    pub target: String,
    #[command(flatten)]
    rows: SourceArgs,
    /// The columns that identify a row
    #[arg(long, value_name = "A,B")]
    keys: String,
    /// The column that says from when a row holds
    #[arg(long, value_name = "COLUMN")]
    start: String,
    /// The column that says from when it no longer holds. NULL means that it is current
    #[arg(long, value_name = "COLUMN")]
    end: String,
    /// Another end that means current, such as 9999-12-31
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    open_end: Option<String>,
    #[command(flatten)]
    stored: StoredColumnArgs,
    #[command(flatten)]
    pub summary: SummaryArgs,
}

#[derive(Args)]
struct StoredColumnArgs {
    /// Store only these columns [default: all]
    #[arg(long, value_name = "A,B")]
    columns: Option<String>,
    /// Store all columns but these
    #[arg(long, value_name = "A,B")]
    except_columns: Option<String>,
    /// Open a new row only when one of these columns changes [default: all but the keys]
    #[arg(long, value_name = "A,B")]
    track_history: Option<String>,
    /// Open a new row when any column but these changes
    #[arg(long, value_name = "A,B")]
    track_history_except: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum EnvelopeName {
    Debezium,
    Maxwell,
    Canal,
    /// AWS Database Migration Service. It needs --sequence-by
    Dms,
    /// The rows of a change feed, as `weir changes` writes them
    Delta,
}

#[derive(Clone, Copy, ValueEnum)]
enum Tie {
    /// The later in the source. It replaces a stored event
    Last,
    /// The stored event, or the earlier in the source
    First,
}

impl AutoCdcArgs {
    /// Builds the request. Options that are invalid or contradict each other are a usage error.
    pub fn request(&self) -> Result<AutoCdcRequest> {
        let request = AutoCdcRequest {
            source: Some(self.rows.source.clone()),
            source_format: self.rows.reader.format(),
            source_options: self.rows.reader.options()?,
            schema: self.rows.schema.clone(),
            snapshot: self.snapshot,
            allow_empty: self.allow_empty,
            select: self.select.clone(),
            condition: self.condition.clone(),
            new_files: self.new_files,
            evolve: self.evolve,
            scd: self.scd,
            keys: split_list(&self.keys),
            sequence_by: self.sequence_by.clone().unwrap_or_default(),
            ignore_absent: self.ignore_absent,
            envelope: self.envelope.map(|connector| match connector {
                EnvelopeName::Debezium => Envelope::Debezium,
                EnvelopeName::Maxwell => Envelope::Maxwell,
                EnvelopeName::Canal => Envelope::Canal,
                EnvelopeName::Dms => Envelope::Dms,
                EnvelopeName::Delta => Envelope::Delta,
            }),
            delete_when: self.delete_when.clone(),
            columns: list(&self.stored.columns),
            except_columns: list(&self.stored.except_columns),
            track_history: list(&self.stored.track_history),
            track_history_except: list(&self.stored.track_history_except),
            ignore_null: list(&self.ignore_null),
            ignore_null_except: list(&self.ignore_null_except),
            ignore_null_all: self.ignore_null_all,
            on_tie: self.on_tie.map(|tie| match tie {
                Tie::Last => OnTie::Last,
                Tie::First => OnTie::First,
            }),
            accept_changed_options: self.accept_changed_options,
            full_refresh: self.full_refresh,
            accept_outside_changes: self.accept_outside_changes,
        };
        AutoCdcOptions::new(&request).map_err(|error| Error::Usage(error.to_string()))?;
        Ok(request)
    }
}

impl AdoptArgs {
    /// Builds the request. Options that are invalid or contradict each other are a usage error.
    pub fn request(&self) -> Result<AdoptRequest> {
        let request = AdoptRequest {
            source: Some(self.rows.source.clone()),
            source_format: self.rows.reader.format(),
            source_options: self.rows.reader.options()?,
            schema: self.rows.schema.clone(),
            keys: split_list(&self.keys),
            start: self.start.clone(),
            end: self.end.clone(),
            open_end: self.open_end.clone(),
            columns: list(&self.stored.columns),
            except_columns: list(&self.stored.except_columns),
            track_history: list(&self.stored.track_history),
            track_history_except: list(&self.stored.track_history_except),
        };
        AutoCdcOptions::to_adopt(&request).map_err(|error| Error::Usage(error.to_string()))?;
        Ok(request)
    }
}

fn list(text: &Option<String>) -> Option<Vec<String>> {
    text.as_deref().map(split_list)
}
