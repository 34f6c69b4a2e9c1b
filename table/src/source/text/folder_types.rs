//! Infers the types of the columns that `key=value` folders name, as those of a text file are inferred.

use weir_engine::types::name_key;
use weir_planner::folder_values;

use super::infer::{Seen, Surveying};
use crate::source::folders::FolderColumns;
use crate::source::{Hints, Listing};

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
}
