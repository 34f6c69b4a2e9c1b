//! Reads the file of keys that a request names.

use weir_engine::expr::KeySet;
use weir_planner::{Keys, Request};

use super::Hints;
use crate::{Result, Table};

/// The set's entries, and the copies of the values that it is made from.
const BYTES_PER_KEY: usize = 64;
const COPIES: usize = 4;

pub fn read_keys(table: &Table, request: &Request) -> Result<Option<Keys>> {
    let Some(list) = &request.keys else { return Ok(None) };
    let (fields, session) = (Keys::fields(table.schema(), &list.on)?, &table.session);
    let source = super::open(&list.from, &Hints::of_keys(&fields, request)?, session)?;
    let (mut batches, mut bytes, mut memory) =
        (Vec::new(), 0, session.context.memory.reservation());
    let refuse = |cause: String| crate::Error::Source { location: list.from.clone(), cause };
    for batch in super::run(&*source, &Keys::plan(request, source.schema(), &fields)?, session)? {
        let batch = batch?.compacted()?;
        if let Some((field, _)) =
            fields.iter().zip(&batch.columns).find(|(_, column)| column.logical_null_count() > 0)
        {
            return Err(refuse(format!("the key `{}` is NULL in one of its rows", field.name)));
        }
        bytes += COPIES * batch.memory_bytes() + BYTES_PER_KEY * batch.rows;
        if !memory.try_reach(bytes.saturating_sub(session.context.unbudgeted_bytes)) {
            return Err(refuse(
                "its keys do not fit in memory. Split it, or raise the memory limit".into(),
            ));
        }
        batches.push(batch);
    }
    Ok(Some(Keys { fields, set: KeySet::new(&batches)?.into() }))
}
