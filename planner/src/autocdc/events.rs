//! The source's rows as events: reshaped, chosen by a condition, and in the merge's layout.

use weir_engine::autocdc::{Role, Slot};
use weir_engine::expr::{Expr, Op};
use weir_engine::scan::ScanColumn;
use weir_engine::types::{DataType, Field, name_key};

use super::Arguments;
use super::columns::{MergeLayout, role};
use crate::scope::{FileConstant, Scope, collect_paths, place_of};
use crate::sql::{Binder, Builder, Clock, Columns, as_read, literal};
use crate::write::Target;
use crate::write::conform;
use crate::{Error, Plan, Result, TableSchema};

/// The columns of events. A name that is not among them is looked for in the source.
pub struct Events<'a> {
    scope: Scope<'a>,
    pub fields: Vec<Field>,
    /// `None` for a column of the source, which is read only if something uses it.
    values: Vec<Option<Expr>>,
    condition: Option<Expr>,
}

/// What one of the events' columns is computed from.
#[derive(Debug, Clone)]
pub struct Origins {
    /// The source's columns or fields, each as the names along its path, in lower case.
    pub paths: Vec<Vec<String>>,
    /// Whether it is just the one of them.
    pub is_copy: bool,
}

impl Columns for Events<'_> {
    fn resolve(&mut self, path: &[String]) -> Result<(Expr, Field, usize)> {
        match place_of(&self.fields, &path[0])
            .and_then(|place| Some((self.values[place].clone()?, place)))
        {
            Some((value, place)) => Ok((value, self.fields[place].clone(), 1)),
            None => self.scope.resolve(path),
        }
    }
}

impl<'a> Events<'a> {
    pub fn new(source: &'a TableSchema, arguments: &Arguments, build: Builder<'_>) -> Result<Self> {
        let (mut scope, mut columns) = (Scope::new(source), Vec::<(Field, Option<Expr>)>::new());
        if arguments.takes_all_columns() {
            columns.extend(source.fields.iter().map(|field| (field.clone(), None)));
        }
        for text in arguments.select.iter().filter(|text| text.trim() != "*") {
            for (path, value) in Binder::new(&mut scope, build).assignments(text)? {
                let [name] = &*path else {
                    return Err(Error::spark(
                        "AUTOCDC_MULTIPART_COLUMN_IDENTIFIER",
                        format!("{text} does not name a top-level column"),
                    ));
                };
                let value = value.ok_or_else(|| {
                    Error::Request(format!("{text} selects no column of the source"))
                })?;
                let selected = (Field::new(name, value.data_type.clone()), Some(value));
                match columns.iter_mut().find(|(field, value)| {
                    value.is_none() && place_of(std::slice::from_ref(field), name).is_some()
                }) {
                    Some(replaced) => *replaced = selected,
                    None => columns.push(selected),
                }
            }
        }
        let (fields, values) = columns.into_iter().unzip();
        let mut events = Self { scope, fields, values, condition: None };
        events.condition = arguments
            .condition
            .as_deref()
            .map(|text| Binder::new(&mut events, build).condition(text))
            .transpose()?;
        Ok(events)
    }

    pub fn origins(&self, column: &str) -> Origins {
        let Some(value) = place_of(&self.fields, column).and_then(|own| self.values[own].as_ref())
        else {
            return Origins { paths: vec![vec![name_key(column)]], is_copy: true };
        };
        let (mut below, mut paths) = (vec![Vec::new(); self.scope.columns.len()], Vec::new());
        collect_paths(value, Vec::new(), &mut below);
        for (read, below) in self.scope.columns.iter().zip(below) {
            let ScanColumn::Data(field) = read else { continue };
            let whole =
                |path: Vec<&str>| [&*field.name].into_iter().chain(path).map(name_key).collect();
            paths.extend(below.into_iter().map(whole));
        }
        let innermost = std::iter::successors(Some(value), |part| {
            matches!(part.op, Op::Field(_)).then(|| &part.args[0])
        })
        .last();
        let is_copy =
            paths.len() == 1 && innermost.is_some_and(|part| matches!(part.op, Op::Column { .. }));
        Origins { paths, is_copy }
    }

    /// Upserts and deletes, with the `chosen` columns.
    pub fn into_changes(
        mut self,
        chosen: &[Field],
        [sequence, is_delete]: [Expr; 2],
        layout: &MergeLayout,
        target: &Target,
        clock: &Clock,
    ) -> Result<Plan> {
        let build = Builder::new(clock);
        let mut column = |field: &Field| match place_of(chosen, &field.name) {
            Some(_) => {
                let (value, own, _) = self.resolve(std::slice::from_ref(&field.name))?;
                Ok(target.as_stored(
                    &field.name,
                    as_read(
                        conform(as_read(value, &own), &field.data_type, &field.name, build)?,
                        field,
                    ),
                ))
            }
            None => Ok(literal::null_of(&field.data_type)),
        };
        let own = layout.plan.fields.iter().map(&mut column).collect::<Result<_>>()?;
        let slots = vec![
            (
                Slot::Sequence,
                conform(sequence, &layout.slot(Slot::Sequence).data_type, "the sequence", build)?,
            ),
            (
                Slot::Role,
                Expr::new(
                    Op::Case,
                    vec![is_delete, role(Role::Delete), role(Role::Upsert)],
                    DataType::Byte,
                ),
            ),
            (Slot::File, self.scope.file_number()),
            (Slot::Position, self.scope.metadata("row_index")?),
        ];
        // Not every source is a scan that could filter for itself.
        layout.scan("events", self.scope, layout.row(own, slots), None, self.condition, clock)
    }
}

impl Plan {
    /// Whether it reads the path, the name or the size of its files.
    pub fn uses_file_metadata(&self) -> bool {
        self.constants.iter().any(|constant| !matches!(constant, FileConstant::Number))
    }
}

/// Requests to erase the keys that `file` lists. Each starts at the target's greatest sequence,
/// if that is known.
pub fn erasures(
    file: &TableSchema,
    last_sequence: Option<Expr>,
    layout: &MergeLayout,
    clock: &Clock,
) -> Result<Plan> {
    let mut scope = Scope::new(file);
    let column = |(place, field): (usize, &Field)| match layout.plan.keys.contains(&place) {
        true => scope.key_column(field, Builder::new(clock)),
        false => Ok(literal::null_of(&field.data_type)),
    };
    let own = layout.plan.fields.iter().enumerate().map(column).collect::<Result<_>>()?;
    let sequence = last_sequence.map(|value| (Slot::Start, value));
    let slots = sequence.into_iter().chain([(Slot::Role, role(Role::Forget))]).collect();
    layout.scan("events", scope, layout.row(own, slots), None, None, clock)
}
