//! Which files of a landing folder are new.

use std::collections::BTreeMap;
use std::io;

use weir_engine::storage::{Listed, Storage};
use weir_planner::autocdc::Taken;
use weir_planner::commit::now_millis;

use super::Listing;
use crate::{Error, Result};

const BLOCK_BYTES: u64 = 1 << 20;
/// How old a whole-second modification time must be to be trusted. The margin allows for a store's clock being behind.
const SETTLING_MILLIS: i64 = 60_000;

impl Listing {
    /// Returns the updated record of ingested files: `earlier`, plus the listed files, minus those that have left this
    /// folder. With `only_new`, it also drops from the listing the files that `earlier` has with the same contents.
    pub fn take(
        &mut self,
        earlier: &BTreeMap<String, Taken>,
        only_new: bool,
        storage: &dyn Storage,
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
            storage.check_folder(&self.top).map_err(refuse)?;
        }
        for file in std::mem::take(&mut self.files) {
            let (old, size, modified) = (earlier.get(&file.location), file.size, file.millis());
            let crc32 = match old.filter(|old| (old.size, old.modified) == (size, modified)) {
                Some(old) => old.crc32,
                None => checksum(&file, storage).map_err(|error| Error::Source {
                    location: file.location.clone(),
                    cause: error.to_string(),
                })?,
            };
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

fn checksum(file: &Listed, storage: &dyn Storage) -> io::Result<u32> {
    let (file, mut hasher) = (storage.open(&file.location)?, crc32fast::Hasher::new());
    for start in (0..file.size()).step_by(BLOCK_BYTES as usize) {
        hasher.update(&file.submit(start..file.size().min(start + BLOCK_BYTES)).wait()?);
    }
    Ok(hasher.finalize())
}
