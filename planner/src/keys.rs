//! Choosing rows by a list of keys in a file. The keys become a filter of the table's scan. If they
//! outgrow memory, a join finds the rows' positions first.

use std::sync::Arc;

use weir_engine::exec::{BroadcastPlan, OperatorPlan};
use weir_engine::expr::{Comparison, Expr, Op, ValueSet};
use weir_engine::keys::{KeyFilter, KeyMatches};
use weir_engine::types::{DataType, Field};

use crate::scope::{Scope, unresolved};
use crate::sql::{Binder, Builder, as_read, literal, split_path};
use crate::write::store;
use crate::{
    Command, DataFile, Error, FileScan, JobPlan, JobStage, Plan, Request, Result, Selection,
    StageOutput, TableSchema, TaskReport, numbered,
};

/// The table's columns, and the keys that are wanted in them.
#[derive(Debug, Clone)]
pub struct KeyListFilter {
    fields: Vec<Field>,
    lookup: KeyLookup,
}

#[derive(Debug, Clone)]
enum KeyLookup {
    Filter(Arc<KeyFilter>),
    /// Both give the keys, a file's id and a position. The list is then the job's source.
    Join {
        list: Box<Plan>,
        table: Box<Plan>,
    },
}

/// The stages that run `plan` over those of `files` that it needs, and those files.
pub(crate) fn choosing_stages(
    plan: Plan,
    files: Vec<DataFile>,
    root: &str,
    keys: Option<&KeyListFilter>,
) -> Result<(Vec<JobStage>, Arc<Selection>)> {
    let (name, selection) = (plan.stage.name, Arc::new(plan.select_files(numbered(files, 0))?));
    let Some(KeyListFilter { fields, lookup: KeyLookup::Join { list, table } }) = keys else {
        let scan = FileScan::new(plan, selection.clone(), root);
        return Ok((vec![JobStage::of_files(name, vec![scan], StageOutput::Nothing)], selection));
    };
    let by_key = StageOutput::by_key((0..fields.len()).collect());
    let candidates = FileScan::choosing(Plan::clone(table), selection.files.clone(), root)?;
    let files = selection.files.iter().cloned().map(DataFile::awaiting_positions).collect();
    let matched = FileScan::awaiting(move |_| Ok(plan.clone()), files, root);
    let stages = vec![
        JobStage::of_source(Plan::clone(list), by_key.clone()),
        JobStage::of_files(table.stage.name, vec![candidates], by_key),
        JobStage::of_rows(
            "join",
            vec![OperatorPlan::JoinKeys(fields.len())],
            [].into(),
            StageOutput::ByFile,
        ),
        JobStage::of_files(name, vec![matched], StageOutput::Nothing),
    ];
    Ok((stages, selection))
}

impl KeyListFilter {
    pub fn fields(table: &TableSchema, names: &[String]) -> Result<Vec<Field>> {
        let (scope, names) =
            (Scope::new(table), names.iter().map(|name| split_path(name).join(".")));
        let field = |name: String| {
            Ok(table.fields
                [scope.place_of(&name).ok_or_else(|| unresolved(&table.fields, &name))?]
            .clone())
        };
        let fields: Vec<_> = names.map(field).collect::<Result<_>>()?;
        if fields.is_empty() {
            Err(Error::Request("its list of key columns is empty".into()))
        } else {
            Ok(fields)
        }
    }

    /// The job whose source is the list, and whose broadcast is its filter. `list` is the list's schema.
    pub fn filter_job(request: &Request, list: &TableSchema, fields: &[Field]) -> Result<JobPlan> {
        let read = JobStage::of_source(list_plan(request, list, fields)?, StageOutput::Nothing);
        let broadcast = Some(BroadcastPlan::ListedKeys((0..fields.len()).collect()));
        Ok(JobPlan { stages: vec![JobStage { broadcast, ..read }], ..JobPlan::default() })
    }

    pub fn filtering(fields: Vec<Field>, filter: Arc<KeyFilter>) -> Self {
        Self { fields, lookup: KeyLookup::Filter(filter) }
    }

    /// For a list that outgrew memory.
    pub fn joining(
        request: &Request,
        list: &TableSchema,
        table: &TableSchema,
        fields: Vec<Field>,
    ) -> Result<Self> {
        let (clock, mut scope) = (request.clock()?, Scope::new(table));
        let condition = match &request.command {
            Command::Scan(own) => &own.condition,
            Command::Count(own) => &own.condition,
            Command::Skew(own) => &own.condition,
            Command::Update(own) => &own.condition,
            Command::Delete(own) => &own.condition,
            _ => &None,
        };
        let condition = condition
            .as_deref()
            .map(|text| Binder::new(&mut scope, Builder::new(&clock)).condition(text));
        let mut row = scope.key_columns(&fields);
        row.extend([scope.file_number(), scope.metadata("row_index")?]);
        let table =
            Plan::projecting("candidates", scope, row, condition.transpose()?, None, &clock)?;
        let lookup = KeyLookup::Join {
            list: list_plan(request, list, &fields)?.into(),
            table: table.into(),
        };
        Ok(Self { fields, lookup })
    }

    pub(crate) fn matches(&self, reports: &[TaskReport]) -> KeyMatches {
        let mut sum = match &self.lookup {
            KeyLookup::Filter(filter) => filter.matches().unwrap_or_default(),
            KeyLookup::Join { .. } => KeyMatches::default(),
        };
        reports.iter().for_each(|report| sum += report.totals.key_matches);
        sum
    }
}

/// Gives the list's keys with the table's types, and NULL for a file and a position.
fn list_plan(request: &Request, list: &TableSchema, fields: &[Field]) -> Result<Plan> {
    let (clock, mut scope) = (request.clock()?, Scope::new(list));
    let keys = fields.iter().map(|field| scope.key_column(field, Builder::new(&clock)));
    let mut row: Vec<_> = keys.collect::<Result<_>>()?;
    row.extend([DataType::Long, DataType::Long].iter().map(literal::null_of));
    let mut plan = Plan::projecting("keys", scope, row, None, None, &clock)?;
    let location = weir_engine::storage::shown(request.keys.as_ref().map_or("", |list| &list.from));
    let refusal = |field: &Field| {
        format!(
            "the source {location} cannot be read: the key `{}` is NULL in one of its rows",
            field.name
        )
    };
    plan.stage.operators.push(OperatorPlan::RequireValues(fields.iter().map(refusal).collect()));
    Ok(plan)
}

impl Scope<'_> {
    /// The column of a file of keys that stands for a table's `key`.
    pub(crate) fn key_column(&mut self, key: &Field, build: Builder<'_>) -> Result<Expr> {
        let place = self.place_of(&key.name).ok_or_else(|| {
            Error::spark(
                "UNRESOLVED_COLUMN.WITHOUT_SUGGESTION",
                format!("the file of keys has no column `{}`. CSV needs a header", key.name),
            )
        })?;
        let column = self.column_as_read(place);
        if !stays_exact(&column.data_type, &key.data_type) {
            let message = format!(
                "`{}` is {} in the file of keys, and {} in the table, so it could match another key. Write the file with the table's type, or as CSV",
                key.name, column.data_type, key.data_type
            );
            return Err(Error::spark("DATATYPE_MISMATCH", message));
        }
        Ok(as_read(store(column, &key.data_type, &key.name, build)?, key))
    }

    /// The tests that let through the rows whose `keys` are in `filter`. The last one tests rows, and is given
    /// their `end` too. The others only rule out files and pages, and no row pays for them.
    pub(crate) fn key_tests(&self, filter: &Arc<KeyFilter>, keys: &[Expr], end: Expr) -> Vec<Expr> {
        let skipping = keys.iter().zip(&filter.values).filter_map(|(key, set)| {
            let test = is_among(key, set.as_ref()?);
            Some(if self.is_constant(key) {
                test
            } else {
                Expr::new(Op::Hint, vec![test], DataType::Boolean)
            })
        });
        let args = keys.iter().cloned().chain([end]).collect();
        skipping.chain([Expr::new(Op::HasKey(filter.clone()), args, DataType::Boolean)]).collect()
    }

    fn key_columns(&mut self, fields: &[Field]) -> Vec<Expr> {
        let places: Vec<_> = fields.iter().filter_map(|field| self.place_of(&field.name)).collect();
        places.into_iter().map(|place| self.column_as_read(place)).collect()
    }

    /// `condition`, for the rows that have one of the request's keys.
    pub(crate) fn with_keys(
        &mut self,
        condition: Option<Expr>,
        request: &Request,
        keys: Option<&KeyListFilter>,
    ) -> Result<Option<Expr>> {
        let Some(keys) = keys else {
            let refusal =
                || Err(Error::Request("`keys` is for a table that Weir opens itself".into()));
            return if request.keys.is_some() { refusal() } else { Ok(condition) };
        };
        // With the position it is a test of live rows, even for keys that are all partition columns.
        let position = self.metadata("row_index")?;
        let mut tests = match &keys.lookup {
            KeyLookup::Filter(filter) if filter.is_empty() => {
                return Ok(Some(literal::boolean(false)));
            }
            KeyLookup::Filter(filter) => {
                let columns = self.key_columns(&keys.fields);
                self.key_tests(filter, &columns, position)
            }
            // Every row passes: the scan is given the positions that the join found.
            KeyLookup::Join { .. } => {
                vec![Expr::new(
                    Op::Compare(Comparison::GreaterOrEqual),
                    vec![position, literal::long(0)],
                    DataType::Boolean,
                )]
            }
        };
        let last = tests.pop();
        Ok(Some(Expr::new(
            Op::And,
            tests.into_iter().chain(condition).chain(last).collect(),
            DataType::Boolean,
        )))
    }
}

/// A test that statistics can judge, and in which a NULL equals a NULL of the set.
pub(crate) fn is_among(key: &Expr, set: &ValueSet) -> Expr {
    let of_key = |op| Expr::new(op, vec![key.clone()], DataType::Boolean);
    let test = of_key(Op::In(set.clone()));
    if set.has_null() {
        Expr::new(Op::Or, vec![test, of_key(Op::IsNull)], DataType::Boolean)
    } else {
        test
    }
}

/// Whether a cast keeps each value, or else fails. It must not round or cut one.
fn stays_exact(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (DataType::Void, _) => true,
        (DataType::String, other) | (other, DataType::String) if other.is_integral() => true,
        _ => match from.as_decimal().zip(to.as_decimal()) {
            Some((from, to)) => from.scale <= to.scale,
            None => from.to_string() == to.to_string(),
        },
    }
}
