//! Setting and unsetting a table's properties.

use uuid::Uuid;

use super::Redefinition;
use crate::properties::ICEBERG_COMPAT;
use crate::schema::{MAPPING_MODE, ROW_COMMIT_VERSION_COLUMN, ROW_ID_COLUMN};
use crate::settings::{CONSTRAINT_PREFIX, after_prefix, is_internal, settable_key};
use crate::{Error, Feature, Result};

const READER_VERSION: &str = "delta.minReaderVersion";
const WRITER_VERSION: &str = "delta.minWriterVersion";

impl Redefinition<'_> {
    /// Sets a property as SET TBLPROPERTIES does. Feature and version keys change the protocol instead, and `comment`
    /// sets the description. Fails on an unknown or internal `delta.` key, or an invalid value.
    pub fn set_property(&mut self, key: &str, value: &str) -> Result<()> {
        if let Some(name) = after_prefix(key, "delta.feature.") {
            return self.support(name, value);
        }
        if let Some(name) = after_prefix(key, CONSTRAINT_PREFIX) {
            return match self.old {
                None => self.add_constraint(name, value),
                Some(_) => Err(Error::spark(
                    "DELTA_CANNOT_MODIFY_TABLE_PROPERTY",
                    "a constraint must be checked against the rows, so add it with --add-constraint",
                )),
            };
        }
        let key = settable_key(key, value)?;
        let (version, protocol) = (value.trim().parse().unwrap_or(1), &mut self.state.protocol);
        match key.as_str() {
            // Each key adds its own features, and versions follow from those, so the keys may come in any order.
            READER_VERSION if version == 2 => protocol.add([Feature::ColumnMapping]),
            READER_VERSION => {}
            WRITER_VERSION => protocol.raise_to(1, version),
            "comment" => self.state.metadata.description = Some(value.into()),
            _ if key.starts_with("delta.") => self.state.metadata.set(&key, value),
            _ => drop(self.state.metadata.configuration.insert(key, Some(value.into()))),
        }
        Ok(())
    }

    /// Removes a property, unless it is internal. As in Spark, an absent key is not an error, and the protocol keeps
    /// its features.
    pub fn unset_property(&mut self, key: &str) -> Result<()> {
        if is_internal(key) {
            let message = format!("the table needs its property {key}");
            return Err(Error::spark("DELTA_CANNOT_MODIFY_TABLE_PROPERTY", message));
        }
        match after_prefix(key, "delta.") {
            Some(_) => self.state.metadata.unset(key),
            None if key == "comment" => self.state.metadata.description = None,
            None => drop(self.state.metadata.configuration.remove(key)),
        }
        Ok(())
    }

    /// Adds a CHECK constraint, if its name is valid and unused. The caller must validate the condition, and check the
    /// existing rows against it.
    pub fn add_constraint(&mut self, name: &str, condition: &str) -> Result<()> {
        let key = format!("{CONSTRAINT_PREFIX}{}", name.to_lowercase());
        if let Some(old) = self.state.metadata.property(&key) {
            let message = format!("the table already has the constraint {name}, which is {old}");
            return Err(Error::spark("DELTA_CONSTRAINT_ALREADY_EXISTS", message));
        }
        if name.is_empty() || !name.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
        {
            let message =
                format!("'{name}' is no name for a constraint: use letters, digits and _");
            return Err(Error::spark("DELTA_INVALID_CONSTRAINT_NAME", message));
        }
        self.state.metadata.set(&key, condition.trim());
        Ok(())
    }

    /// Drops the CHECK constraint with this name, in any letter case. Fails if there is none.
    pub fn drop_constraint(&mut self, name: &str) -> Result<()> {
        let key = format!("{CONSTRAINT_PREFIX}{name}");
        if self.state.metadata.property(&key).is_none() {
            let message = format!("the table has no constraint {name}");
            return Err(Error::spark("DELTA_CONSTRAINT_DOES_NOT_EXIST", message));
        }
        self.state.metadata.unset(&key);
        Ok(())
    }

    /// Handles `delta.feature.NAME = supported`, which adds the feature to the protocol.
    fn support(&mut self, name: &str, status: &str) -> Result<()> {
        if !["supported", "enabled"].iter().any(|word| status.eq_ignore_ascii_case(word)) {
            let message = format!("delta.feature.{name} can only be set to 'supported'");
            return Err(Error::spark("DELTA_UNSUPPORTED_FEATURE_STATUS", message));
        }
        match Feature::named(name) {
            Some(Feature::Clustering) => {
                let message = "a table gets the feature clustering from --cluster-by";
                Err(Error::spark(
                    "DELTA_CREATE_TABLE_SET_CLUSTERING_TABLE_FEATURE_NOT_ALLOWED",
                    message,
                ))
            }
            Some(feature) => {
                self.state.protocol.add([feature]);
                Ok(())
            }
            None => Err(Error::unsupported(format!("the table feature {name}"))),
        }
    }

    /// Defaults the column mapping mode to `name` under IcebergCompatV2, which only a new table may enable. It must run
    /// before column mapping is applied.
    pub(super) fn imply_properties(&mut self) -> Result<()> {
        if !self.state.is_iceberg_compatible() {
            return Ok(());
        }
        if self.old.map_or(self.has_files, |old| !old.is_iceberg_compatible()) {
            return Err(Error::unsupported(format!(
                "setting {ICEBERG_COMPAT} on an existing table, whose files must first be rewritten. Use Spark's REORG"
            )));
        }
        if self.state.metadata.property(MAPPING_MODE).is_none() {
            self.state.metadata.set(MAPPING_MODE, "name");
        }
        Ok(())
    }

    /// Generates the names of row tracking's materialized columns, if the protocol has the feature and they are unset.
    pub(super) fn name_row_columns(&mut self) {
        let metadata = &mut self.state.metadata;
        let keys = [
            (ROW_ID_COLUMN, "_row-id-col-"),
            (ROW_COMMIT_VERSION_COLUMN, "_row-commit-version-col-"),
        ];
        for (key, prefix) in keys {
            if self.state.protocol.supports(Feature::RowTracking)
                && metadata.property(key).is_none()
            {
                metadata.set(key, format!("{prefix}{}", Uuid::new_v4()));
            }
        }
    }
}
