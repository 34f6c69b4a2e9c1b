//! Turns the source's rows into events: reshapes them, filters them, and puts them in the merge's layout.

mod condition;
mod messages;

use weir_engine::autocdc::{MessagePlan, Role, Slot};
use weir_engine::expr::{CastMode, Comparison, Expr, Op};
use weir_engine::scan::ScanColumn;
use weir_engine::task::OperatorPlan;
use weir_engine::types::{DataType, Field, name_key, quoted};

use super::AutoCdcOptions;
use super::columns::{PRESENT, RESERVED_PREFIX};
use super::envelope::{RowColumn, Unwrapping};
use super::selection::{EventColumns, Names};
use crate::autocdc::layout::{MergeLayout, role};
use crate::scope::{FileConstant, Scope, collect_paths, index_of};
use crate::sql::{Binder, Builder, Clock, Columns, as_read, literal};
use crate::write::{Target, conform};
use crate::{Error, Plan, Result, TableSchema};
use condition::EventFilter;

/// Binds the expressions that turn a source's rows into events.
pub struct Events<'a> {
    scope: Scope<'a>,
    source: &'a TableSchema,
    arguments: &'a AutoCdcOptions,
    envelope: Unwrapping,
    /// The source row's columns after any envelope is removed, and the columns that `--select` makes of them.
    row: EventColumns,
    selected: EventColumns,
}

/// What one of the events' columns is computed from.
#[derive(Debug, Clone)]
pub struct Origins {
    /// The source's columns or fields, each as the names along its path, in lower case.
    pub paths: Vec<Vec<String>>,
    /// Whether the column is an unmodified copy of its single path.
    pub is_copy: bool,
}

impl Columns for Events<'_> {
    fn resolve(&mut self, path: &[String]) -> Result<(Expr, Field, usize)> {
        Names { selections: &[&self.selected, &self.row], scope: &mut self.scope }.resolve(path)
    }
}

impl<'a> Events<'a> {
    /// Binds the envelope's row, if there is an envelope, and then the `--select` expressions.
    pub fn new(
        source: &'a TableSchema,
        arguments: &'a AutoCdcOptions,
        build: Builder<'_>,
    ) -> Result<Self> {
        let envelope = arguments.envelope.map(|own| own.unwrapping(&source.fields)).transpose()?;
        let (mut scope, envelope) = (Scope::new(source), envelope.unwrap_or_default());
        let is_own = |field: &&Field| match (&arguments.interval, name_key(&field.name)) {
            (Some((ends, _)), name) => {
                !name.starts_with(RESERVED_PREFIX) && ends.iter().all(|own| name_key(own) != name)
            }
            (None, name) => !(arguments.ignores_absent && name == PRESENT),
        };
        let row = match arguments.envelope {
            None => {
                source.fields.iter().filter(is_own).map(|field| (field.clone(), None)).collect()
            }
            Some(_) => row_of(&envelope, |column| &column.value, &mut scope, build)?,
        };
        let selected = row.select(arguments, &mut scope, build)?;
        Ok(Self { scope, source, arguments, envelope, row, selected })
    }

    pub fn fields(&self) -> &[Field] {
        &self.selected.fields
    }

    /// Binds `--sequence-by`, or else the envelope's log position. Returns the expression and its SQL text.
    pub fn sequence(&mut self, build: Builder<'_>) -> Result<(Expr, String)> {
        let own = self.arguments.sequence_by.clone();
        if !own.is_empty() {
            return Ok((Binder::new(self, build).value(&own)?, own));
        }
        let sql = self.envelope.sequence.clone().ok_or_else(|| {
            Error::Request(
                "`source` has no log position that Weir knows. Order the events with --sequence-by"
                    .into(),
            )
        })?;
        Ok((Binder::new(&mut self.scope, build).value(&sql)?, sql))
    }

    /// Returns the source's columns and fields that the selected `column` is computed from.
    pub fn origins(&self, column: &str) -> Origins {
        let Some(value) = self.selected.value_of(column) else {
            return Origins { paths: vec![vec![name_key(column)]], is_copy: true };
        };
        let paths = self.paths_read_by(value);
        let innermost = std::iter::successors(Some(value), |part| {
            matches!(part.op, Op::Field(_)).then(|| &part.args[0])
        })
        .last();
        let is_copy =
            paths.len() == 1 && innermost.is_some_and(|part| matches!(part.op, Op::Column { .. }));
        Origins { paths, is_copy }
    }

    /// Returns the paths of the source's columns and fields that `value` reads, in lower case.
    fn paths_read_by(&self, value: &Expr) -> Vec<Vec<String>> {
        let (mut below, mut paths) = (vec![Vec::new(); self.scope.columns.len()], Vec::new());
        collect_paths(value, Vec::new(), &mut below);
        for (read, below) in self.scope.columns.iter().zip(below) {
            let ScanColumn::Data(field) = read else { continue };
            let whole =
                |path: Vec<&str>| [&*field.name].into_iter().chain(path).map(name_key).collect();
            paths.extend(below.into_iter().map(whole));
        }
        paths
    }

    /// Plans the scan that produces the events in the merge's layout. Data columns that are not `chosen` are NULL.
    pub fn into_changes(
        mut self,
        chosen: &[Field],
        sequence: Expr,
        layout: &MergeLayout,
        target: &Target,
        clock: &Clock,
    ) -> Result<Plan> {
        let (build, plan) = (Builder::new(clock), &layout.plan);
        let column = |field: &Field| match index_of(chosen, &field.name) {
            Some(_) => self.stored_value(field, target, build),
            None => Ok(literal::null_of(&field.data_type)),
        };
        let own: Vec<_> = plan.fields.iter().map(column).collect::<Result<_>>()?;
        let is_truncate = self.of_source(self.envelope.is_truncate.clone(), build)?;
        let keys = Vec::from_iter(plan.keys.iter().map(|&key| &own[key]));
        let EventFilter { condition, is_doubtful } = self.filter(&keys, build)?;
        let sequence = conform(sequence, &plan.sequence_type, "the sequence", build)?;
        let mut slots = match self.end(&sequence.data_type, build)? {
            Some(end) => vec![
                (Slot::Start, sequence.clone()),
                (Slot::End, end),
                (Slot::Role, role(Role::Visible)),
            ],
            None => self.slots_of_events(is_truncate, is_doubtful, build)?,
        };
        slots.push((Slot::Sequence, sequence));
        let (silences, old_keys) =
            (self.silences(layout, build)?, self.old_keys(&own, layout, target, build)?);
        let has_placeholders = !silences.is_empty() && !self.arguments.ignores_absent;
        let is_create = self.envelope.is_create.clone().filter(|_| has_placeholders);
        let creates = Vec::from_iter(self.of_source(is_create, build)?);
        let messages = MessagePlan {
            merge: plan.clone(),
            has_silences: !silences.is_empty(),
            has_creates: !creates.is_empty(),
            has_old_keys: !old_keys.is_empty(),
        };
        let row = [layout.row(own, slots), silences, creates, old_keys].concat();
        // The condition is a separate filter, because only some kinds of source can filter as they scan.
        let mut events = layout.scan("events", self.scope, row, None, condition, clock)?;
        events.stage.operators.push(OperatorPlan::Survey(plan.clone()));
        if messages.has_silences || messages.has_old_keys {
            events.stage.operators.push(OperatorPlan::Messages(messages));
        }
        Ok(events)
    }

    fn stored_value(&mut self, field: &Field, target: &Target, build: Builder<'_>) -> Result<Expr> {
        let (value, own, _) = self.resolve(std::slice::from_ref(&field.name))?;
        let value = conform(as_read(value, &own), &field.data_type, &field.name, build)?;
        Ok(target.as_stored(&field.name, as_read(value, field)))
    }

    /// Binds one of the envelope's conditions against the source alone, so that no selected name shadows a column.
    fn of_source(&mut self, sql: Option<String>, build: Builder<'_>) -> Result<Option<Expr>> {
        sql.map(|sql| Binder::new(&mut self.scope, build).strict_condition(&sql)).transpose()
    }

    fn slots_of_events(
        &mut self,
        is_truncate: Option<Expr>,
        is_doubtful: Option<Expr>,
        build: Builder<'_>,
    ) -> Result<Vec<(Slot, Expr)>> {
        let is_delete = match self.arguments.delete_when.as_deref() {
            Some(text) => Some(Binder::new(self, build).strict_condition(text)?),
            None => self.of_source(self.envelope.is_delete.clone(), build)?,
        };
        let is_delete = is_delete.unwrap_or(literal::boolean(false));
        let is_first = self
            .of_source(self.envelope.is_first.clone(), build)?
            .map(|test| [test, literal::long(-1)]);
        let file = match (is_first, self.scope.file_number()) {
            (Some(first), file) => {
                Expr::new(Op::Case, [&first[..], &[file]].concat(), DataType::Long)
            }
            (None, file) => file,
        };
        let cases = [
            (is_truncate, Role::Truncate),
            (is_doubtful, Role::DoubtfulDelete),
            (Some(is_delete), Role::Delete),
        ];
        let cases = cases.into_iter().filter_map(|(test, own)| Some([test?, role(own)])).flatten();
        let roles = cases.chain([role(Role::Upsert)]).collect();
        Ok(vec![
            (Slot::Role, Expr::new(Op::Case, roles, DataType::Byte)),
            (Slot::File, file),
            (Slot::Position, self.scope.metadata("row_index")?),
        ])
    }

    /// For `adopt`, returns a row's end, cast to the type `sequence`, with NULL for a current row. `None` otherwise.
    fn end(&mut self, sequence: &DataType, build: Builder<'_>) -> Result<Option<Expr>> {
        let Some(([start, end], open_end)) = &self.arguments.interval else { return Ok(None) };
        let value = Binder::new(&mut self.scope, build).value(&quoted(end))?;
        // STRING and VOID are allowed, because a column of a text file gets no better type if it has no values.
        if ![sequence, &DataType::String, &DataType::Void].contains(&&value.data_type) {
            let cause = format!(
                "`{start}` is {sequence}, and `{end}` is {}. Give both one type with --schema",
                value.data_type
            );
            return Err(Error::Request(cause));
        }
        let cast = |value| build.explicit_cast(value, sequence, CastMode::Ansi);
        let Some(open_end) = open_end else { return cast(value).map(Some) };
        let (value, is_day) = (cast(value)?, sequence.is_datetime() && !open_end.contains(':'));
        // A date stands for any time on that day.
        let compared = |value| {
            build.explicit_cast(
                value,
                if is_day { &DataType::Date } else { sequence },
                CastMode::Ansi,
            )
        };
        let open_end = compared(literal::bytes(open_end.as_bytes(), DataType::String))?;
        let is_open = build.compare(Comparison::Equal, compared(value.clone())?, open_end)?;
        build.case(vec![(is_open, literal::null_of(sequence))], value).map(Some)
    }
}

fn row_of(
    envelope: &Unwrapping,
    sql: impl Fn(&RowColumn) -> &String,
    scope: &mut Scope<'_>,
    build: Builder<'_>,
) -> Result<EventColumns> {
    let column = |column: &RowColumn| {
        let value = Binder::new(scope, build).value(sql(column))?;
        Ok((Field::new(&column.name, value.data_type.clone()), Some(value)))
    };
    envelope.columns.iter().map(column).collect()
}

impl Plan {
    /// Whether the plan reads the path, the name or the size of its files.
    pub fn uses_file_metadata(&self) -> bool {
        self.constants.iter().any(|constant| !matches!(constant, FileConstant::Number))
    }
}

/// Plans a scan that produces a `Forget` event for each key that `file` lists. Each event's start is `last_sequence`,
/// the greatest sequence that the target has seen, if that is known.
pub fn erasures(
    file: &TableSchema,
    last_sequence: Option<Expr>,
    layout: &MergeLayout,
    clock: &Clock,
) -> Result<Plan> {
    let mut scope = Scope::new(file);
    let column = |(index, field): (usize, &Field)| match layout.plan.keys.contains(&index) {
        true => scope.key_column(field, Builder::new(clock)),
        false => Ok(literal::null_of(&field.data_type)),
    };
    let own = layout.plan.fields.iter().enumerate().map(column).collect::<Result<_>>()?;
    let sequence = last_sequence.map(|value| (Slot::Start, value));
    let slots = sequence.into_iter().chain([(Slot::Role, role(Role::Forget))]).collect();
    let mut events = layout.scan("events", scope, layout.row(own, slots), None, None, clock)?;
    events.stage.operators.push(OperatorPlan::Survey(layout.plan.clone()));
    Ok(events)
}
