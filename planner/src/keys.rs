//! Restricts a command to the rows whose keys are listed in a file. The keys become a filter in the table's scan. If
//! they outgrow memory, a join first finds the indexes of the matching rows.

use std::sync::Arc;

use weir_engine::exec::KeyMatches;
use weir_engine::expr::{Comparison, Expr, Op, ValueSet};
use weir_engine::keys::KeyFilter;
use weir_engine::task::{BroadcastPlan, OperatorPlan};
use weir_engine::types::{DataType, Field};

use crate::job::CountKeyMatches;
use crate::scope::{Scope, unresolved};
use crate::sql::{Binder, Builder, as_read, literal};
use crate::syntax::split_path;
use crate::write::store;
use crate::{
    Command, DataFile, Error, FileScan, JobPlan, JobStage, Plan, Request, Result, Selection,
    StageOutput, TableSchema, TaskReport, numbered,
};

/// A table's key columns, and the means to look their values up in the list of keys.
#[derive(Debug, Clone)]
pub struct KeyListFilter {
    fields: Vec<Field>,
    lookup: KeyLookup,
}

#[derive(Debug, Clone)]
enum KeyLookup {
    Filter(Arc<KeyFilter>),
    /// Both plans output the keys, a file id and a row index. The list is then the job's source.
    Join {
        list: Box<Plan>,
        table: Box<Plan>,
    },
}

/// Selects the files that `plan` needs, and returns the stages that run it over them, with that selection. If `keys`
/// needs a join, the join's stages come first.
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
    /// Resolves the names of the key columns in `table`. Fails if one is unknown, or if there are none.
    pub fn fields(table: &TableSchema, names: &[String]) -> Result<Vec<Field>> {
        let (scope, names) =
            (Scope::new(table), names.iter().map(|name| split_path(name).join(".")));
        let field = |name: String| {
            Ok(table.fields
                [scope.index_of(&name).ok_or_else(|| unresolved(&table.fields, &name))?]
            .clone())
        };
        let fields: Vec<_> = names.map(field).collect::<Result<_>>()?;
        if fields.is_empty() {
            Err(Error::Request("its list of key columns is empty".into()))
        } else {
            Ok(fields)
        }
    }

    /// Returns the job that reads the list of keys and builds its filter as a broadcast. `list` is the list's schema.
    pub fn filter_job(request: &Request, list: &TableSchema, fields: &[Field]) -> Result<JobPlan> {
        let read = JobStage::of_source(list_plan(request, list, fields)?, StageOutput::Nothing);
        let broadcast = Some(BroadcastPlan::ListedKeys((0..fields.len()).collect()));
        Ok(JobPlan { stages: vec![JobStage { broadcast, ..read }], ..JobPlan::default() })
    }

    /// Looks keys up in `filter`, which the job from [`Self::filter_job`] built.
    pub fn filtering(fields: Vec<Field>, filter: Arc<KeyFilter>) -> Self {
        Self { fields, lookup: KeyLookup::Filter(filter) }
    }

    /// Looks keys up by a join with the table, for a list that outgrew memory.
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

    /// Sums the counts of matched keys over the filter and the tasks' reports.
    fn matches(&self, reports: &[TaskReport]) -> KeyMatches {
        let mut sum = match &self.lookup {
            KeyLookup::Filter(filter) => filter.matches().unwrap_or_default(),
            KeyLookup::Join { .. } => KeyMatches::default(),
        };
        reports.iter().for_each(|report| sum += report.totals.key_matches);
        sum
    }

    /// Returns the function with which a job counts the keys that matched.
    pub(crate) fn into_counting(self) -> Box<CountKeyMatches> {
        Box::new(move |reports| self.matches(reports))
    }
}

/// Plans the scan of the list. It outputs the keys in the table's types, then NULLs for the file id and the row index.
/// A NULL key fails the scan.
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
    /// Returns the column of a file of keys that corresponds to the table's `key`, cast to that key's type. Fails if
    /// the cast could change a value, since it might then match another key.
    pub(crate) fn key_column(&mut self, key: &Field, build: Builder<'_>) -> Result<Expr> {
        let index = self.index_of(&key.name).ok_or_else(|| {
            Error::spark(
                "UNRESOLVED_COLUMN.WITHOUT_SUGGESTION",
                format!("the file of keys has no column `{}`. CSV needs a header", key.name),
            )
        })?;
        let column = self.column_as_read(index);
        if !stays_exact(&column.data_type, &key.data_type) {
            let message = format!(
                "`{}` is {} in the file of keys, and {} in the table, so it could match another key. Write the file with the table's type, or as CSV",
                key.name, column.data_type, key.data_type
            );
            return Err(Error::spark("DATATYPE_MISMATCH", message));
        }
        Ok(as_read(store(column, &key.data_type, &key.name, build)?, key))
    }

    /// Returns the predicates that keep the rows whose `keys` are in `filter`. Only the last is evaluated on rows, with
    /// `end` as its extra argument. The others only skip files and pages.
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
        let indexes: Vec<_> =
            fields.iter().filter_map(|field| self.index_of(&field.name)).collect();
        indexes.into_iter().map(|index| self.column_as_read(index)).collect()
    }

    /// Extends `condition` to keep only the rows whose keys are in the request's list, if it has one.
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
        // Reading the row index makes this a filter of live rows, even if every key is a partition column.
        let position = self.metadata("row_index")?;
        let mut tests = match &keys.lookup {
            KeyLookup::Filter(filter) if filter.is_empty() => {
                return Ok(Some(literal::boolean(false)));
            }
            KeyLookup::Filter(filter) => {
                let columns = self.key_columns(&keys.fields);
                self.key_tests(filter, &columns, position)
            }
            // Every row passes this predicate, because the scan reads only the rows that the join found.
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

/// Builds `key IN set` in a form that statistics can prune by. A NULL key matches if the set contains NULL.
pub(crate) fn is_among(key: &Expr, set: &ValueSet) -> Expr {
    let of_key = |op| Expr::new(op, vec![key.clone()], DataType::Boolean);
    let test = of_key(Op::In(set.clone()));
    if set.has_null() {
        Expr::new(Op::Or, vec![test, of_key(Op::IsNull)], DataType::Boolean)
    } else {
        test
    }
}

/// Whether a cast between these types either preserves a value or fails, and so never rounds or truncates one.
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
