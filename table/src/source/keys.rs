//! Reads the file of keys that a request names.

use std::sync::Arc;

use weir_host::source::RowSource;
use weir_planner::{KeyListFilter, Request};

use super::Hints;
use crate::runner::Runner;
use crate::{Result, Table};

/// A request's keys, if it has a list.
#[derive(Default)]
pub struct ListedKeys {
    pub keys: Option<KeyListFilter>,
    /// The list as rows, if it did not fit in memory. The request's job then reads it as its source and joins it.
    pub source: Option<Arc<dyn RowSource>>,
}

/// Reads the request's list of keys into an exact filter, or prepares a join if the list does not fit in memory.
pub fn read_keys(table: &Table, request: &Request) -> Result<ListedKeys> {
    let Some(list) = &request.keys else { return Ok(ListedKeys::default()) };
    let (fields, session) = (KeyListFilter::fields(table.schema(), &list.on)?, &table.session);
    let hints =
        Hints::of_keys(&fields, request)?.with_reader(list.source_format, &list.source_options)?;
    let source = super::open(&list.from, &hints, session)?;
    let job = KeyListFilter::filter_job(request, source.schema(), &fields)?;
    if let (_, Some(filter)) = Runner::new(&job, Some(&*source), session).complete()? {
        return Ok(ListedKeys {
            keys: Some(KeyListFilter::filtering(fields, filter)),
            source: None,
        });
    }
    // Open the list again for the join, since a stream can be read only once.
    let source = super::open(&list.from, &hints, session)?;
    let keys = KeyListFilter::joining(request, source.schema(), table.schema(), fields)?;
    Ok(ListedKeys { keys: Some(keys), source: Some(source) })
}
