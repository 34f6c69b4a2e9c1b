//! The arguments of `weir autocdc`. These comments are the help text.

use clap::{Args, ValueEnum};
use weir_engine::autocdc::OnTie;
use weir_planner::autocdc::Arguments;
use weir_planner::{AutoCdcRequest, split_list};

use super::Commit;
use crate::error::{Error, Result};

#[derive(Args)]
pub struct AutoCdc {
    /// A Delta table's folder. The table is created if it is absent
    pub target: String,
    /// The events: a Delta table, or a file or a folder of Parquet, CSV or JSON Lines
    #[arg(long, value_name = "PATH")]
    source: String,
    /// Take only the files of the source's folder that no earlier batch took
    #[arg(long)]
    new_files: bool,
    /// A column of the events, from the source's. '*' stands for all of those [default: *]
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
    /// What orders a key's events, such as ts or 'struct(ts, lsn)'
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    sequence_by: String,
    /// An event is a delete if this Spark SQL condition is true
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    delete_when: Option<String>,
    /// The types of the source's columns, such as 'id bigint, price decimal(12,2)'
    #[arg(long, value_name = "DDL")]
    schema: Option<String>,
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
    /// Let a new column join the tracked ones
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
    pub commit: Commit,
}

#[derive(Clone, Copy, ValueEnum)]
enum Tie {
    /// The later in the source. It replaces a stored event
    Last,
    /// The stored event, or the earlier in the source
    First,
}

impl AutoCdc {
    pub fn request(&self) -> Result<AutoCdcRequest> {
        let list = |text: &Option<String>| text.as_deref().map(split_list);
        let request = AutoCdcRequest {
            source: self.source.clone(),
            schema: self.schema.clone(),
            select: self.select.clone(),
            condition: self.condition.clone(),
            new_files: self.new_files,
            evolve: self.evolve,
            scd: self.scd,
            keys: split_list(&self.keys),
            sequence_by: self.sequence_by.clone(),
            delete_when: self.delete_when.clone(),
            columns: list(&self.columns),
            except_columns: list(&self.except_columns),
            track_history: list(&self.track_history),
            track_history_except: list(&self.track_history_except),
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
        Arguments::new(&request).map_err(|error| Error::Usage(error.to_string()))?;
        Ok(request)
    }
}
