//! The value of an evaluated expression, which operators take as their arguments.

use arrow::array::{Array, ArrayRef, Datum};

use crate::Result;
use crate::batch::repeat;

/// An evaluated expression: a value for each row or, if `constant`, a single value for all rows.
pub(super) struct Operand {
    pub array: ArrayRef,
    pub constant: bool,
}

impl Datum for Operand {
    fn get(&self) -> (&dyn Array, bool) {
        (self.array.as_ref(), self.constant)
    }
}

impl Operand {
    pub fn spread(self, rows: usize) -> Result<ArrayRef> {
        if self.constant { repeat(&self.array, rows) } else { Ok(self.array) }
    }
}
