//! AutoCDC's options, checked against each other and against the source's columns.

use weir_engine::autocdc::{OnTie, SourceKind};
use weir_engine::types::{DataType, Field, name_key, quoted};

use super::columns::{END, RESERVED_PREFIX, START};
use super::{Envelope, SourceVersion, TimeUnits};
use crate::scope::index_of;
use crate::sql::{Spelling, suggest};
use crate::syntax::split_path;
use crate::target_record::ColumnChoice;
use crate::{AdoptRequest, AutoCdcRequest, Error, ForgetRequest, Result, TableSchema};

/// The checked options of one batch.
#[derive(Debug, Clone, Default)]
pub struct AutoCdcOptions {
    pub keys: Vec<String>,
    pub envelope: Option<Envelope>,
    /// If the events are another table's changes, the last version of that table that the batch reads.
    pub followed: Option<SourceVersion>,
    /// The units of times to record, if the host has read the source as text.
    pub time_units: Option<TimeUnits>,
    /// Whether a field that a JSON event omits leaves the stored value unchanged (`--ignore-absent`).
    pub ignores_absent: bool,
    pub(super) source: SourceKind,
    pub(super) allows_empty: bool,
    /// For `adopt`: the names of the start and end columns, and the end value that marks a row as current.
    pub(super) interval: Option<([String; 2], Option<String>)>,
    select: Vec<String>,
    pub(super) condition: Option<String>,
    pub(super) sequence_by: String,
    pub(super) delete_when: Option<String>,
    pub schema: Option<TableSchema>,
    columns: Option<ColumnChoice>,
    /// The columns whose changes open a new history row. `None` for SCD1.
    tracked: Option<ColumnChoice>,
    ignore_null: Option<ColumnChoice>,
    pub(super) on_tie: Option<OnTie>,
    pub(super) accept_changed_options: bool,
    pub(super) evolves: bool,
    /// Whether the events are keys to erase.
    pub(super) forgets: bool,
    pub new_files: bool,
    pub full_refresh: bool,
    pub accept_outside_changes: bool,
}

/// The options' column lists, resolved against a source's schema.
#[derive(Debug, Clone)]
pub struct Chosen {
    pub columns: Vec<Field>,
    pub keys: Vec<String>,
    pub tracked: Option<Vec<String>>,
    pub ignore_null: Option<Vec<String>>,
    /// The target's columns that the source lacks, but that the options would store if the source had them.
    pub lacking: Vec<Field>,
    /// The tracked columns that the source lacks. If there are any, the batch may contain only deletes.
    pub untracked: Vec<String>,
}

impl AutoCdcOptions {
    /// Validates the request's options against each other. Column names are resolved later, against the source.
    pub fn new(request: &AutoCdcRequest) -> Result<Self> {
        let keys = names(&request.keys)?;
        if keys.is_empty() {
            return Err(Error::spark("AUTOCDC_EMPTY_KEYS", "name at least one key column"));
        }
        if let Some(key) = repeated(&keys) {
            return Err(Error::spark(
                "COLUMN_ALREADY_EXISTS",
                format!("the key `{key}` is named twice"),
            ));
        }
        let columns = ColumnChoice::new(
            &request.columns,
            &request.except_columns,
            "AUTOCDC_BOTH_COLUMN_LIST_AND_EXCEPT_COLUMN_LIST",
        )?;
        let tracked = ColumnChoice::new(
            &request.track_history,
            &request.track_history_except,
            "AUTOCDC_BOTH_TRACK_HISTORY_COLUMN_LIST_AND_EXCEPT_COLUMN_LIST",
        )?;
        let tracked = match (request.scd, tracked) {
            (1, None) => None,
            (1, Some(_)) => {
                return Err(Error::spark(
                    "AUTOCDC_TRACK_HISTORY_REQUIRES_SCD2",
                    "only SCD type 2 tracks history",
                ));
            }
            (2, tracked) => Some(tracked.unwrap_or(ColumnChoice::ALL)),
            (other, _) => {
                return Err(Error::Request(format!("the SCD type is 1 or 2, not {other}")));
            }
        };
        if tracked.is_none() && request.on_tie.is_some() {
            let cause = "only SCD type 2 takes a rule for ties. In type 1 the later event wins";
            return Err(Error::Request(cause.into()));
        }
        check_source_options(request)?;
        Ok(Self {
            keys,
            envelope: request.envelope,
            ignores_absent: request.ignore_absent,
            source: if request.snapshot { SourceKind::Snapshot } else { SourceKind::Events },
            allows_empty: request.allow_empty,
            interval: None,
            followed: None,
            time_units: None,
            // A connector writes its messages in order, so by default the later one wins a tie.
            on_tie: request.on_tie.or(request.envelope.map(|_| OnTie::Last)),
            accept_changed_options: request.accept_changed_options,
            select: request.select.clone(),
            condition: request.condition.clone(),
            evolves: request.evolve,
            forgets: false,
            new_files: request.new_files,
            sequence_by: request.sequence_by.clone(),
            delete_when: request.delete_when.clone(),
            schema: request.schema.as_deref().map(TableSchema::of_ddl).transpose()?,
            columns,
            tracked,
            ignore_null: ignore_null(request)?,
            full_refresh: request.full_refresh,
            accept_outside_changes: request.accept_outside_changes,
        })
    }

    /// Builds the options for `adopt`, which loads an existing SCD2 history as one batch sequenced by its start column.
    pub fn to_adopt(request: &AdoptRequest) -> Result<Self> {
        let Ok(columns) = <[_; 2]>::try_from(names(&[request.start.clone(), request.end.clone()])?)
        else {
            return Err(Error::Request(
                "it needs the columns of a row's start and of its end".into(),
            ));
        };
        let batch = AutoCdcRequest {
            scd: 2,
            keys: request.keys.clone(),
            sequence_by: quoted(&columns[0]),
            schema: request.schema.clone(),
            columns: request.columns.clone(),
            except_columns: request.except_columns.clone(),
            track_history: request.track_history.clone(),
            track_history_except: request.track_history_except.clone(),
            ..AutoCdcRequest::default()
        };
        let interval = Some((columns, request.open_end.clone()));
        Ok(Self { source: SourceKind::History, interval, ..Self::new(&batch)? })
    }

    /// Builds the options for `forget`. They name no keys, because the keys come from the target's record.
    pub fn to_forget(request: &ForgetRequest) -> Self {
        Self {
            forgets: true,
            accept_outside_changes: request.accept_outside_changes,
            ..Self::default()
        }
    }

    /// Returns the paths of the source's columns and fields whose values directly order the events.
    pub fn ordering_paths(&self) -> Result<Vec<Vec<String>>> {
        if self.sequence_by.is_empty() { Ok(Vec::new()) } else { self.paths_of(&self.sequence_by) }
    }

    /// Whether `--schema` declares the type of every column that orders the events.
    pub(super) fn declares_order(&self) -> Result<bool> {
        let Some(schema) = &self.schema else { return Ok(false) };
        let paths = self.ordering_paths()?;
        let is_declared = |path: &Vec<String>| index_of(&schema.fields, &path[0]).is_some();
        Ok(!paths.is_empty() && paths.iter().all(is_declared))
    }

    /// Returns the paths of the source's columns and fields whose values become keys.
    pub fn key_paths(&self) -> Result<Vec<Vec<String>>> {
        let paths = |key: &String| self.paths_of(&quoted(key));
        Ok(self.keys.iter().map(paths).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Returns the source paths that the expression `text` passes through. A name may also refer to a field of the
    /// envelope's row or of a struct selected with `.*`, so each path is repeated under those parents.
    fn paths_of(&self, text: &str) -> Result<Vec<Vec<String>>> {
        let paths = Spelling::new(text, &self.assignments())?.passed_paths();
        let row = self.envelope.and_then(Envelope::row_columns).map(|[row, _]| row);
        let parents = self.starred_structs().chain(row).map(|path| split_path(&name_key(path)));
        let under =
            |parent: Vec<String>| paths.iter().map(move |path| [&parent[..], path].concat());
        Ok(paths.iter().cloned().chain(parents.flat_map(under)).collect())
    }

    /// Returns the path of each struct that `--select` expands with `.*`.
    pub(super) fn starred_structs(&self) -> impl Iterator<Item = &str> {
        self.select.iter().filter_map(|text| text.trim().strip_suffix(".*"))
    }

    /// Returns the `--select` items other than `*` and `path.*`.
    pub(super) fn assignments(&self) -> Vec<String> {
        let is_star = |text: &str| text == "*" || text.ends_with(".*");
        self.select.iter().filter(|text| !is_star(text.trim())).cloned().collect()
    }

    /// Whether the events' columns are the source's top-level ones, unchanged.
    pub(super) fn takes_source_as_it_is(&self) -> bool {
        self.select.is_empty() && self.envelope.and_then(Envelope::row_columns).is_none()
    }

    /// Returns the column types that `--schema` declares. If the envelope nests its row, they are nested likewise.
    pub fn declared_fields(&self) -> Vec<Field> {
        let fields = self.schema.clone().map_or(Vec::new(), |schema| schema.fields);
        match self.envelope.and_then(Envelope::row_columns) {
            Some([row, _]) if !fields.is_empty() => {
                vec![Field::new(row, DataType::Struct(fields.into()))]
            }
            _ => fields,
        }
    }

    /// Rewrites a sequence expression as the record stores it: over the source's own columns, and in a canonical
    /// spelling, so that the sequences of two batches can be compared as text.
    pub(super) fn recorded_form(&self, sequence_by: &str) -> Result<String> {
        Ok(Spelling::new(sequence_by, &self.assignments())?.canonical())
    }

    pub(super) fn ignore_null_choice(&self) -> ColumnChoice {
        self.ignore_null.clone().unwrap_or(ColumnChoice::Only(Vec::new()))
    }

    pub(super) fn takes_all_columns(&self) -> bool {
        self.select.is_empty() || self.select.iter().any(|text| text.trim() == "*")
    }

    /// Resolves the column lists against `source`. `stored` are the target's data columns, and are empty if this batch
    /// starts the history.
    pub(super) fn choose(&self, source: &[Field], stored: &[Field]) -> Result<Chosen> {
        self.check_names(source)?;
        let columns = self
            .columns
            .as_ref()
            .unwrap_or(&ColumnChoice::ALL)
            .of(source, "the source's columns")?;
        let key = |key: &String| {
            index_of(&columns, key).map(|index| columns[index].name.clone()).ok_or_else(|| {
                let message = format!(
                    "the key `{key}` is not among the selected columns. {}",
                    suggest(&columns, key)
                );
                Error::spark("AUTOCDC_KEY_NOT_IN_SELECTED_SCHEMA", message)
            })
        };
        let keys: Vec<_> = self.keys.iter().map(key).collect::<Result<_>>()?;
        let values: Vec<_> =
            columns.iter().filter(|field| !keys.contains(&field.name)).cloned().collect();
        let among = |choice: &ColumnChoice, fields: &[Field]| -> Result<Vec<String>> {
            let chosen = choice.of(fields, "the selected columns that are not keys")?;
            Ok(chosen.into_iter().map(|field| field.name).collect())
        };
        // Only SCD1 needs `lacking`: SCD2 keeps old values in its history, so a dropped column loses nothing.
        let is_open = self.tracked.is_none()
            && self.takes_all_columns()
            && !matches!(self.columns, Some(ColumnChoice::Only(_)));
        let lacking =
            stored.iter().filter(|field| is_open && index_of(source, &field.name).is_none());
        let lacking: Vec<_> = lacking.cloned().collect();
        let ignorable = [&values[..], &lacking].concat();
        Ok(Chosen {
            tracked: self.tracked.as_ref().map(|choice| among(choice, &values)).transpose()?,
            ignore_null: self.ignore_null.as_ref().map(|own| among(own, &ignorable)).transpose()?,
            lacking,
            untracked: Vec::new(),
            columns,
            keys,
        })
    }

    fn check_names(&self, source: &[Field]) -> Result<()> {
        for Field { name, .. } in source {
            if name_key(name).starts_with(RESERVED_PREFIX) {
                let message = format!(
                    "the source has a column `{name}`, and names that start with {RESERVED_PREFIX} are reserved"
                );
                return Err(Error::spark("AUTOCDC_RESERVED_COLUMN_NAME_PREFIX_CONFLICT", message));
            }
            if self.tracked.is_some()
                && [START, END].iter().any(|reserved| reserved.eq_ignore_ascii_case(name))
            {
                let message =
                    format!("the source has a column `{name}`, which SCD type 2 adds itself");
                return Err(Error::spark("AUTOCDC_RESERVED_COLUMN_NAME_CONFLICT", message));
            }
        }
        repeated(source.iter().map(|field| &field.name)).map_or(Ok(()), |name| {
            Err(Error::spark(
                "COLUMN_ALREADY_EXISTS",
                format!("the source has two columns named `{name}`"),
            ))
        })
    }
}

impl ColumnChoice {
    const ALL: Self = Self::Except(Vec::new());

    /// Fails with the error class `conflict` if both lists are given. As in Spark's Python API, an empty list counts as
    /// not given.
    fn new(
        only: &Option<Vec<String>>,
        except: &Option<Vec<String>>,
        conflict: &'static str,
    ) -> Result<Option<Self>> {
        let [only, except] = [only, except].map(|list| names(list.as_deref().unwrap_or_default()));
        match (only?, except?) {
            (only, except) if except.is_empty() => {
                Ok((!only.is_empty()).then_some(Self::Only(only)))
            }
            (only, except) if only.is_empty() => Ok(Some(Self::Except(except))),
            _ => Err(Error::spark(
                conflict,
                "list the columns to take or those to leave out, not both",
            )),
        }
    }

    pub fn includes(&self, column: &str) -> bool {
        let (Self::Only(names) | Self::Except(names)) = self;
        let is_listed = names.iter().any(|name| name_key(name) == name_key(column));
        is_listed == matches!(self, Self::Only(_))
    }

    /// Returns the chosen fields, in the order of `fields`. An unknown name fails, and `what` describes `fields` in
    /// that error.
    fn of(&self, fields: &[Field], what: &str) -> Result<Vec<Field>> {
        let (Self::Only(names) | Self::Except(names)) = self;
        let mut is_listed = vec![false; fields.len()];
        for name in names {
            let index = index_of(fields, name).ok_or_else(|| {
                let message = format!("`{name}` is not among {what}. {}", suggest(fields, name));
                Error::spark("AUTOCDC_COLUMNS_NOT_FOUND_IN_SCHEMA", message)
            })?;
            is_listed[index] = true;
        }
        let chosen = fields
            .iter()
            .zip(is_listed)
            .filter(|(_, is_listed)| *is_listed == matches!(self, Self::Only(_)));
        Ok(chosen.map(|(field, _)| field.clone()).collect())
    }
}

fn check_source_options(request: &AutoCdcRequest) -> Result<()> {
    let ignores_null = request.ignore_null.is_some()
        || request.ignore_null_except.is_some()
        || request.ignore_null_all;
    let has_order = request.envelope.is_some_and(|own| own != Envelope::Dms);
    let cause = match () {
        _ if request.sequence_by.trim().is_empty() && !has_order => "it needs --sequence-by",
        _ if request.snapshot
            && (request.envelope.is_some() || request.ignore_absent || ignores_null) =>
        {
            "a snapshot has whole rows, so it takes no --envelope, --ignore-absent or --ignore-null"
        }
        _ if request.allow_empty && !request.snapshot => "--allow-empty is for a --snapshot",
        _ if request.ignore_absent && (ignores_null || request.envelope.is_some()) => {
            "--ignore-absent goes with neither --ignore-null nor --envelope"
        }
        _ => return Ok(()),
    };
    Err(Error::Request(cause.into()))
}

fn ignore_null(request: &AutoCdcRequest) -> Result<Option<ColumnChoice>> {
    const CONFLICT: &str = "AUTOCDC_CONFLICTING_IGNORE_NULL_UPDATES_OPTIONS";
    let (only, except) = (&request.ignore_null, &request.ignore_null_except);
    match [only.is_some(), except.is_some(), request.ignore_null_all]
        .into_iter()
        .filter(|&given| given)
        .count()
    {
        0 => Ok(request.ignore_absent.then_some(ColumnChoice::ALL)),
        1 if request.ignore_null_all => Ok(Some(ColumnChoice::ALL)),
        1 => ColumnChoice::new(only, except, CONFLICT)?
            .map(Some)
            .ok_or_else(|| Error::Request("its ignore-null list is empty".into())),
        _ => Err(Error::spark(
            CONFLICT,
            "ignore NULLs in all columns, in the listed ones, or in all but the listed ones: give only one",
        )),
    }
}

fn names(list: &[String]) -> Result<Vec<String>> {
    let name = |text: &String| match <[_; 1]>::try_from(split_path(text)) {
        Ok([name]) => Ok(name),
        Err(_) => {
            let message = format!(
                "{text} is not a top-level column. Put backticks around a name that has a dot"
            );
            Err(Error::spark("AUTOCDC_MULTIPART_COLUMN_IDENTIFIER", message))
        }
    };
    list.iter().filter(|text| !text.is_empty()).map(name).collect()
}

fn repeated<'a>(names: impl IntoIterator<Item = &'a String>) -> Option<&'a String> {
    let mut seen = std::collections::HashSet::new();
    names.into_iter().find(|name| !seen.insert(name_key(name)))
}
