//! Spark SQL text to typed expressions: parse it, resolve its names, and apply Spark's coercion.

mod bind;
mod build;
mod calls;
mod clause;
mod coerce;
mod functions;
pub mod literal;
mod names;
pub mod nested;
mod quotes;
mod spelling;
mod zone;

use weir_engine::expr::Expr;
use weir_engine::types::Field;

pub use bind::Binder;
pub use build::{Builder, Clock, not};
pub use clause::{Then, When, WhenClause, with_clauses};
pub use functions::Interval;
pub use names::{as_read, struct_field, suggest};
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
