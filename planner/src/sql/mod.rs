//! Spark SQL text to typed expressions: parse it, resolve its names, and apply Spark's coercion.

mod bind;
mod build;
mod calls;
mod clause;
mod coerce;
mod ddl;
mod functions;
pub mod literal;
mod names;
pub mod nested;
mod parse;
mod quotes;
mod spelling;
mod zone;

use weir_engine::expr::Expr;
use weir_engine::types::{DataType, Decimal, Field};

pub use bind::Binder;
pub use build::{Builder, Clock, not};
pub use clause::{Then, When, WhenClause, with_clauses};
pub use ddl::{
    NewColumn, Position, declared_columns, declared_type, named_type, new_columns, table_elements,
    typed_paths,
};
pub use functions::Interval;
pub use names::{as_read, struct_field, suggest};
pub use parse::{named_paths, split_list, split_path};
pub use quotes::refuse_quoted_columns;
pub use spelling::Spelling;
pub use zone::{depends_on_zone, distant_zones};

use crate::Result;

/// Resolves the column names in an expression, for the [`Binder`].
pub trait Columns {
    /// Returns the column that `path` starts with, its field, and how many parts of the path that consumed. The binder
    /// treats the remaining parts as nested fields.
    fn resolve(&mut self, path: &[String]) -> Result<(Expr, Field, usize)>;
}

/// Looks up a non-nested type by its name in SQL or in a JSON schema. `CHAR(n)` and `VARCHAR(n)` are strings.
pub fn atomic_type(text: &str) -> Option<DataType> {
    let text = text.to_lowercase();
    let (name, sizes) =
        text.strip_suffix(')').and_then(|text| text.split_once('(')).unwrap_or((&text, ""));
    let sizes = sizes
        .split_terminator(',')
        .map(|size| size.trim().parse().ok())
        .collect::<Option<Vec<i64>>>()?;
    Some(match (name, sizes.as_slice()) {
        ("void", []) => DataType::Void,
        ("boolean", []) => DataType::Boolean,
        ("byte" | "tinyint", []) => DataType::Byte,
        ("short" | "smallint", []) => DataType::Short,
        ("int" | "integer", []) => DataType::Int,
        ("long" | "bigint", []) => DataType::Long,
        ("float" | "real", []) => DataType::Float,
        ("double", []) => DataType::Double,
        ("decimal" | "dec" | "numeric", [] | [_] | [_, _]) => DataType::Decimal(Decimal::checked(
            *sizes.first().unwrap_or(&10),
            *sizes.get(1).unwrap_or(&0),
        )?),
        ("string", []) | ("char" | "varchar", [_]) => DataType::String,
        ("binary", []) => DataType::Binary,
        ("date", []) => DataType::Date,
        ("timestamp" | "timestamp_ltz", []) => DataType::Timestamp,
        ("timestamp_ntz", []) => DataType::TimestampNtz,
        ("variant", []) => DataType::Variant,
        _ => return None,
    })
}
