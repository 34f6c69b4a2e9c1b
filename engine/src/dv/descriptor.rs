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

/// The path of a deletion vector file, which the host resolves to a storage location.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum VectorPath<'a> {
    /// An unencoded path relative to the table's root, even if the data file is stored elsewhere.
    InTable(String),
    /// A percent-encoded absolute URI.
    Uri(&'a str),
}

impl Descriptor {
    /// Returns a descriptor that stores `rows` inline, as Z85 text.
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

    /// Returns the file that holds the vector, or `None` if it is inline. Fails on an unknown
    /// storage type or a malformed file id.
    pub fn vector_path(&self) -> Result<Option<VectorPath<'_>>> {
        match self.storage_type.as_str() {
            "i" => Ok(None),
            "p" => Ok(Some(VectorPath::Uri(&self.path_or_inline))),
            "u" => Ok(Some(VectorPath::InTable(self.relative_path()?))),
            other => Err(Error::Unsupported(format!("the deletion vector storage type '{other}'"))),
        }
    }

    /// Returns a copy of the descriptor that points to the same offset in the table's deletion
    /// vector file with the UUID `id`.
    pub fn in_file(&self, id: uuid::Uuid) -> Self {
        Self { storage_type: "u".into(), path_or_inline: z85::encode(id), ..self.clone() }
    }

    /// Reads and validates the vector. `locate` says where its file is in `storage`.
    pub fn load(
        &self,
        storage: &dyn Storage,
        locate: impl FnOnce(VectorPath<'_>) -> Result<String>,
    ) -> Result<DeletionVector> {
        let vector_path = self.vector_path()?;
        let cardinality = unsigned("cardinality", self.cardinality)?;
        let size = unsigned("size", self.size_in_bytes)?;
        super::check_limits(size, cardinality)?;
        let Some(vector_path) = vector_path else {
            return DeletionVector::parse(self.inline_payload(size)?.into(), cardinality);
        };
        let offset =
            self.offset.map_or(Ok(file::FIRST_OFFSET), |offset| unsigned("offset", offset))?;
        let location = locate(vector_path)?;
        let read = || {
            let payload = file::read_entry(&*storage.open(&location)?, offset, size)?;
            DeletionVector::parse(payload, cardinality)
        };
        read().map_err(|error| error.in_file(FileRole::DeletionVector, &location))
    }

    /// Whether the cardinality can be trusted without reading a file. An inline vector is parsed to
    /// check it. Any other must have a positive cardinality, because writers do not store empty vectors.
    pub fn is_credible(&self) -> bool {
        if self.storage_type != "i" {
            return self.cardinality > 0;
        }
        let payload = self.inline_payload(self.size_in_bytes as u64);
        payload.is_ok_and(|payload| {
            DeletionVector::parse(payload.into(), self.cardinality as u64).is_ok()
        })
    }

    fn relative_path(&self) -> Result<String> {
        let text = &self.path_or_inline;
        let invalid = || Error::corrupt(format!("'{text}' does not name a deletion vector file"));
        let prefix_length = text.len().checked_sub(UUID_CHARACTERS).ok_or_else(invalid)?;
        let (prefix, id) = text.split_at_checked(prefix_length).ok_or_else(invalid)?;
        let id = z85::decode(id)
            .ok()
            .and_then(|bytes| Uuid::from_slice(&bytes).ok())
            .ok_or_else(invalid)?;
        let separator = if prefix.is_empty() { "" } else { "/" };
        Ok(format!("{prefix}{separator}deletion_vector_{id}.bin"))
    }

    /// Decodes the inline Z85 text, and truncates it to `size` bytes. Spark pads the last group
    /// with zero bytes. The z85 crate instead marks a short group with `#`, which starts no
    /// standard Z85 group. The crate decodes both forms.
    fn inline_payload(&self, size: u64) -> Result<Vec<u8>> {
        let mut payload = z85::decode(&self.path_or_inline)
            .map_err(|_| Error::corrupt("an inline deletion vector is not valid Z85"))?;
        if size > payload.len() as u64 {
            return Err(Error::corrupt(
                "an inline deletion vector is shorter than its descriptor says",
            ));
        }
        // Truncating to zero bytes would make any text parse as an empty vector.
        if size > 0 {
            payload.truncate(size as usize);
        }
        Ok(payload)
    }
}

fn unsigned(what: &str, value: i64) -> Result<u64> {
    u64::try_from(value)
        .map_err(|_| Error::corrupt(format!("a deletion vector's {what} is {value}")))
}
