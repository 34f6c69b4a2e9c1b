//! The scan that the Spark plugin asks for. Its JSON form is private, since the plugin and this code ship in one jar.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use weir_engine::aggregate::{Aggregate, AggregateFunction, AggregatePlan};
use weir_engine::expr::{Expr, Op};
use weir_engine::keys::KeyFilter;
use weir_engine::scan::{ReadRules, Rebase, ScanColumn, ScanPlan};
use weir_engine::task::{Input, OperatorPlan, Stage};
use weir_engine::time::Zone;
use weir_engine::types::{DataType, Field};

use crate::keys::is_among;
use crate::schema::{Mapping, Schema};
use crate::scope::{all_of, conjuncts};
use crate::sql::{Binder, Builder, Clock, Columns, literal};
use crate::{Error, Result};

/// A scan and the steps pushed into it. Its SQL names columns by index: `c0` is the first column of the step's input.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SparkScan {
    /// A struct type with the scan's columns under their physical names, output columns first.
    schema: Value,
    /// The role of each column of `schema`.
    roles: Vec<ColumnRole>,
    outputs: usize,
    filter: Option<String>,
    join_keys: Vec<JoinKeys>,
    /// The operators that follow the scan, in order.
    steps: Vec<PushedStep>,
    session_zone: String,
    jvm_zone: String,
    #[serde(with = "RebaseMode")]
    datetime_rebase: Rebase,
    #[serde(with = "RebaseMode")]
    int96_rebase: Rebase,
    absent_fields_null_the_struct: bool,
}

#[derive(Deserialize, PartialEq)]
enum ColumnRole {
    Data,
    RowIndex,
    Dropped,
    /// Each split supplies the column's value.
    Constant,
}

/// A filter of join keys that the scan receives when it starts. The plugin sends its contents separately.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct JoinKeys {
    /// The SQL expression whose value is looked up in the filter.
    key: String,
    /// If true, the filter's one message is Spark's Bloom filter. Otherwise its messages are rows of keys.
    pub is_bloom_filter: bool,
    pub messages: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
enum PushedStep {
    Filter(String),
    Project(Vec<String>),
    /// The number of leading columns that are grouping keys, and each function with the index of its input column.
    Aggregate(usize, Vec<(AggregateFunction, usize)>),
}

#[derive(Deserialize)]
#[serde(remote = "Rebase", rename_all = "UPPERCASE")]
enum RebaseMode {
    Corrected,
    Legacy,
    Exception,
}

impl SparkScan {
    /// Parses the plugin's JSON. The schema and the SQL in it are not checked until they are used.
    pub fn from_json(json: &[u8]) -> Result<Self> {
        serde_json::from_slice(json).map_err(|error| Error::Request(error.to_string()))
    }

    /// Returns the types of the constants that each split supplies, in column order.
    pub fn constant_types(&self) -> Result<Vec<DataType>> {
        let columns = self.fields()?.into_iter().zip(&self.roles);
        Ok(columns
            .filter(|(_, role)| **role == ColumnRole::Constant)
            .map(|own| own.0.data_type)
            .collect())
    }

    /// Builds the stage that a Spark task runs. `load` is called for each join filter in order, with its key's type.
    pub fn stage(
        &self,
        mut load: impl FnMut(&JoinKeys, &DataType) -> Result<KeyFilter>,
    ) -> Result<Stage> {
        let (fields, clock) = (self.fields()?, Clock::start(Zone::parse(&self.session_zone)?));
        let filter = self.filter.as_ref().map(|text| bind(text, &fields, &clock)).transpose()?;
        let mut tests = conjuncts(filter);
        for keys in &self.join_keys {
            let key = bind(&keys.key, &fields, &clock)?;
            let filter = Arc::new(load(keys, &key.data_type)?);
            let test = |op, args| Expr::new(op, args, DataType::Boolean);
            let sets = filter.values.iter().flatten();
            tests.extend(sets.map(|set| test(Op::Hint, vec![is_among(&key, set)])));
            tests.push(test(Op::HasKey(filter), vec![key, literal::null()]));
        }
        let plan = ScanPlan {
            columns: self.columns(&fields),
            outputs: (0..self.outputs).collect(),
            split_filter: None,
            row_filter: all_of(tests),
            rules: ReadRules {
                takes_nanoseconds: false,
                zone: Zone::parse(&self.jvm_zone)?,
                unmarked_datetimes: self.datetime_rebase,
                unmarked_int96: self.int96_rebase,
                absent_fields_null_the_struct: self.absent_fields_null_the_struct,
            },
        };
        let mut output = fields[..self.outputs].to_vec();
        let operators = self.steps.iter().map(|step| step.operator(&mut output, &clock));
        let operators = operators.collect::<Result<_>>()?;
        Ok(Stage {
            name: "read",
            input: Input::Splits(plan.into()),
            operators,
            output: output.into(),
        })
    }

    fn fields(&self) -> Result<Vec<Field>> {
        let fields = Schema::of_json(&self.schema)?.mapped_fields(Mapping::Physical)?;
        if let Some(name) = fields.iter().find_map(|field| field.data_type.find_unsupported()) {
            return Err(Error::unsupported(format!("the type {name}")));
        }
        if fields.len() != self.roles.len() || fields.len() < self.outputs {
            return Err(Error::Request("its columns, roles and outputs disagree".into()));
        }
        Ok(fields)
    }

    fn columns(&self, fields: &[Field]) -> Vec<ScanColumn> {
        let mut constants = 0;
        let column = |(field, role): (&Field, &ColumnRole)| match role {
            ColumnRole::Data => ScanColumn::Data(field.clone()),
            ColumnRole::RowIndex => ScanColumn::RowIndex,
            ColumnRole::Dropped => ScanColumn::Dropped,
            ColumnRole::Constant => {
                constants += 1;
                ScanColumn::Constant(constants - 1)
            }
        };
        fields.iter().zip(&self.roles).map(column).collect()
    }
}

impl PushedStep {
    /// Builds the step's operator, and changes `fields` from the step's input columns to its output columns.
    fn operator(&self, fields: &mut Vec<Field>, clock: &Clock) -> Result<OperatorPlan> {
        Ok(match self {
            Self::Filter(text) => OperatorPlan::Filter(bind(text, fields, clock)?),
            Self::Project(texts) => {
                let values = texts.iter().map(|text| bind(text, fields, clock));
                let values: Arc<[Expr]> = values.collect::<Result<_>>()?;
                *fields = values.iter().map(|own| Field::new("", own.data_type.clone())).collect();
                OperatorPlan::Project(values)
            }
            Self::Aggregate(keys, functions) => {
                let aggregate = |&(function, column): &(AggregateFunction, usize)| {
                    let data_type = numbered(fields, Some(column))?.data_type.clone();
                    let own = Aggregate { function, column, data_type };
                    Ok(own.check().map(|()| own)?)
                };
                let aggregates: Vec<_> = functions.iter().map(aggregate).collect::<Result<_>>()?;
                fields.truncate(*keys);
                fields.extend(aggregates.iter().map(|own| Field::new("", own.result_type())));
                OperatorPlan::Aggregate(AggregatePlan { keys: *keys, aggregates }.into())
            }
        })
    }
}

fn bind(text: &str, fields: &[Field], clock: &Clock) -> Result<Expr> {
    Binder::new(&mut Numbered(fields), Builder::new(clock)).value(text)
}

fn numbered(fields: &[Field], number: Option<usize>) -> Result<&Field> {
    let field = number.and_then(|number| fields.get(number));
    field.ok_or_else(|| Error::Request("it names a column that it lacks".into()))
}

struct Numbered<'a>(&'a [Field]);

impl Columns for Numbered<'_> {
    fn resolve(&mut self, path: &[String]) -> Result<(Expr, Field, usize)> {
        let number = path.first().and_then(|name| name.strip_prefix('c')?.parse::<usize>().ok());
        let (field, number) = (numbered(self.0, number)?, number.unwrap_or_default());
        Ok((Expr::column(number, &field.name, field.data_type.clone()), field.clone(), 1))
    }
}
