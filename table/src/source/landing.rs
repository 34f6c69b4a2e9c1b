//! Which files of a landing folder are new.

use std::collections::BTreeMap;
use std::io;

use weir_engine::storage::Listed;
use weir_planner::autocdc::Taken;
use weir_planner::commit::now_millis;

use super::Listing;
use super::checksums::checksums;
use crate::{Error, Result, Session};

/// How old a whole-second modification time must be to be trusted. The margin allows for a store's clock being behind.
const SETTLING_MILLIS: i64 = 60_000;

impl Listing {
    /// Returns the updated record of ingested files: `earlier`, plus the listed files, minus those that have left this
    /// folder. With `only_new`, it also drops from the listing the files that `earlier` has with the same contents.
    pub fn take(
        &mut self,
        earlier: &BTreeMap<String, Taken>,
        only_new: bool,
        session: &Session,
    ) -> Result<BTreeMap<String, Taken>> {
        let mut taken = earlier.clone();
        taken.retain(|location, _| {
            !location.strip_prefix(&self.top).is_some_and(|rest| rest.starts_with('/'))
        });
        // In a bucket, a folder vanishes with its last file. One that never had a file may be misspelt.
        if self.files.is_empty() && taken.len() == earlier.len() {
            let refuse = |error: io::Error| Error::Source {
                location: self.top.clone(),
                cause: error.to_string(),
            };
            session.context.storage.check_folder(&self.top).map_err(refuse)?;
        }
        let known = |file: &Listed| {
            let old = earlier.get(&file.location)?;
            ((old.size, old.modified) == (file.size, file.millis())).then_some(old.crc32)
        };
        let unknown = self.files.iter().filter(|file| known(file).is_none());
        let computed = checksums(unknown.map(|file| file.location.clone()).collect(), session)?;
        for file in std::mem::take(&mut self.files) {
            let (old, size, modified) = (earlier.get(&file.location), file.size, file.millis());
            let crc32 = known(&file).unwrap_or_else(|| computed[&file.location]);
            // Where times are whole seconds, a fresh file can change again and keep its time. Recording 0 makes the
            // next batch compute its checksum again.
            let is_settled = modified % 1000 != 0 || modified < now_millis() - SETTLING_MILLIS;
            let modified = if is_settled { modified } else { 0 };
            taken.insert(file.location.clone(), Taken { size, modified, crc32 });
            if !only_new || old.is_none_or(|old| (old.size, old.crc32) != (size, crc32)) {
                self.files.push(file);
            }
        }
        Ok(taken)
    }
}
