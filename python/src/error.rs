//! Converts Weir's errors to the exceptions of `weir.exceptions`. Messages use the Python names of options.

use pyo3::{PyErr, import_exception};
use weir_planner::{Command, OptionNames};
use weir_table::Error;

import_exception!(weir.exceptions, CommitFailedError);
import_exception!(weir.exceptions, CommitOutcomeUnknownError);
import_exception!(weir.exceptions, DeltaError);
import_exception!(weir.exceptions, DeltaProtocolError);
import_exception!(weir.exceptions, SchemaMismatchError);
import_exception!(weir.exceptions, TableNotFoundError);
import_exception!(weir.exceptions, UnsupportedError);

const MISMATCH_CLASSES: [&str; 3] = [
    "DELTA_FAILED_TO_MERGE_FIELDS",
    "DELTA_METADATA_MISMATCH",
    "DELTA_UPDATE_SCHEMA_MISMATCH_EXPRESSION",
];

/// Returns the names that the Python function for `command` uses for its options, for error messages.
pub fn option_names(command: &Command) -> OptionNames {
    OptionNames::Renamed(match command {
        Command::Write(_) => &[
            ("cast", "cast=True"),
            ("evolve", "schema_mode=\"merge\""),
            ("mode append", "mode=\"append\""),
            ("mode overwrite", "mode=\"overwrite\""),
            ("overwrite-schema", "schema_mode=\"overwrite\""),
            ("replace-where", "predicate"),
        ],
        Command::Merge(_) => &[("evolve", "merge_schema=True")],
        Command::Vacuum(_) => &[("no-retention-check", "enforce_retention_duration=False")],
        _ => &[],
    })
}

/// Converts an error to a Python exception, whose message names options as a JSON request does.
pub fn exception(error: impl Into<Error>) -> PyErr {
    exception_naming(error.into(), OptionNames::Request)
}

/// Converts an error to the matching class of `weir.exceptions`, and respells its options by `names`.
pub fn exception_naming(error: Error, names: OptionNames) -> PyErr {
    let message = names.respell(&error.to_string());
    let cause = match &error {
        Error::NotATable { location, cause } => {
            return TableNotFoundError::new_err(format!(
                "{location} is not a Delta table: {cause}"
            ));
        }
        Error::Conflict(_) => return CommitFailedError::new_err(message),
        Error::UnknownOutcome { .. } => return CommitOutcomeUnknownError::new_err(message),
        Error::UnsupportedFeature { .. } | Error::Plan(weir_planner::Error::Protocol(_)) => {
            return DeltaProtocolError::new_err(message);
        }
        Error::Plan(error) => error.engine_cause(),
        Error::Engine(error) => Some(error),
        _ => None,
    };
    match cause {
        Some(weir_engine::Error::Unsupported(_)) => UnsupportedError::new_err(message),
        Some(cause) if cause.class().is_some_and(|class| MISMATCH_CLASSES.contains(&class)) => {
            SchemaMismatchError::new_err(message)
        }
        _ => DeltaError::new_err(message),
    }
}
