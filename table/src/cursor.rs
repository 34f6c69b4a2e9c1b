//! A cursor is a JSON file that records how far a table's changes have been read. Users keep these files, so the format
//! must stay compatible.

use std::io::Write;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use weir_engine::FileRole;
use weir_engine::storage::{Storage, shown};
use weir_host::actions::read_all;

use crate::{Error, Result};

const FORMAT: u32 = 1;

/// A pending update of a cursor file, which [`Cursor::advance`] writes once the caller has stored the rows.
#[derive(Debug, Clone)]
pub struct Cursor {
    location: String,
    next: CursorFile,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct CursorFile {
    format: u32,
    table_id: String,
    /// The last table version whose changes were read.
    version: u64,
}

impl Cursor {
    /// The sizes, in bytes, that a cursor's file can have.
    pub(crate) const SIZES: RangeInclusive<u64> = 1..=4096;

    /// Whether the file at `location` is a cursor, of any table and in any format.
    pub(crate) fn is_at(location: &str, storage: &dyn Storage) -> weir_engine::Result<bool> {
        let json: Value = serde_json::from_slice(&read_all(storage, location)?).unwrap_or_default();
        Ok(json["format"].is_u64() && json["tableId"].is_string())
    }

    /// Opens the cursor for a read up to `latest`, and returns it with its stored version, or `None` if there is no
    /// file yet. Fails if the file is invalid, has a newer format, belongs to another table or is ahead of `latest`.
    pub(crate) fn open(
        location: &str,
        table_id: &str,
        latest: u64,
        storage: &dyn Storage,
    ) -> Result<(Self, Option<u64>)> {
        let refuse = |cause: String| Err(Error::Cursor { location: shown(location), cause });
        let version = match read_all(storage, location)
            .map(|json| serde_json::from_slice::<CursorFile>(&json))
        {
            Err(error) if error.is_not_found() => None,
            Err(error) => return refuse(error.to_string()),
            Ok(Err(error)) => return refuse(format!("it is no cursor: {error}")),
            Ok(Ok(position)) if position.format > FORMAT => {
                return refuse("a later Weir wrote it".into());
            }
            Ok(Ok(position)) if position.table_id != table_id => {
                return refuse(
                    "it is of another table, or of one that was deleted and made again".into(),
                );
            }
            Ok(Ok(position)) if position.version > latest => {
                return refuse(format!(
                    "it is at version {}, and the table only at {latest}",
                    position.version
                ));
            }
            Ok(Ok(position)) => Some(position.version),
        };
        Ok((
            Self {
                location: location.into(),
                next: CursorFile { format: FORMAT, table_id: table_id.into(), version: latest },
            },
            version,
        ))
    }

    /// Writes the last version of the read to the cursor file, and returns that version. Call it only when every row
    /// has been read and stored durably.
    pub fn advance(&self, storage: &dyn Storage) -> Result<u64> {
        let write = || {
            let mut file = storage.replace(&self.location)?;
            writeln!(file, "{}", serde_json::to_string(&self.next)?)?;
            file.finish().map(|()| self.next.version)
        };
        Ok(write().map_err(|error| {
            weir_engine::Error::Io(error).in_file(FileRole::Output, &self.location)
        })?)
    }
}
