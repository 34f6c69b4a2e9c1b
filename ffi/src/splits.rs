//! Splits that a host feeds, one at a time.

use std::ffi::{c_char, c_int, c_void};
use std::io;

use bytes::Bytes;
use weir_engine::dv::{DeletionVector, FilterType, RowFilter};
use weir_engine::scan::Split;
use weir_engine::{Error, FileRole};
use weir_host::arrow_stream::NoSplit;
use weir_planner::actions::Add;
use weir_planner::{DataFile, Plan};

use crate::error::{Result, WeirError, text};

/// The file has no deletion vector.
pub const WEIR_DROP_NONE: u32 = 0;
/// The rows in the deletion vector are dropped, as in any scan of a version.
pub const WEIR_DROP_IF_CONTAINED: u32 = 1;
/// Only the rows in the deletion vector are kept.
pub const WEIR_DROP_IF_NOT_CONTAINED: u32 = 2;

/// Part of one data file. Weir zeroes it before asking, and copies what it points to before it
/// calls the host again.
#[repr(C)]
pub struct WeirSplit {
    /// For the storage to open, and the value of `_metadata.file_path`.
    location: *const c_char,
    /// The split owns the row groups whose midpoints lie in `length` bytes from `start`.
    start: u64,
    /// UINT64_MAX reaches to the end of the file.
    length: u64,
    /// The JSON of the file's `add` action, for its partition values, size and row ids. It may be
    /// NULL when the request is a scan that uses none of those. Weir does not load its `deletionVector`: the host
    /// passes that below.
    add: *const c_char,
    /// One of the WEIR_DROP constants.
    drop: u32,
    /// The whole file's deletion vector: its magic number and bitmap, without the size and checksum
    /// that surround them in a file. It may be NULL when the cardinality is 0.
    deletion_vector: *const u8,
    deletion_vector_length: usize,
    cardinality: u64,
}

#[repr(C)]
pub struct WeirSplitSource {
    context: *mut c_void,
    /// Called only when the scan is about to read another split. Returns 0 after filling `split`,
    /// or leaving it untouched when there are no more. Any other result is an errno, and fails the scan.
    next: Option<unsafe extern "C" fn(context: *mut c_void, split: *mut WeirSplit) -> c_int>,
}

/// An iterator over the splits that a C host's callback supplies.
pub struct HostSplits {
    context: *mut c_void,
    next: unsafe extern "C" fn(*mut c_void, *mut WeirSplit) -> c_int,
    plan: Plan,
}

// SAFETY: the callback runs only on the thread with which the host itself calls the stream.
unsafe impl Send for HostSplits {}

impl HostSplits {
    /// # Safety
    /// The callback keeps its contract for as long as the result lives.
    pub unsafe fn new(source: &WeirSplitSource, plan: Plan) -> Result<Self> {
        Ok(Self {
            context: source.context,
            next: source.next.ok_or_else(|| WeirError::null("splits->next"))?,
            plan,
        })
    }

    /// # Safety
    /// The split's pointers are valid or NULL.
    unsafe fn convert(&self, split: &WeirSplit) -> Result<(DataFile, Split)> {
        // SAFETY: the caller vouches for each pointer that is not NULL.
        let (location, add, payload) = unsafe {
            let payload = match (split.deletion_vector.is_null(), split.deletion_vector_length) {
                (_, 0) => &[][..],
                (true, _) => return Err(WeirError::null("split->deletion_vector")),
                (false, length) => std::slice::from_raw_parts(split.deletion_vector, length),
            };
            let add = (!split.add.is_null()).then(|| text(split.add, "split->add")).transpose()?;
            (text(split.location, "split->location")?.to_owned(), add, payload)
        };
        let file = match add {
            Some(json) => {
                Add::from_json(json.as_bytes())?.locate(location.clone(), location.clone())
            }
            None if self.plan.uses_log_values() => return Err(WeirError::null("split->add")),
            None => DataFile { uri: location.clone(), ..DataFile::default() },
        };
        let drop = match split.drop {
            // A host that forgot the vector of its `add` must not be given the deleted rows.
            WEIR_DROP_NONE
                if payload.is_empty()
                    && split.cardinality == 0
                    && file.deleted_rows() == Some(0) =>
            {
                None
            }
            WEIR_DROP_IF_CONTAINED
                if file.add.deletion_vector.is_some()
                    && file.deleted_rows() != Some(split.cardinality) =>
            {
                return Err(WeirError::bad_argument(
                    "`split->cardinality` is not that of the deletion vector in `split->add`",
                ));
            }
            WEIR_DROP_IF_CONTAINED => Some(FilterType::IfContained),
            WEIR_DROP_IF_NOT_CONTAINED => Some(FilterType::IfNotContained),
            _ => {
                return Err(WeirError::bad_argument(
                    "`split->drop` does not say how its deletion vector applies",
                ));
            }
        };
        let filter = |drop| {
            let rows = DeletionVector::parse(Bytes::copy_from_slice(payload), split.cardinality);
            rows.map(|rows| RowFilter { drop, rows })
                .map_err(|error| error.in_file(FileRole::LogEntry, &location))
        };
        Ok((
            file.clone(),
            Split {
                row_filters: drop.into_iter().map(filter).collect::<weir_engine::Result<_>>()?,
                bytes: split.start..split.start.saturating_add(split.length),
                constants: self.plan.constants_of(&file)?,
                siblings: Vec::new(),
                location,
            },
        ))
    }

    pub fn next_file(&mut self) -> weir_engine::Result<Option<(DataFile, Split)>> {
        // SAFETY: all zeros is a valid split, and `new`'s caller vouched for the callback and for
        // the pointers that it writes.
        let split = unsafe {
            let mut split: WeirSplit = std::mem::zeroed();
            match (self.next)(self.context, &mut split) {
                0 if split.location.is_null() && split.length == 0 => return Ok(None),
                0 => self
                    .convert(&split)
                    .map_err(|error| io::Error::new(io::ErrorKind::InvalidInput, error.message())),
                errno => Err(io::Error::other(NoSplit(errno))),
            }
        };
        split.map(Some).map_err(Error::Io)
    }
}

impl Iterator for HostSplits {
    type Item = weir_engine::Result<Split>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.next_file().transpose()?.map(|(_, split)| split))
    }
}
