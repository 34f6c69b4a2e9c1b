//! Computes the CRC-32 of whole files, on every thread and with several reads in flight.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use weir_engine::batch::Batch;
use weir_engine::exec::{Context, FromFn};
use weir_engine::storage::read_through;
use weir_engine::task::{Feed, Input, Stage, Task};
use weir_engine::{FileRole, Result};
use weir_host::ahead::prefetching;

use crate::driver::Unchanged;
use crate::{Session, Stream};

const TASKS_PER_THREAD: usize = 4;

/// Returns the checksum of the file at each of `locations`.
pub(super) fn checksums(locations: Vec<String>, session: &Session) -> Result<HashMap<String, u32>> {
    let found = Arc::new(Mutex::new(HashMap::new()));
    let stage =
        Stage { name: "checksum", input: Input::Rows, operators: Vec::new(), output: [].into() };
    let task = |share: &[String]| {
        let (context, found) = (session.context.clone(), found.clone());
        let mut files = prefetching(share.into(), context.storage.clone(), |own| vec![own.clone()]);
        let next_file = move || {
            let Some(location) = files.next() else { return Ok(None) };
            let sum = checksum(&location, &context)
                .map_err(|error| error.in_file(FileRole::Source, &location))?;
            found.lock().unwrap_or_else(PoisonError::into_inner).insert(location, sum);
            Ok(Some(Batch { columns: Vec::new(), rows: 0 }))
        };
        Task::new(&stage, Feed::Rows(Box::new(FromFn(next_file))), session.context.clone())
    };
    let share = locations.len().div_ceil(session.threads() * TASKS_PER_THREAD).max(1);
    let tasks = locations.chunks(share).map(task).collect::<Result<_>>()?;
    Stream::start(tasks, Unchanged, 0, session).complete()?;
    Ok(std::mem::take(&mut *found.lock().unwrap_or_else(PoisonError::into_inner)))
}

fn checksum(location: &str, context: &Context) -> Result<u32> {
    let (file, mut hasher) = (context.storage.open(location)?, crc32fast::Hasher::new());
    for bytes in read_through(&*file) {
        context.cancellation.check()?;
        hasher.update(&bytes?);
    }
    Ok(hasher.finalize())
}
