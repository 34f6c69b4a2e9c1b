//! Finds a version's live files: those of its checkpoint, changed by the JSON files after it.
//!
//! The kernel could do this, but it ignores compacted commits, and within one log file it lets the first action on a
//! data file win. Spark reads compacted commits, and lets the last action win.

use std::collections::{BTreeMap, HashMap};

use weir_host::ahead::prefetching;
use weir_host::location::canonical_uri;
use weir_planner::DataFile;
use weir_planner::actions::{Action, Add, Domain, Remove, Txn, Vector};

use super::{Version, actions, once};
use crate::{Error, Result};

/// A logical file is a path together with its deletion vector's id.
pub type FileKey = (String, Option<(String, String, Option<i64>)>);

/// Returns the key of a logical file. The path is made canonical, so that different spellings of it match.
pub fn file_key(path: &str, vector: Option<&Vector>) -> FileKey {
    (
        canonical_uri(path).into(),
        vector.map(|Vector(vector)| {
            (vector.storage_type.clone(), vector.path_or_inline.clone(), vector.offset)
        }),
    )
}

/// The result of replaying some actions: the last action on each file, application and domain.
#[derive(Default)]
pub(super) struct Replay {
    pub added: HashMap<FileKey, Add>,
    pub removed: HashMap<FileKey, Remove>,
    pub batches: BTreeMap<String, Txn>,
    pub domains: BTreeMap<String, Domain>,
}

impl Replay {
    /// Applies the next action in log order. It replaces any earlier one on the same file, application or domain.
    pub fn apply(&mut self, action: Action) {
        if let Some(add) = action.add {
            let key = file_key(&add.path, add.deletion_vector.as_ref());
            self.removed.remove(&key);
            self.added.insert(key, add);
        }
        if let Some(remove) = action.remove {
            let key = file_key(&remove.path, remove.deletion_vector.as_ref());
            self.added.remove(&key);
            // Only checkpoints need tombstones, and they store no statistics of them.
            self.removed.insert(key, Remove { stats: None, ..remove });
        }
        self.batches.extend(action.txn.map(|txn| (txn.app_id.clone(), txn)));
        self.domains.extend(action.domain_metadata.map(|domain| (domain.domain.clone(), domain)));
    }

    /// Whether one of the actions adds or removes this file.
    pub fn decides(&self, file: &FileKey) -> bool {
        self.added.contains_key(file) || self.removed.contains_key(file)
    }
}

impl Version {
    /// Returns the live files, oldest first. No file is skipped here: the planner does that, by the same rules that
    /// skip row groups and pages.
    pub fn files(&self, with_statistics: bool) -> Result<Vec<DataFile>> {
        let identified = |add: Add| (file_key(&add.path, add.deletion_vector.as_ref()), add);
        let mut live: HashMap<_, _> =
            self.checkpoint_files(with_statistics)?.into_iter().map(identified).collect();
        let commits = self.replayed_commits()?;
        live.retain(|key, _| !commits.decides(key));
        live.extend(commits.added.iter().map(|(key, add)| {
            let add = add.clone();
            (key.clone(), Add { stats: add.stats.filter(|_| with_statistics), ..add })
        }));
        self.check_totals(live.values())?;
        let mut live: Vec<_> = live.into_iter().collect();
        live.sort_unstable_by(|(a_id, a), (b_id, b)| {
            (a.modification_time, a_id).cmp(&(b.modification_time, b_id))
        });
        live.into_iter().map(|(_, add)| Ok(self.log.root.locate(add)?)).collect()
    }

    /// Returns the replay of the commits after the checkpoint, which are read only once. The checkpoint is not cached:
    /// it can be far larger, and each caller reads different columns of it.
    pub(super) fn replayed_commits(&self) -> Result<&Replay> {
        once(&self.replay, || {
            let (storage, mut replay) = (&self.log.cache, Replay::default());
            for path in prefetching(self.json_files()?, storage.clone(), |path| vec![path.clone()])
            {
                actions::for_each(&**storage, &path, |action| replay.apply(action))?;
            }
            Ok(replay)
        })
    }

    /// Returns the locations of the commits after the checkpoint. As in Spark, the shortest compaction that starts at a
    /// version replaces the commits that it covers.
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

    /// Checks the numbers of files and deleted rows against the version's checksum file, if any. This detects a commit
    /// that was truncated at the end of a line, and so still parses.
    fn check_totals<'a>(&self, files: impl ExactSizeIterator<Item = &'a Add>) -> Result<()> {
        let path = self.log.root.join(&format!("_delta_log/{:020}.crc", self.number()));
        let Some(checksum) = actions::checksum(&*self.log.cache, &path) else {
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
