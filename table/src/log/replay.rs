//! Finds a version's live files: those of its checkpoint, changed by the JSON files after it.
//!
//! The kernel could do all of it, but it ignores compacted commits, and within one file it lets
//! the first action on a data file win. Spark reads them, and lets the last win.

use std::collections::HashMap;

use weir_host::ahead::prefetching;
use weir_host::location::canonical_uri;
use weir_planner::DataFile;
use weir_planner::actions::{Action, Add, Vector};

use super::Version;
use super::actions;
use crate::{Error, Result};

/// A logical file is a path together with its deletion vector's id.
pub type FileKey = (String, Option<(String, String, Option<i64>)>);

pub fn file_key(path: &str, vector: Option<&Vector>) -> FileKey {
    (
        canonical_uri(path).into(),
        vector.map(|Vector(vector)| {
            (vector.storage_type.clone(), vector.path_or_inline.clone(), vector.offset)
        }),
    )
}

impl Version {
    /// Oldest first. No file is skipped here: the planner does that, by the same rules that skip
    /// row groups and pages.
    pub fn files(&self, with_statistics: bool) -> Result<Vec<DataFile>> {
        let identified = |add: Add| (file_key(&add.path, add.deletion_vector.as_ref()), add);
        let mut live: HashMap<_, _> =
            self.checkpoint_files(with_statistics)?.into_iter().map(identified).collect();
        self.visit_commits(|action| {
            live.extend(action.add.map(|add| {
                identified(Add { stats: add.stats.filter(|_| with_statistics), ..add })
            }));
            if let Some(remove) = action.remove {
                live.remove(&file_key(&remove.path, remove.deletion_vector.as_ref()));
            }
        })?;
        self.check_totals(live.values())?;
        let mut live: Vec<_> = live.into_iter().collect();
        live.sort_unstable_by(|(a_id, a), (b_id, b)| {
            (a.modification_time, a_id).cmp(&(b.modification_time, b_id))
        });
        live.into_iter().map(|(_, add)| Ok(self.log.root.locate(add)?)).collect()
    }

    /// Gives each action after the checkpoint to `visit`, in order.
    pub(super) fn visit_commits(&self, mut visit: impl FnMut(Action)) -> Result<()> {
        let storage = &self.log.context.storage;
        let mut paths = prefetching(self.json_files()?, storage.clone(), |path| vec![path.clone()]);
        Ok(paths.try_for_each(|path| actions::for_each(&**storage, &path, &mut visit))?)
    }

    /// The commits after the checkpoint. As in Spark, the shortest compaction that starts at a
    /// version stands in for the commits that it covers.
    fn json_files(&self) -> Result<Vec<String>> {
        let segment = self.snapshot.log_segment();
        let mut next = segment.checkpoint_version.map_or(0, |version| version + 1);
        let mut compactions = HashMap::new();
        if next < self.number() {
            self.log.call(|| {
                for file in self
                    .log
                    .kernel
                    .storage_handler()
                    .list_from(&segment.log_root.join(&format!("{next:020}"))?)?
                {
                    let file = file?;
                    let name = file.location.as_str().strip_prefix(segment.log_root.as_str());
                    if let Some((first, last)) =
                        name.and_then(compacted_range).filter(|_| file.size > 0)
                    {
                        compactions.entry(first).or_insert(last);
                    }
                }
                Ok(())
            })?;
        }
        let mut paths = Vec::new();
        while next <= self.number() {
            let last = compactions.get(&next).filter(|last| (next..=self.number()).contains(last));
            paths.push(match last {
                Some(last) => {
                    self.log.root.join(&format!("_delta_log/{next:020}.{last:020}.compacted.json"))
                }
                None => self.log.root.commit(next),
            });
            next = last.unwrap_or(&next) + 1;
        }
        Ok(paths)
    }

    /// A commit that was cut at the end of a line still parses. Its checksum file, if any, tells.
    fn check_totals<'a>(&self, files: impl ExactSizeIterator<Item = &'a Add>) -> Result<()> {
        let path = self.log.root.join(&format!("_delta_log/{:020}.crc", self.number()));
        let Some(checksum) = actions::checksum(&*self.log.context.storage, &path) else {
            return Ok(());
        };
        let count = files.len() as i64;
        let deleted = files
            .filter_map(|add| add.deletion_vector.as_ref())
            .fold(0, |sum, vector| vector.0.cardinality.saturating_add(sum));
        for (what, found, key) in
            [("files", count, "numFiles"), ("deleted rows", deleted, "numDeletedRecordsOpt")]
        {
            if let Some(expected) = checksum[key].as_i64().filter(|&expected| expected != found) {
                let cause =
                    format!("its commits add up to {found} {what}, but {path} says {expected}");
                return Err(Error::Log { location: self.log.name.clone(), cause });
            }
        }
        Ok(())
    }
}

fn compacted_range(name: &str) -> Option<(u64, u64)> {
    let (first, last) = name.strip_suffix(".compacted.json")?.split_once('.')?;
    Some((first.parse().ok()?, last.parse().ok()?))
}
