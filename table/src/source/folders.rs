//! The columns that folders such as `day=5` give to the files under them, as in Spark.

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
    /// For each file. A file that is in no folder of a column has NULL there.
    values: Vec<BTreeMap<String, Option<String>>>,
}

impl FolderColumns {
    /// Their types come from the hints, or else from their values.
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

    pub fn has(&self, field: &Field) -> bool {
        self.fields.iter().any(|own| name_key(&own.name) == name_key(&field.name))
    }

    /// The files' own columns, and then these. Of two with one name, the folder's counts.
    pub fn after(&self, mut own: Vec<Field>) -> TableSchema {
        own.retain(|field| !self.has(field));
        let first = own.len();
        let mut schema = TableSchema::of_fields([own, self.fields.clone()].concat());
        schema.partition_columns = (first..schema.fields.len()).collect();
        schema
    }

    /// Gives the file with this number its values.
    pub fn fill(&self, file: usize, add: &mut Add) {
        let value = |name: &str| self.values.get(file)?.get(&name_key(name))?.clone();
        add.partition_values =
            self.fields.iter().map(|field| (field.name.clone(), value(&field.name))).collect();
    }
}
