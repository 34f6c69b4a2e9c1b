//! Functions whose arguments are all evaluated first.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray};
use arrow::datatypes::Float64Type;

use super::like::is_continuation;
use crate::{Error, Result};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Function {
    /// Of a DOUBLE. FALSE for NULL.
    IsNan,
    Lower,
    Upper,
    /// Adds spaces up to this many characters, as `CHAR(n)` does. It never cuts.
    PadChar(usize),
}

impl Function {
    pub fn name(&self) -> &'static str {
        match self {
            Self::IsNan => "isnan",
            Self::Lower => "lower",
            Self::Upper => "upper",
            Self::PadChar(_) => "pad_char",
        }
    }

    pub(super) fn apply(&self, args: &[ArrayRef]) -> Result<ArrayRef> {
        Ok(match (self, args) {
            (Self::IsNan, [values]) => {
                let values = values.as_primitive::<Float64Type>().iter();
                Arc::new(
                    values.map(|value| value.is_some_and(f64::is_nan)).collect::<BooleanArray>(),
                )
            }
            (Self::Lower, [values]) => {
                map_strings(values, |bytes| String::from_utf8_lossy(bytes).to_lowercase().into())
            }
            (Self::Upper, [values]) => {
                map_strings(values, |bytes| String::from_utf8_lossy(bytes).to_uppercase().into())
            }
            (Self::PadChar(length), [values]) => map_strings(values, |bytes| {
                let characters = bytes.iter().filter(|byte| !is_continuation(**byte)).count();
                [bytes, &b" ".repeat(length.saturating_sub(characters))].concat()
            }),
            _ => {
                return Err(Error::Internal(format!(
                    "{} cannot take {} arguments",
                    self.name(),
                    args.len()
                )));
            }
        })
    }
}

fn map_strings(values: &dyn Array, change: impl Fn(&[u8]) -> Vec<u8>) -> ArrayRef {
    Arc::new(
        values.as_binary_view().iter().map(|value| value.map(&change)).collect::<BinaryViewArray>(),
    )
}
