//! Batches behind an Arrow C stream, whose callbacks catch no panic of their own.

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use weir_engine::{Error, Result, catch_panic};

use crate::error::c_string;

pub struct Batches {
    schema: SchemaRef,
    /// The message of the first failure, from then on.
    source: Result<Box<dyn Iterator<Item = Result<RecordBatch>> + Send>, String>,
}

impl Batches {
    pub fn new(
        schema: SchemaRef,
        source: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
    ) -> Self {
        Self { schema, source: Ok(Box::new(source)) }
    }

    fn stop(&mut self, message: String) {
        let source = std::mem::replace(&mut self.source, Err(message));
        // Nobody is left to tell of a panic in the clean-up.
        let _ = catch_panic(|| drop(source));
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Ok(source) = &mut self.source {
            match catch_panic(|| source.next())
                .unwrap_or_else(|panic| Some(Err(Error::Internal(panic))))?
            {
                Ok(batch) => return Some(Ok(batch)),
                Err(error) => self.stop(c_string(error).to_string_lossy().into()),
            }
        }
        self.source
            .as_ref()
            .err()
            .map(|message| Err(ArrowError::ExternalError(message.as_str().into())))
    }
}

impl RecordBatchReader for Batches {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

impl Drop for Batches {
    fn drop(&mut self) {
        self.stop(String::new());
    }
}

#[test]
fn a_panic_becomes_an_error_that_stays() {
    let source = std::iter::from_fn(|| panic!("a zero \0 byte"));
    let mut batches = Batches::new(arrow::datatypes::Schema::empty().into(), source);
    for _ in 0..2 {
        assert!(batches.next().unwrap().unwrap_err().to_string().ends_with("a zero \\0 byte"));
    }
}
