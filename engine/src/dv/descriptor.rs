//! Descriptors: where a deletion vector is stored, and what it should hold.

use uuid::Uuid;

use super::{DeletionVector, file};
use crate::storage::Storage;
use crate::{Error, FileRole, Result};

const UUID_CHARACTERS: usize = 20;

/// The fields of Delta's `deletionVector`, not yet validated.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Descriptor {
    pub storage_type: String,
    pub path_or_inline: String,
    pub offset: Option<i64>,
    pub size_in_bytes: i64,
    pub cardinality: i64,
}

/// A deletion vector file, for the host to turn into a location.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Place<'a> {
    /// A plain path under the table's own root, wherever the data file is.
    InTable(String),
    /// A percent-encoded absolute URI.
    Uri(&'a str),
}

impl Descriptor {
    /// The file that holds the vector, or `None` when it is inline.
    pub fn place(&self) -> Result<Option<Place<'_>>> {
        match self.storage_type.as_str() {
            "i" => Ok(None),
            "p" => Ok(Some(Place::Uri(&self.path_or_inline))),
            "u" => Ok(Some(Place::InTable(self.relative_path()?))),
            other => Err(Error::Unsupported(format!("the deletion vector storage type '{other}'"))),
        }
    }

    /// Reads and validates the vector. `locate` says where its file is in `storage`.
    pub fn load(
        &self,
        storage: &dyn Storage,
        locate: impl FnOnce(Place<'_>) -> Result<String>,
    ) -> Result<DeletionVector> {
        let place = self.place()?;
        let cardinality = unsigned("cardinality", self.cardinality)?;
        let size = unsigned("size", self.size_in_bytes)?;
        if cardinality == 0 {
            return Ok(DeletionVector::default());
        }
        let Some(place) = place else {
            return DeletionVector::parse(self.inline_payload(size)?.into(), cardinality);
        };
        let offset =
            self.offset.map_or(Ok(file::FIRST_OFFSET), |offset| unsigned("offset", offset))?;
        let location = locate(place)?;
        let read = || {
            let payload = file::read_entry(&*storage.open(&location)?, offset, size)?;
            DeletionVector::parse(payload, cardinality)
        };
        read().map_err(|error| error.in_file(FileRole::DeletionVector, &location))
    }

    fn relative_path(&self) -> Result<String> {
        let text = &self.path_or_inline;
        let invalid = || Error::corrupt(format!("'{text}' does not name a deletion vector file"));
        let prefix_length = text.len().checked_sub(UUID_CHARACTERS).ok_or_else(invalid)?;
        let (prefix, id) = text.split_at_checked(prefix_length).ok_or_else(invalid)?;
        let id =
            decode_z85(id).and_then(|bytes| Uuid::from_slice(&bytes).ok()).ok_or_else(invalid)?;
        let separator = if prefix.is_empty() { "" } else { "/" };
        Ok(format!("{prefix}{separator}deletion_vector_{id}.bin"))
    }

    fn inline_payload(&self, size: u64) -> Result<Vec<u8>> {
        let mut payload = decode_z85(&self.path_or_inline)
            .ok_or_else(|| Error::corrupt("an inline deletion vector is not valid Z85"))?;
        if size > payload.len() as u64 {
            return Err(Error::corrupt(
                "an inline deletion vector is shorter than its descriptor says",
            ));
        }
        payload.truncate(size as usize);
        Ok(payload)
    }
}

fn decode_z85(text: &str) -> Option<Vec<u8>> {
    // The crate reads a last group that starts with '#' as its own kind of padding. In Z85 proper
    // no group starts with it: the value would not fit in 32 bits.
    let padded = text.len() >= 5 && text.as_bytes()[text.len() - 5] == b'#';
    z85::decode(Some(text).filter(|_| !padded)?).ok()
}

fn unsigned(what: &str, value: i64) -> Result<u64> {
    u64::try_from(value)
        .map_err(|_| Error::corrupt(format!("a deletion vector's {what} is {value}")))
}
