//! Delta's table features: which of them Weir supports as a writer, and how to add one to a protocol.

use std::collections::BTreeSet;

use crate::actions::Protocol;
use crate::{Error, Result};

/// The first reader and writer versions whose protocols list their features by name.
const READER_LISTS: i32 = 3;
const WRITER_LISTS: i32 = 7;

/// A table feature that Weir supports as a writer. Weir refuses to write to a table that has any other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feature {
    AppendOnly,
    Invariants,
    CheckConstraints,
    ChangeDataFeed,
    GeneratedColumns,
    ColumnMapping,
    IdentityColumns,
    AllowColumnDefaults,
    CheckpointProtection,
    Clustering,
    DeletionVectors,
    DomainMetadata,
    IcebergCompatV2,
    InCommitTimestamp,
    MaterializePartitionColumns,
    RowTracking,
    TimestampNtz,
    TypeWidening,
    V2Checkpoint,
    VacuumProtocolCheck,
    VariantShredding,
    VariantType,
}

/// A feature, its name, and the lowest reader and writer versions that allow it. A legacy protocol, which lists no
/// features, implies every feature that its versions allow.
type Row = (Feature, &'static str, i32, i32);

#[rustfmt::skip]
const FEATURES: [Row; 25] = [
    (Feature::AppendOnly, "appendOnly", 1, 2),
    (Feature::Invariants, "invariants", 1, 2),
    (Feature::CheckConstraints, "checkConstraints", 1, 3),
    (Feature::ChangeDataFeed, "changeDataFeed", 1, 4),
    (Feature::GeneratedColumns, "generatedColumns", 1, 4),
    (Feature::ColumnMapping, "columnMapping", 2, 5),
    (Feature::IdentityColumns, "identityColumns", 1, 6),
    (Feature::AllowColumnDefaults, "allowColumnDefaults", 1, 7),
    (Feature::CheckpointProtection, "checkpointProtection", 1, 7),
    (Feature::Clustering, "clustering", 1, 7),
    (Feature::DeletionVectors, "deletionVectors", 3, 7),
    (Feature::DomainMetadata, "domainMetadata", 1, 7),
    (Feature::IcebergCompatV2, "icebergCompatV2", 1, 7),
    (Feature::InCommitTimestamp, "inCommitTimestamp", 1, 7),
    (Feature::MaterializePartitionColumns, "materializePartitionColumns", 1, 7),
    (Feature::RowTracking, "rowTracking", 1, 7),
    (Feature::TimestampNtz, "timestampNtz", 3, 7),
    (Feature::TypeWidening, "typeWidening", 3, 7),
    (Feature::TypeWidening, "typeWidening-preview", 3, 7),
    (Feature::V2Checkpoint, "v2Checkpoint", 3, 7),
    (Feature::VacuumProtocolCheck, "vacuumProtocolCheck", 3, 7),
    (Feature::VariantShredding, "variantShredding-preview", 3, 7),
    (Feature::VariantShredding, "variantShredding", 3, 7),
    (Feature::VariantType, "variantType", 3, 7),
    (Feature::VariantType, "variantType-preview", 3, 7),
];

impl Feature {
    /// Looks a feature up by its name, in any letter case.
    pub(crate) fn named(name: &str) -> Option<Self> {
        FEATURES.iter().find(|row| row.1.eq_ignore_ascii_case(name)).map(|row| row.0)
    }

    /// Returns the name that Weir writes in a protocol. For a feature with two names, it is the one that Delta writes.
    fn name(self) -> &'static str {
        FEATURES.iter().find(|row| row.0 == self).map_or("", |row| row.1)
    }

    /// Returns the other feature that this one depends on, if any.
    fn requirement(self) -> Option<Self> {
        match self {
            Self::Clustering | Self::RowTracking => Some(Self::DomainMetadata),
            Self::IcebergCompatV2 => Some(Self::ColumnMapping),
            _ => None,
        }
    }
}

impl Protocol {
    /// Returns the protocol of a table that asks for no features: reader version 1 and writer version 2.
    pub(crate) fn plain() -> Self {
        Self::legacy(1, 2)
    }

    fn legacy(min_reader_version: i32, min_writer_version: i32) -> Self {
        Self {
            min_reader_version,
            min_writer_version,
            reader_features: None,
            writer_features: None,
        }
    }

    /// Whether the protocol lists `feature` as a writer feature, or implies it by its legacy versions.
    pub fn supports(&self, feature: Feature) -> bool {
        let mut rows = FEATURES.iter().filter(|row| row.0 == feature);
        rows.any(|row| match self.min_writer_version {
            WRITER_LISTS.. => self.writer_features.iter().flatten().any(|listed| listed == row.1),
            _ => self.implies(row),
        })
    }

    fn implies(&self, &(.., reader, writer): &Row) -> bool {
        reader <= self.min_reader_version && writer <= self.min_writer_version
    }

    /// Returns the names of the features that the protocol lists or implies.
    fn names(&self) -> BTreeSet<&str> {
        match self.min_writer_version {
            WRITER_LISTS.. => self.writer_features.iter().flatten().map(String::as_str).collect(),
            _ => FEATURES.iter().filter(|row| self.implies(row)).map(|row| row.1).collect(),
        }
    }

    /// Adds any missing `features`, and those that they depend on. As in Delta, the result is a legacy protocol only if
    /// one implies exactly the resulting set of features.
    pub(crate) fn add(&mut self, features: impl IntoIterator<Item = Feature>) {
        let wanted =
            features.into_iter().flat_map(|feature| [Some(feature), feature.requirement()]);
        let new: Vec<_> = wanted.flatten().filter(|&feature| !self.supports(feature)).collect();
        if new.is_empty() {
            return;
        }
        let old = self.clone();
        let mut names = old.names();
        names.extend(new.into_iter().map(|feature| feature.name()));
        let reader_of =
            |name: &str| FEATURES.iter().find(|row| row.1 == name).map_or(1, |row| row.2);
        let reader =
            names.iter().map(|name| reader_of(name)).fold(self.min_reader_version, i32::max);
        let mut older = (1..WRITER_LISTS)
            .filter(|_| reader < READER_LISTS)
            .map(|writer| Self::legacy(reader, writer));
        let listed = |least| -> Vec<String> {
            names
                .iter()
                .filter(|name| reader_of(name) >= least)
                .map(|&name| name.to_owned())
                .collect()
        };
        *self = older.find(|older| older.names() == names).unwrap_or_else(|| Self {
            reader_features: (reader == READER_LISTS).then(|| listed(2)),
            writer_features: Some(listed(1)),
            ..Self::legacy(reader, WRITER_LISTS)
        });
    }

    /// Adds the features that these legacy versions imply. Does nothing if `writer` is 7 or more.
    pub(crate) fn raise_to(&mut self, reader: i32, writer: i32) {
        if writer < WRITER_LISTS {
            let older = Self::legacy(reader, writer);
            self.add(FEATURES.iter().filter(|row| older.implies(row)).map(|row| row.0));
        }
    }

    /// Adds the features of `other`.
    pub(crate) fn include(&mut self, other: &Self) {
        self.add(FEATURES.iter().map(|row| row.0).filter(|&feature| other.supports(feature)));
    }

    /// Fails if the protocol has a writer version or a writer feature that Weir does not support.
    pub(crate) fn check_writable(&self) -> Result<()> {
        let refuse = |what| Err(Error::Protocol(weir_engine::Error::Unsupported(what)));
        if self.min_writer_version > WRITER_LISTS {
            let version = self.min_writer_version;
            return refuse(format!("writer version {version}, which the table needs"));
        }
        let mut unknown = self.names();
        unknown.retain(|listed| FEATURES.iter().all(|row| row.1 != *listed));
        if unknown.is_empty() {
            return Ok(());
        }
        refuse(format!(
            "writing to a table with the feature {}. Use Spark, or drop the feature",
            Vec::from_iter(unknown).join(", ")
        ))
    }

    /// Whether a commit that was prepared under the protocol `earlier` is still valid under this one.
    pub(crate) fn only_adds_to(&self, earlier: &Self) -> bool {
        // These two features change how files must be written as soon as the protocol has them.
        let binds = [Feature::MaterializePartitionColumns, Feature::Clustering];
        self.check_writable().is_ok()
            && self.names().is_superset(&earlier.names())
            && binds.iter().all(|&feature| self.supports(feature) == earlier.supports(feature))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Feature::*;
    use super::*;

    #[test]
    fn a_protocol_gains_features_as_deltas_does() {
        let cases = [
            (vec![Invariants], json!({"minReaderVersion": 1, "minWriterVersion": 2})),
            (vec![CheckConstraints], json!({"minReaderVersion": 1, "minWriterVersion": 3})),
            (
                vec![ColumnMapping],
                json!({"minReaderVersion": 2, "minWriterVersion": 7,
                    "writerFeatures": ["appendOnly", "columnMapping", "invariants"]}),
            ),
            (
                vec![ColumnMapping, TimestampNtz, Clustering],
                json!({"minReaderVersion": 3, "minWriterVersion": 7,
                    "readerFeatures": ["columnMapping", "timestampNtz"],
                    "writerFeatures": ["appendOnly", "clustering", "columnMapping",
                        "domainMetadata", "invariants", "timestampNtz"]}),
            ),
        ];
        for (features, expected) in cases {
            let mut protocol = Protocol::plain();
            protocol.add(features);
            assert_eq!(json!(protocol), expected);
        }
    }
}
