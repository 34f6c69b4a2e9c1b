//! The scan that the Spark plugin asks for. Its JSON is private: the two ship in one jar.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use weir_engine::exec::{Input, Stage};
use weir_engine::expr::Expr;
use weir_engine::scan::{ReadRules, Rebase, ScanColumn, ScanPlan};
use weir_engine::time::Zone;
use weir_engine::types::Field;

use crate::schema::{Mapping, Schema};
use crate::sql::{Binder, Builder, Clock, Columns};
use crate::{Error, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct SparkScan {
    /// A struct of the columns, outputs first, under their names in the files.
    schema: Value,
    /// One for each column.
    roles: Vec<Role>,
    outputs: usize,
    /// SQL in which column `n` is named `cn`.
    filter: Option<String>,
    jvm_zone: String,
    #[serde(with = "RebaseMode")]
    datetime_rebase: Rebase,
    #[serde(with = "RebaseMode")]
    int96_rebase: Rebase,
    absent_fields_null_the_struct: bool,
}

#[derive(Deserialize)]
enum Role {
    Data,
    RowIndex,
    Dropped,
}

#[derive(Deserialize)]
#[serde(remote = "Rebase", rename_all = "UPPERCASE")]
enum RebaseMode {
    Corrected,
    Legacy,
    Exception,
}

pub fn spark_scan(json: &[u8]) -> Result<Stage> {
    let scan: SparkScan =
        serde_json::from_slice(json).map_err(|error| Error::Request(error.to_string()))?;
    let fields = Schema::of_json(&scan.schema)?.mapped_fields(Mapping::Physical)?;
    if let Some(name) = fields.iter().find_map(|field| field.data_type.find_unsupported()) {
        return Err(Error::unsupported(format!("the type {name}")));
    }
    let output = fields.get(..scan.outputs).filter(|_| fields.len() == scan.roles.len());
    let output = output
        .ok_or_else(|| Error::Request("its columns, roles and outputs disagree".into()))?
        .into();
    let clock = Clock::start(Zone::utc());
    let bind =
        |text: &String| Binder::new(&mut Numbered(&fields), Builder::new(&clock)).condition(text);
    let column = |(field, role): (&Field, &Role)| match role {
        Role::Data => ScanColumn::Data(field.clone()),
        Role::RowIndex => ScanColumn::RowIndex,
        Role::Dropped => ScanColumn::Dropped,
    };
    let plan = ScanPlan {
        columns: fields.iter().zip(&scan.roles).map(column).collect(),
        outputs: (0..scan.outputs).collect(),
        split_filter: None,
        row_filter: scan.filter.as_ref().map(bind).transpose()?,
        rules: ReadRules {
            zone: Zone::parse(&scan.jvm_zone)?,
            unmarked_datetimes: scan.datetime_rebase,
            unmarked_int96: scan.int96_rebase,
            absent_fields_null_the_struct: scan.absent_fields_null_the_struct,
        },
    };
    Ok(Stage { name: "read", input: Input::Splits(Arc::new(plan)), operators: Vec::new(), output })
}

struct Numbered<'a>(&'a [Field]);

impl Columns for Numbered<'_> {
    fn resolve(&mut self, path: &[String]) -> Result<(Expr, Field, usize)> {
        let number = path.first().and_then(|name| name.strip_prefix('c')?.parse::<usize>().ok());
        let found: Option<(usize, &Field)> =
            number.and_then(|number| Some((number, self.0.get(number)?)));
        let (number, field) =
            found.ok_or_else(|| Error::Request(format!("its filter names {path:?}")))?;
        Ok((Expr::column(number, &field.name, field.data_type.clone()), field.clone(), 1))
    }
}
