//! The SET clause. Every value is computed from the old row.

use weir_engine::batch::Batch;
use weir_engine::expr::{Expr, Op};
use weir_engine::types::{DataType, Field};

use crate::scope::{index_of, unresolved};
use crate::sql::nested::field_of;
use crate::sql::{Builder, as_read, literal, struct_field};
use crate::write::Target;
use crate::{Error, Result};

/// One assignment: the path of a column or a field, and its value, which is `None` for `DEFAULT`.
pub type Assigned = (Vec<String>, Option<Expr>);

/// A function that casts a value to a column's type. Its string argument is the column's name, for errors.
pub type Store = fn(Expr, &DataType, &str, Builder<'_>) -> Result<Expr>;

struct Assignment {
    /// The column's index in the table, followed by the index of each nested field in its struct.
    indexes: Vec<usize>,
    name: String,
    value: Expr,
}

/// Returns each column's new value, or `None` for a column that keeps its old one. Generated columns that are not
/// assigned are recomputed. Fails if there are no assignments, or if two overlap.
pub fn new_values(
    values: Vec<Assigned>,
    old: &[Expr],
    store: Store,
    target: &Target,
    build: Builder<'_>,
) -> Result<Vec<Option<Expr>>> {
    let resolve = |(path, value): Assigned| resolve(&path, value, store, target, build.lazy());
    let mut assignments = values.into_iter().map(resolve).collect::<Result<Vec<_>>>()?;
    assignments.sort_by(|a, b| a.indexes.cmp(&b.indexes));
    if let Some([a, b]) =
        assignments.array_windows().find(|[a, b]| b.indexes.starts_with(&a.indexes))
    {
        let message = format!("`{}` and `{}` are both assigned, and they overlap", a.name, b.name);
        return Err(Error::spark("DELTA_CONFLICT_SET_COLUMN", message));
    }
    if assignments.is_empty() {
        return Err(Error::Request("an update needs something to set".into()));
    }
    let mut new = assigned(old, &assignments, 0);
    let row = merged(old, &new);
    for (index, value) in new.iter_mut().enumerate().filter(|(_, value)| value.is_none()) {
        *value = target.generated(index, (&row, old), build)?;
    }
    Ok(new)
}

/// Returns the updated row: each column's new value if it has one, and else its old value.
pub fn merged(old: &[Expr], new: &[Option<Expr>]) -> Vec<Expr> {
    old.iter().zip(new).map(|(old, new)| new.as_ref().unwrap_or(old).clone()).collect()
}

fn resolve(
    path: &[String],
    value: Option<Expr>,
    store: Store,
    target: &Target,
    build: Builder<'_>,
) -> Result<Assignment> {
    let (columns, name) = (&target.schema.fields, path.join("."));
    let column = index_of(columns, &path[0]).ok_or_else(|| unresolved(columns, &path[0]))?;
    if target.is_identity(column) {
        let message = format!("`{name}` is an identity column, so it cannot be assigned");
        return Err(Error::spark("DELTA_IDENTITY_COLUMNS_UPDATE_NOT_SUPPORTED", message));
    }
    let (mut indexes, mut field) = (vec![column], columns[column].clone());
    for part in &path[1..] {
        let (parent, inner) =
            (Expr::column(0, &field.name, field.data_type.clone()), &field.data_type);
        if matches!(inner, DataType::Array(_) | DataType::Map(..)) {
            let message =
                format!("`{name}` lies in an array or a map, which can be assigned only whole");
            return Err(Error::spark("DELTA_UNSUPPORTED_NESTED_FIELD_IN_UPDATE", message));
        }
        let found = struct_field(parent, part)?.1;
        indexes.extend(index_of(fields_of(inner), &found.name));
        field = found;
    }
    let value = match value {
        None if path.len() == 1 => target.default_value(column, build)?,
        given => given,
    };
    let value =
        as_read(store(value.unwrap_or(literal::null()), &field.data_type, &name, build)?, &field);
    // As in Spark, a bad constant is an error even when no row matches.
    if value.columns().is_empty() {
        value.evaluate(&Batch { columns: Vec::new(), rows: 1 })?;
    }
    Ok(Assignment { indexes, name, value })
}

fn fields_of(data_type: &DataType) -> &[Field] {
    if let DataType::Struct(fields) = data_type { fields } else { &[] }
}

/// Returns the new values of the columns or fields `old`, which are at `depth` in the paths of `assignments`. The
/// assignments must be sorted.
fn assigned(old: &[Expr], assignments: &[Assignment], depth: usize) -> Vec<Option<Expr>> {
    let mut new = vec![None; old.len()];
    for under in assignments.chunk_by(|a, b| a.indexes[depth] == b.indexes[depth]) {
        let (index, is_whole) = (under[0].indexes[depth], under[0].indexes.len() == depth + 1);
        let whole = &old[index];
        new[index] = Some(if is_whole {
            under[0].value.clone()
        } else {
            let fields: Vec<_> = fields_of(&whole.data_type)
                .iter()
                .map(|field| field_of(whole.clone(), field))
                .collect();
            Expr::new(
                Op::Construct,
                merged(&fields, &assigned(&fields, under, depth + 1)),
                whole.data_type.clone(),
            )
        });
    }
    new
}
