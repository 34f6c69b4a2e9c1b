//! The rules that a table declares for its rows: NOT NULL, length limits, CHECK, and generated and identity columns.

use serde_json::Value;
use weir_engine::batch::Batch;
use weir_engine::expr::{Comparison, Expr, Op};
use weir_engine::types::{DataType, Field, quoted};
use weir_engine::write::{Check, NULL_FOLDER};

use super::zoned::{NEEDS_ZONE, Reach};
use super::{Target, store};
use crate::schema::declared::{DEFAULT, GENERATION, INVARIANTS};
use crate::scope::unresolved;
use crate::settings::{CONSTRAINT_PREFIX, after_prefix};
use crate::sql::nested::{field_of, parts_of, with_parts};
use crate::sql::{Binder, Builder, Columns, literal, not};
use crate::{Column, Error, Feature, Result, Type};

const CHECK_LABEL: &str = "the CHECK constraint ";
const VIOLATED: &str = "DELTA_VIOLATE_CONSTRAINT_WITH_VALUES";
const NOT_NULL: &str = "DELTA_NOT_NULL_CONSTRAINT_VIOLATED";

/// Resolves the table's column names to the values of one row.
struct CheckedRow<'a> {
    fields: &'a [Field],
    values: &'a [Expr],
    /// The atomic columns that the expression has referred to, whose values a violation's message shows.
    named: Vec<(String, Expr)>,
}

impl Columns for CheckedRow<'_> {
    fn resolve(&mut self, path: &[String]) -> Result<(Expr, Field, usize)> {
        let index = crate::scope::index_of(self.fields, &path[0])
            .ok_or_else(|| unresolved(self.fields, &path[0]))?;
        let (field, value) = (&self.fields[index], &self.values[index]);
        if field.data_type.is_atomic() && self.named.iter().all(|(name, _)| *name != field.name) {
            self.named.push((field.name.clone(), value.clone()));
        }
        Ok((value.clone(), field.clone(), 1))
    }
}

impl Target {
    pub fn is_identity(&self, index: usize) -> bool {
        self.declared.columns[index].identity().is_some()
    }

    /// Returns the default of the column at index `index`. `None` if it has none, or if the table lacks the feature.
    pub fn default_value(&self, index: usize, build: Builder<'_>) -> Result<Option<Expr>> {
        let (field, text) =
            (&self.schema.fields[index], self.declared.columns[index].text(DEFAULT));
        let Some(text) =
            text.filter(|_| self.state.protocol.supports(Feature::AllowColumnDefaults))
        else {
            return Ok(None);
        };
        let mut no_columns = CheckedRow { fields: &[], values: &[], named: Vec::new() };
        let value = Binder::new(&mut no_columns, build).value(text).map_err(|cause| {
            Error::Rule { what: format!("the default of `{}`", field.name), cause: cause.into() }
        })?;
        store(value, &field.data_type, &field.name, build).map(Some)
    }

    /// For a command that fills omitted columns only with NULL. Fails if a column that is not given has a default, or
    /// if the table has any generated or identity column.
    pub fn check_all_given(&self, is_given: impl Fn(&str) -> bool) -> Result<()> {
        let omitted = self.declared.columns.iter().filter(|column| !is_given(&column.name));
        if let Some(column) = omitted.into_iter().find(|column| column.text(DEFAULT).is_some()) {
            let name = &column.name;
            return Err(Error::unsupported(format!(
                "filling in the default of `{name}`, which the source lacks. Select a value for it"
            )));
        }
        let is_derived =
            |&index: &usize| self.is_identity(index) || self.generation(index).is_some();
        match (0..self.schema.fields.len()).find(is_derived) {
            Some(index) => Err(Error::unsupported(format!(
                "new rows in a table with a generated or an identity column, such as `{}`",
                self.schema.fields[index].name
            ))),
            None => Ok(()),
        }
    }

    /// Returns the value of the generated column at index `index` in a new `row`. `None` if it is not generated.
    pub fn generated_anew(
        &self,
        index: usize,
        row: &[Expr],
        build: Builder<'_>,
    ) -> Result<Option<Expr>> {
        let (field, Some(text)) = (&self.schema.fields[index], self.generation(index)) else {
            return Ok(None);
        };
        let value =
            self.bind(text, row, build, &format!("the generated column `{}`", field.name))?.0;
        store(value, &field.data_type, &field.name, build).map(Some)
    }

    /// Builds a check for one command, that `condition` is TRUE of each new `row`. `what` names the rule in errors.
    pub fn row_check(
        &self,
        class: &'static str,
        (what, condition): (&str, &str),
        row: &[Expr],
        build: Builder<'_>,
    ) -> Result<Check> {
        let (bound, shown) = self.bind(condition, row, build, what)?;
        let message =
            format!("{what}, {}, is not true of every new row", condition.replace('\n', " "));
        Ok(Check { shown, ..check(build.cast(bound, &DataType::Boolean)?, class, message) })
    }

    /// Fails if a rule, a default or a generated column cannot be computed, which would stop every write.
    pub fn check_rules(&self, build: Builder<'_>) -> Result<()> {
        let row = self.plain_row();
        for index in 0..row.len() {
            self.check_default(index, build)?;
            let reads = self.generated_anew(index, &row, build)?.map(|value| value.columns());
            let is_derived =
                |&other: &usize| self.is_identity(other) || self.generation(other).is_some();
            if let Some(other) = reads.into_iter().flatten().find(is_derived) {
                let [own, other] = [index, other].map(|index| &self.schema.fields[index].name);
                let message = format!(
                    "the generated column `{own}` cannot read `{other}`, which is generated too"
                );
                return Err(Error::spark("DELTA_INVALID_GENERATED_COLUMN_REFERENCES", message));
            }
        }
        self.checks(&row, build).map(drop)
    }

    /// Fails unless a new CHECK constraint is boolean. An existing one may have any type that casts to boolean.
    pub fn check_constraint(&self, name: &str, condition: &str, build: Builder<'_>) -> Result<()> {
        let (bound, _) =
            self.bind(condition, &self.plain_row(), build, &format!("{CHECK_LABEL}{name}"))?;
        let message =
            format!("the constraint {name}, {condition}, is {} and not boolean", bound.data_type);
        match bound.data_type {
            DataType::Boolean => Ok(()),
            _ => Err(Error::spark("DELTA_NON_BOOLEAN_CHECK_CONSTRAINT", message)),
        }
    }

    fn check_default(&self, index: usize, build: Builder<'_>) -> Result<()> {
        let Column { name, data_type, .. } = &self.declared.columns[index];
        let fits =
            self.default_value(index, build)?.map(|value| lengths_fit(value, data_type, build));
        match fits.transpose()?.flatten() {
            Some(fits) if !fits.matches(&Batch { columns: Vec::new(), rows: 1 })?.value(0) => {
                let message = format!("the default of `{name}` is too long for {data_type}");
                Err(Error::spark("DELTA_EXCEED_CHAR_VARCHAR_LIMIT", message))
            }
            _ => Ok(()),
        }
    }

    /// Returns a reference to each column of a batch that has exactly the table's columns.
    pub fn plain_row(&self) -> Vec<Expr> {
        let column = |(index, field): (usize, &Field)| {
            Expr::column(index, &field.name, field.data_type.clone())
        };
        self.schema.fields.iter().enumerate().map(column).collect()
    }

    /// Returns the value of the generated column at index `index` when `row` replaces `old`. `None` if the column is
    /// not generated, or keeps its old value.
    pub fn generated(
        &self,
        index: usize,
        (row, old): (&[Expr], &[Expr]),
        build: Builder<'_>,
    ) -> Result<Option<Expr>> {
        let (field, Some(text)) = (&self.schema.fields[index], self.generation(index)) else {
            return Ok(None);
        };
        let what = format!("the generated column `{}`", field.name);
        let Some(value) = self.generated_anew(index, row, build)? else { return Ok(None) };
        Ok(match self.reach((&what, &generation_rule(field, text)), row, Some(old), build)? {
            Reach::All => Some(value),
            Reach::Changed(changed) => Some(Expr::new(
                Op::Case,
                vec![changed, value, old[index].clone()],
                field.data_type.clone(),
            )),
            // If a row needs a time zone that the request lacks, the column's check in `checks_after` rejects it.
            Reach::None | Reach::NeedsZone(_) => None,
        })
    }

    /// Returns the checks that a new `row` must pass. `row` has each of the table's columns as readers will see it.
    pub fn checks(&self, row: &[Expr], build: Builder<'_>) -> Result<Vec<Check>> {
        self.checks_after(None, row, build)
    }

    /// Like [`Self::checks`], for a `row` that may replace an `old` one. A rule that depends on the time zone is then
    /// checked only where its inputs change.
    pub fn checks_after(
        &self,
        old: Option<&[Expr]>,
        row: &[Expr],
        build: Builder<'_>,
    ) -> Result<Vec<Check>> {
        let (mut checks, mut conditions) = (Vec::new(), Vec::new());
        self.declared.check_limits_known()?;
        for (index, (field, value)) in self.schema.fields.iter().zip(row).enumerate() {
            let declared = &self.declared.columns[index];
            add_field_rules(&field.name, value, declared, &mut checks, &mut conditions)?;
            if self.stored.contains(&index) {
                checks.extend(build.clock.calendars.checks(&field.name, value, build)?);
            }
            let limits = &declared.data_type;
            let too_long = format!("a value is too long for `{}`, which is {limits}", field.name);
            let within = lengths_fit(value.clone(), limits, build)?;
            checks.extend(within.map(|within| {
                Check {
                    shown: Vec::from_iter(
                        value.data_type.is_atomic().then(|| (field.name.clone(), value.clone())),
                    ),
                    ..check(within, "DELTA_EXCEED_CHAR_VARCHAR_LIMIT", too_long)
                        .with("expr", format!("{} fits in {limits}", field.name))
                }
            }));
        }
        for (key, text) in self.state.metadata.properties() {
            if let Some(name) = after_prefix(key, CONSTRAINT_PREFIX) {
                conditions.push((format!("{CHECK_LABEL}{name}"), text.into()));
            }
        }
        for (index, field) in self.schema.fields.iter().enumerate() {
            if let Some(text) = self.generation(index) {
                let what = format!("the rule of the generated column {}", quoted(&field.name));
                conditions.push((what, generation_rule(field, text)));
            }
        }
        // Missing-zone checks go before all conditions, which might otherwise fail on a stale generated value.
        let first_condition = checks.len();
        for (what, text) in conditions {
            let (condition, shown) = self.bind(&text, row, build, &what)?;
            let condition = build.cast(condition, &DataType::Boolean)?;
            let rule = format!("{what}, {}", text.replace('\n', ""));
            let condition = match self.reach((&what, &text), row, old, build)? {
                Reach::All => condition,
                Reach::None => continue,
                Reach::Changed(changed) => {
                    Expr::new(Op::Or, vec![not(changed), condition], DataType::Boolean)
                }
                Reach::NeedsZone(changed) => {
                    let message = format!(
                        "{rule}, depends on the time zone, and a row has new values for it. \
                         Pass the --time-zone in which the table is written"
                    );
                    checks.insert(first_condition, check(not(changed), NEEDS_ZONE, message));
                    continue;
                }
            };
            let violated = check(condition, VIOLATED, format!("{rule}, is violated"))
                .with("constraintName", what.strip_prefix(CHECK_LABEL).unwrap_or(&what))
                .with("expression", format!("({})", text.replace('\n', "")));
            checks.push(Check { shown, ..violated });
        }
        Ok(checks)
    }

    /// Returns `value` as readers will see it in `column`. Spark writes an empty string or the NULL folder's name as a
    /// NULL partition value, so checks must see those as NULL too.
    pub fn as_stored(&self, column: &str, value: Expr) -> Expr {
        let data_type = value.data_type.clone();
        if !matches!(data_type, DataType::String | DataType::Binary)
            || !self.data.partitions.iter().any(|field| field.name == column)
        {
            return value;
        }
        let is = |text: &str| {
            Expr::new(
                Op::Compare(Comparison::Equal),
                vec![value.clone(), literal::bytes(text.as_bytes(), data_type.clone())],
                DataType::Boolean,
            )
        };
        let is_lost = Expr::new(Op::Or, vec![is(""), is(NULL_FOLDER)], DataType::Boolean);
        Expr::new(Op::Case, vec![is_lost, literal::null_of(&data_type), value], data_type)
    }

    /// Returns the generation expression of the column at index `index`. It is ignored unless the protocol supports
    /// generated columns, because older writers left this metadata in tables that do not.
    pub fn generation(&self, index: usize) -> Option<&str> {
        let text = self.declared.columns[index].text(GENERATION);
        text.filter(|_| self.state.protocol.supports(Feature::GeneratedColumns))
    }

    /// Binds a rule's SQL against `row`. Also returns the atomic columns that it names, to show in a violation.
    pub(super) fn bind(
        &self,
        text: &str,
        row: &[Expr],
        build: Builder<'_>,
        what: &str,
    ) -> Result<(Expr, Vec<(String, Expr)>)> {
        let mut row = CheckedRow { fields: &self.schema.fields, values: row, named: Vec::new() };
        let value = Binder::new(&mut row, build.lazy())
            .value(text)
            .map_err(|cause| Error::Rule { what: what.into(), cause: cause.into() })?;
        Ok((value, row.named))
    }
}

/// Returns the SQL condition that a generated column must meet. The newline ends any trailing comment in `expression`.
fn generation_rule(field: &Field, expression: &str) -> String {
    format!("{} <=> ({expression}\n)", quoted(&field.name))
}

fn check(condition: Expr, class: &'static str, message: String) -> Check {
    Check { condition, class, message, shown: Vec::new(), parameters: Vec::new() }
}

fn is_present(value: Expr) -> Expr {
    not(Expr::new(Op::IsNull, vec![value], DataType::Boolean))
}

/// Collects the NOT NULL checks and the invariants of a field and of the fields under it. As in Delta, a NOT NULL field
/// also forbids a NULL in the struct around it.
fn add_field_rules(
    path: &str,
    value: &Expr,
    declared: &Column,
    checks: &mut Vec<Check>,
    conditions: &mut Vec<(String, String)>,
) -> Result<()> {
    if !declared.nullable {
        checks.push(
            check(is_present(value.clone()), NOT_NULL, format!("`{path}` cannot be NULL"))
                .with("columnName", path),
        );
    }
    if let Some(invariant) = declared.text(INVARIANTS) {
        let invariant: Value = serde_json::from_str(invariant).unwrap_or_default();
        let text = invariant["expression"]["expression"].as_str();
        let text = text.ok_or_else(|| {
            Error::unsupported(format!("the kind of invariant that `{path}` has"))
        })?;
        conditions.push((format!("the invariant of `{path}`"), text.into()));
    }
    let (DataType::Struct(fields), Type::Struct(inner)) = (&value.data_type, &declared.data_type)
    else {
        let filled = parts_are_present(value.clone(), &declared.data_type);
        checks.extend(filled.map(|filled| {
            check(filled, NOT_NULL, format!("`{path}` cannot hold a NULL there"))
                .with("columnName", path)
        }));
        return Ok(());
    };
    fields.iter().zip(&inner.columns).try_for_each(|(field, declared)| {
        let path = format!("{path}.{}", field.name);
        add_field_rules(&path, &field_of(value.clone(), field), declared, checks, conditions)
    })
}

fn parts_are_present(value: Expr, declared: &Type) -> Option<Expr> {
    let parts = parts_of(&value.data_type).into_iter().zip(declared.parts());
    let tests = parts.map(|(part, (declared, nullable))| {
        let own = (!nullable).then(|| is_present(part.clone()));
        let tests: Vec<_> = own.into_iter().chain(parts_are_present(part, declared)).collect();
        (!tests.is_empty()).then(|| Expr::new(Op::And, tests, DataType::Boolean))
    });
    for_all_parts(tests.collect(), value)
}

fn lengths_fit(value: Expr, declared: &Type, build: Builder<'_>) -> Result<Option<Expr>> {
    if let Some(limit) = declared.length_limit() {
        let length = build.call("length", || Ok(vec![value]))?;
        let fits = build.compare(
            Comparison::LessOrEqual,
            length,
            literal::int(limit.try_into().unwrap_or(i32::MAX)),
        )?;
        return Ok(Some(Expr::new(
            Op::Coalesce,
            vec![fits, literal::boolean(true)],
            DataType::Boolean,
        )));
    }
    let parts = parts_of(&value.data_type).into_iter().zip(declared.parts());
    let tests = parts.map(|(part, (declared, _))| lengths_fit(part, declared, build));
    Ok(for_all_parts(tests.collect::<Result<_>>()?, value))
}

/// Builds a condition that all parts of a nested `value` pass their `tests`, which has an entry for each struct field,
/// or for the elements, or for the keys and the values. `None` if no part has a test.
pub fn for_all_parts(tests: Vec<Option<Expr>>, value: Expr) -> Option<Expr> {
    tests.iter().any(Option::is_some).then(|| {
        let answers = with_parts(&value.data_type, vec![DataType::Boolean; tests.len()]);
        let tests = tests.into_iter().map(|test| test.unwrap_or(literal::boolean(true)));
        let answers = Expr::new(Op::Rebuild(tests.collect()), vec![value], answers);
        Expr::new(Op::AllParts, vec![answers], DataType::Boolean)
    })
}
