//! Partition discovery, as in Spark: a folder such as `day=5` adds a column to the files under it.

use std::collections::BTreeMap;

use weir_engine::types::{Field, name_key};
use weir_planner::TableSchema;
use weir_planner::actions::Add;

/// The columns that a source's folders name, and each file's values of them.
#[derive(Default)]
pub struct FolderColumns {
    pub fields: Vec<Field>,
    /// Each file's values, by `name_key` of the column. A file that is in no folder for a column has NULL there.
    pub(super) values: Vec<BTreeMap<String, Option<String>>>,
}

impl FolderColumns {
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
