//! Plans `alter`: changes of a table's properties, columns, constraints and clustering.

use serde_json::{Map, Value, json};

use crate::actions::{Action, Add};
use crate::commit::ReadSet;
use crate::definition::Redefinition;
use crate::schema::ddl::{new_columns, typed_paths};
use crate::sql::Builder;
use crate::syntax::split_path;
use crate::write::Target;
use crate::{
    AlterRequest, Command, CountRequest, DataFile, Error, Plan, Request, Result, TableState,
    Transaction,
};

/// One kind of change: Delta's operation name, the name and value of its parameter in `commitInfo`, and the function
/// that applies it.
type Step<'a> =
    (&'static str, &'static str, Value, &'a dyn Fn(&mut Redefinition<'_>) -> Result<()>);

/// A planned `alter`: the table's state before and after, and the checks that its rows must pass first.
#[derive(Debug, Clone)]
pub struct Alter {
    old: TableState,
    state: TableState,
    operation: &'static str,
    parameters: Map<String, Value>,
    /// The new constraints. The host runs each one's plan, and passes the count to [`Audit::check`].
    pub audits: Vec<Audit>,
}

/// A new CHECK constraint, which the table's existing rows must satisfy.
#[derive(Debug, Clone)]
pub struct Audit {
    name: String,
    condition: String,
    /// Counts the rows that violate the constraint.
    pub plan: Plan,
}

impl Alter {
    /// Plans the changes to the table at `root`. If `is_autocdc_target`, renaming, dropping and widening columns are
    /// refused, because AutoCDC's hidden state would keep the old columns.
    pub fn new(
        request: &Request,
        options: &AlterRequest,
        old: TableState,
        is_autocdc_target: bool,
        root: &str,
    ) -> Result<Self> {
        let reshapes = !(options.rename_columns.is_empty()
            && options.drop_columns.is_empty()
            && options.widen.is_empty());
        if is_autocdc_target && reshapes {
            return Err(Error::unsupported(
                "renaming, dropping or widening a column of an AutoCDC target, whose hidden state would keep the old one",
            ));
        }
        let (state, operations, parameters) = apply(options, &old)?;
        let operation = match operations[..] {
            [] => return Err(Error::Request("it names nothing to alter".into())),
            [only] => only,
            _ => "ALTER TABLE",
        };
        let (target, clock) = (Target::new(request, state.clone(), root)?, request.clock()?);
        let audit = |(name, condition): (&String, &String)| {
            target.check_constraint(name, condition, Builder::new(&clock))?;
            target.check_zone_known(
                (&format!("the constraint {name}"), condition),
                Builder::new(&clock),
            )?;
            // The newline keeps a trailing SQL comment in the condition from swallowing the rest.
            let violated = Some(format!("not coalesce(({condition}\n), false)"));
            let count = Request {
                command: Command::Count(CountRequest { condition: violated }),
                ..request.clone()
            };
            Ok(Audit {
                name: name.clone(),
                condition: condition.clone(),
                plan: Plan::new(&count, &target.schema)?,
            })
        };
        let audits = options.add_constraints.iter().map(audit).collect::<Result<_>>()?;
        Ok(Self { old, state, operation, parameters, audits })
    }

    /// Whether the change enables row tracking. If so, [`Self::finish`] needs the table's files, with their statistics.
    pub fn starts_row_tracking(&self) -> bool {
        self.state.tracks_rows() && !self.old.tracks_rows()
    }

    /// Describes the change for people: the operation, then a line for each parameter.
    pub fn explain(&self) -> Vec<String> {
        let changes = self
            .parameters
            .iter()
            .map(|(name, value)| format!("  {name}: {}", value.as_str().unwrap_or_default()));
        [self.operation.to_lowercase()].into_iter().chain(changes).collect()
    }

    /// Builds the transaction. Call it only after every audit has passed. Those of `files` that lack row ids are added
    /// again, so that the commit assigns them.
    pub fn finish(&self, files: Vec<DataFile>) -> Result<Transaction> {
        let without_ids = files.into_iter().filter(|file| file.add.base_row_id.is_none());
        let readded = without_ids.map(|file| self.readded(file)).collect::<Result<Vec<_>>>()?;
        let has_read_rows = self.starts_row_tracking() || !self.audits.is_empty();
        Ok(Transaction {
            parameters: self.parameters.clone().into(),
            reads: if has_read_rows { ReadSet::Everything } else { ReadSet::Nothing },
            readds_files: !readded.is_empty(),
            ..Transaction::redefining(self.operation, Some(&self.old), self.state.clone(), readded)
                .with_metadata()
        })
    }

    /// Returns an `add` action that re-adds `file`, so that the commit assigns it row ids.
    fn readded(&self, file: DataFile) -> Result<Action> {
        let lack = match () {
            () if !self.state.assigns_row_ids() => "it is suspended".into(),
            () if file.physical_rows().is_none() => {
                format!("the log has no row count for {}", file.add.path)
            }
            () => return Ok(Add { data_change: false, ..file.add }.into()),
        };
        Err(Error::unsupported(format!("switching row tracking on while {lack}")))
    }
}

impl Audit {
    /// Fails unless `violations`, the count that [`Self::plan`] returned, is zero.
    pub fn check(&self, violations: u64) -> Result<()> {
        let Self { name, condition, .. } = self;
        let rows = if violations == 1 {
            "1 row violates".into()
        } else {
            format!("{violations} rows violate")
        };
        let message = format!("{rows} the new constraint {name}, {condition}");
        if violations == 0 {
            Ok(())
        } else {
            Err(Error::spark("DELTA_NEW_CHECK_CONSTRAINT_VIOLATION", message))
        }
    }
}

/// Applies the changes, and returns the new state with the operation names and parameters of those applied. Each kind
/// of change is finished before the next, so that a column has its physical name before it is renamed.
fn apply(
    options: &AlterRequest,
    old: &TableState,
) -> Result<(TableState, Vec<&'static str>, Map<String, Value>)> {
    let steps: [Step<'_>; 9] = [
        ("SET TBLPROPERTIES", "properties", json!(options.set), &|table| {
            options.set.iter().try_for_each(|(key, value)| table.set_property(key, value))
        }),
        ("UNSET TBLPROPERTIES", "unsetProperties", json!(options.unset), &|table| {
            options.unset.iter().try_for_each(|key| table.unset_property(key))
        }),
        ("DROP CONSTRAINT", "droppedConstraints", json!(options.drop_constraints), &|table| {
            options.drop_constraints.iter().try_for_each(|name| table.drop_constraint(name))
        }),
        ("RENAME COLUMN", "renamedColumns", json!(options.rename_columns), &|table| {
            let mut names = options.rename_columns.iter();
            names.try_for_each(|(path, name)| {
                table.rename_column(&split_path(path), &split_path(name).join("."))
            })
        }),
        ("ADD COLUMNS", "columns", json!(options.add_columns), &|table| {
            let mut lists = options.add_columns.iter();
            lists.try_for_each(|ddl| {
                new_columns(ddl)?.into_iter().try_for_each(|column| table.add_column(column))
            })
        }),
        ("CHANGE COLUMN", "widenedColumns", json!(options.widen), &|table| {
            let mut lists = options.widen.iter();
            lists.try_for_each(|ddl| {
                typed_paths(ddl)?.into_iter().try_for_each(|(path, to)| table.widen(&path, to))
            })
        }),
        (
            "CLUSTER BY",
            "newClusteringColumns",
            json!(options.cluster_by.as_ref().map(|names| names.join(","))),
            &|table| {
                table.cluster_by.clone_from(&options.cluster_by);
                Ok(())
            },
        ),
        ("DROP COLUMNS", "droppedColumns", json!(options.drop_columns), &|table| {
            options.drop_columns.iter().try_for_each(|path| table.drop_column(&split_path(path)))
        }),
        ("ADD CONSTRAINT", "constraints", json!(options.add_constraints), &|table| {
            options
                .add_constraints
                .iter()
                .try_for_each(|(name, condition)| table.add_constraint(name, condition))
        }),
    ];
    let (mut state, mut operations, mut parameters) = (old.clone(), Vec::new(), Map::new());
    for (operation, name, value, make) in steps {
        if [json!(null), json!([]), json!({})].contains(&value) {
            continue;
        }
        let mut table = Redefinition::of(Some(&state))?;
        make(&mut table)?;
        state = table.finish()?;
        operations.push(operation);
        parameters.insert(name.into(), value.as_str().map_or(value.to_string(), Into::into).into());
    }
    Ok((state, operations, parameters))
}
