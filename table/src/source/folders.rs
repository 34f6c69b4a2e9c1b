//! Partition discovery, as in Spark: a folder such as `day=5` adds a column to the files under it.

use std::collections::BTreeMap;

use weir_engine::types::{Field, name_key};
use weir_planner::actions::Add;
use weir_planner::{TableSchema, folder_values};

use super::text::{Seen, Surveying};
use super::{Hints, Listing};

/// The columns that a source's folders name, and each file's values of them.
#[derive(Default)]
pub struct FolderColumns {
    pub fields: Vec<Field>,
    /// Each file's values, by `name_key` of the column. A file that is in no folder for a column has NULL there.
    values: Vec<BTreeMap<String, Option<String>>>,
}

impl FolderColumns {
    /// Finds the partition columns in the listed paths. Their types come from the hints, or are inferred from the
    /// values.
    pub fn of(listing: &Listing, hints: &Hints) -> Self {
        let (types, mut seen, mut values) = (hints.types(), Seen::default(), Vec::new());
        let surveying = Surveying::new(&hints.options);
        for file in &listing.files {
            let own = folder_values(&file.location[listing.top.len()..]);
            for (name, value) in &own {
                let column = seen.field(name, |name| types.find(name));
                value.iter().for_each(|text| column.note_text(text, &surveying));
            }
            values.push(own.into_iter().map(|(name, value)| (name_key(&name), value)).collect());
        }
        Self { fields: seen.fields(), values }
    }

    /// Whether a partition column has the name of `field`, ignoring case.
    pub fn has(&self, field: &Field) -> bool {
        self.fields.iter().any(|own| name_key(&own.name) == name_key(&field.name))
    }

    /// Returns the schema of the files' `own` columns followed by the partition columns. A partition column replaces a
    /// file's column of the same name.
    pub fn after(&self, mut own: Vec<Field>) -> TableSchema {
        own.retain(|field| !self.has(field));
        let first = own.len();
        let mut schema = TableSchema::of_fields([own, self.fields.clone()].concat());
        schema.partition_columns = (first..schema.fields.len()).collect();
        schema
    }

    /// Sets the partition values of `add` to those of the file at index `file` in the listing.
    pub fn fill(&self, file: usize, add: &mut Add) {
        let value = |name: &str| self.values.get(file)?.get(&name_key(name))?.clone();
        add.partition_values =
            self.fields.iter().map(|field| (field.name.clone(), value(&field.name))).collect();
    }
}
