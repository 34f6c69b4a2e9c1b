//! Descriptors: where a deletion vector is stored, and what it should hold.

use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{DeletionVector, encode, file};
use crate::storage::Storage;
use crate::{Error, FileRole, Result};

const UUID_CHARACTERS: usize = 20;

/// The fields of Delta's `deletionVector`, not yet validated.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    pub storage_type: String,
    #[serde(rename = "pathOrInlineDv")]
    pub path_or_inline: String,
    #[serde(skip_serializing_if = "Option::is_none")]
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
    /// A vector that is stored in its descriptor.
    pub fn inline(rows: RoaringTreemap) -> Result<Self> {
        let (cardinality, mut payload) = (rows.len() as i64, encode(rows)?);
        let size_in_bytes = payload.len() as i64;
        payload.resize(payload.len().next_multiple_of(4), 0);
        Ok(Self {
            storage_type: "i".into(),
            path_or_inline: z85::encode(payload),
            offset: None,
            size_in_bytes,
            cardinality,
        })
    }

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
        super::check_limits(size, cardinality)?;
        if cardinality == 0 {
            return Ok(DeletionVector::default());
        }
        let Some(place) = place else {
            let vector = DeletionVector::parse(self.inline_payload(size)?.into(), cardinality)?;
            return Ok(DeletionVector {
                is_misread: crate_padding(&self.path_or_inline).is_some(),
                ..vector
            });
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
        let id = decode_z85(id)
            .filter(|_| crate_padding(id).is_none())
            .and_then(|bytes| Uuid::from_slice(&bytes).ok())
            .ok_or_else(invalid)?;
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

/// The text before and after the `#` with which the z85 crate starts a padded last group. In Z85
/// proper no group starts so: its value would not fit in 32 bits.
fn crate_padding(text: &str) -> Option<(&str, &str)> {
    let (before, group) = text.split_at_checked(text.len().checked_sub(5)?)?;
    Some((before, group.strip_prefix('#')?))
}

/// As in Spark, a last group that does not fit in 32 bits wraps around.
fn decode_z85(text: &str) -> Option<Vec<u8>> {
    let Some((before, after)) = crate_padding(text) else { return z85::decode(text).ok() };
    let mut bytes = z85::decode(format!("{before}0{after}")).ok()?;
    let last = bytes.last_chunk_mut()?;
    *last = u32::from_be_bytes(*last).wrapping_add(85u32.pow(4).wrapping_mul(84)).to_be_bytes();
    Some(bytes)
}

fn unsigned(what: &str, value: i64) -> Result<u64> {
    u64::try_from(value)
        .map_err(|_| Error::corrupt(format!("a deletion vector's {what} is {value}")))
}
