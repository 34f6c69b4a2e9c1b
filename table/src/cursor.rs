//! A file that remembers how far a table's changes have been read. It is a stored format.

use std::io::Write;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use weir_engine::FileRole;
use weir_engine::storage::{Storage, shown};
use weir_host::actions::read_all;

use crate::{Error, Result};

const FORMAT: u32 = 1;

/// Where a cursor will stand once a read's rows are safe.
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
    /// The last one whose changes were read.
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

    /// For a read up to `latest`. It also gives the version at which the cursor stands, if it exists.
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

    /// Call it only when every row has been read and stored durably. Gives the version.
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
