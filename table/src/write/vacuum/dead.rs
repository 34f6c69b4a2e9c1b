//! Finds the dead files and folders under a table, and the order in which to delete them.

use std::collections::HashSet;

use uuid::Uuid;
use uuid::fmt::Hyphenated;
use weir_engine::FileRole;
use weir_engine::storage::{Listed, Tree, is_draft};
use weir_host::{hidden, vacancy};
use weir_planner::autocdc::STATE_FOLDER;
use weir_planner::{Metrics, Vacuum};

use super::log::ExpiredLog;
use super::needed::Needed;
use crate::log::LogFile;
use crate::write::guard::is_probe;
use crate::{Cursor, Result, Table};

/// The files and folders that a VACUUM will delete.
pub(super) struct Dead {
    /// Data, deletion vectors, change files and hidden state.
    data: Vec<Listed>,
    /// The temporary files that killed writers left in the log, and their claims on the folder.
    drafts: Vec<Listed>,
    log: ExpiredLog,
    /// The folders that may be deleted once empty. The flag marks an old partition folder, which is deleted even if
    /// this VACUUM removed no file from it.
    folders: Vec<(Listed, bool)>,
}

impl Dead {
    /// Finds the dead files in `tree`, after adding those of the retained versions to `needed`. `now` is in
    /// milliseconds since 1970.
    pub fn find(
        table: &Table,
        plan: &Vacuum,
        now: i64,
        tree: &Tree,
        needed: &mut Needed<'_>,
    ) -> Result<Self> {
        let (root, before) = (&table.root, plan.files_before(now));
        let log: Vec<_> = tree.files.iter().filter_map(|file| LogFile::parse(file, root)).collect();
        needed.add_versions(before, &log)?;

        let restorable =
            hidden::restorable_names(&tree.files, before, root, &*table.session.context.storage)?;
        let territory = Territory::of(table, tree);
        let (mut data, mut drafts) = (Vec::new(), Vec::new());
        for file in
            tree.files.iter().filter(|file| file.millis() < before && !needed.contains(file))
        {
            let (path, name) = (root.relative(&file.location).unwrap_or_default(), file.name());
            let is_dead = match path.rsplit_once('/').map(|(folder, _)| folder) {
                Some("_delta_log") => {
                    drafts.extend((is_draft(name) || is_probe(name)).then(|| file.clone()));
                    false
                }
                Some(STATE_FOLDER) => {
                    needed.record.is_some()
                        && hidden::is_own_name(name)
                        && !restorable.contains(name)
                }
                None if vacancy::is_claim(name) => {
                    drafts.push(file.clone());
                    false
                }
                _ => territory.contains(path),
            };
            if is_dead && !is_cursor(file, table)? {
                data.push(file.clone());
            }
        }
        let folders = tree.folders.iter().filter(|folder| {
            root.relative(&folder.location).is_some_and(|path| territory.contains(path))
        });
        let is_old_partition =
            |folder: &Listed| folder.name().contains('=') && folder.millis() < before;
        Ok(Self {
            data,
            drafts,
            log: ExpiredLog::find(table, plan, now, tree, &log, needed.record.as_ref())?,
            folders: folders.map(|folder| (folder.clone(), is_old_partition(folder))).collect(),
        })
    }

    /// Takes files off the list that have become needed since it was made.
    pub fn spare(&mut self, needed: &Needed<'_>) {
        self.data.retain(|file| !needed.contains(file));
    }

    /// Returns all files to delete: data, then temporary files, then the expired log.
    pub fn files(&self) -> impl Iterator<Item = &Listed> {
        self.data.iter().chain(&self.drafts).chain(self.log.phases().into_iter().flatten())
    }

    /// Returns the latest modification time of the dead files that could belong to a writer that is still running.
    pub fn newest_uncommitted(&self) -> Option<i64> {
        self.data.iter().chain(&self.drafts).map(Listed::millis).max()
    }

    /// Returns the locations to delete, with their Hadoop checksums, in phases. Each phase must end before the next
    /// starts.
    pub fn phases<'a>(&'a self, tree: &'a Tree) -> impl Iterator<Item = Vec<String>> + 'a {
        let listed: HashSet<_> = tree.files.iter().map(|file| &file.location).collect();
        let phases = [&self.data[..], &self.drafts].into_iter().chain(self.log.phases());
        phases.map(move |files| {
            let with_checksum = |file: &Listed| {
                let checksum = Some(checksum_of(file)).filter(|checksum| listed.contains(checksum));
                checksum.into_iter().chain([file.location.clone()])
            };
            files.iter().flat_map(with_checksum).collect()
        })
    }

    /// The folders that are empty once the files are gone, innermost first. A folder of the user's that
    /// was empty all along stays.
    pub fn empty_folders<'a>(&'a self, tree: &'a Tree) -> impl Iterator<Item = &'a Listed> {
        let gone: HashSet<_> =
            self.data.iter().flat_map(|file| [checksum_of(file), file.location.clone()]).collect();
        let entries = tree.files.iter().map(|file| &file.location).chain(&tree.links);
        let occupied: HashSet<_> = entries
            .filter(|entry| !gone.contains(*entry))
            .flat_map(|entry| parents(entry))
            .collect();
        let emptied: HashSet<_> =
            self.data.iter().flat_map(|file| parents(&file.location)).collect();
        self.folders.iter().rev().filter_map(move |(folder, is_old_partition)| {
            let location = folder.location.as_str();
            let may_go = *is_old_partition || emptied.contains(location);
            (may_go && !occupied.contains(location)).then_some(folder)
        })
    }

    /// Returns the command's metrics. Temporary files count as log files.
    pub fn metrics(&self) -> Metrics {
        vec![
            ("numDeletedFiles", self.data.len() as u64),
            ("sizeOfDataToDelete", self.bytes()),
            ("numDeletedLogFiles", (self.files().count() - self.data.len()) as u64),
        ]
    }

    /// Returns the metrics of the notice, which are those of Delta's `VACUUM START` commit.
    pub fn notice_metrics(&self) -> Metrics {
        vec![("numFilesToDelete", self.data.len() as u64), ("sizeOfDataToDelete", self.bytes())]
    }

    fn bytes(&self) -> u64 {
        self.data.iter().map(|file| file.size).sum()
    }
}

/// The paths under a table's folder that can hold its data: not hidden ones, nor those of a table inside it.
struct Territory<'a> {
    partition_columns: Vec<&'a str>,
    inner_tables: HashSet<&'a str>,
}

impl<'a> Territory<'a> {
    fn of(table: &'a Table, tree: &'a Tree) -> Self {
        let (schema, root) = (table.schema(), &table.root);
        let partitions = schema.partition_columns.iter().map(|&column| &schema.fields[column]);
        let entries = tree.files.iter().chain(&tree.folders).map(|entry| &entry.location);
        let paths = entries.chain(&tree.links).filter_map(|location| root.relative(location));
        let inner_table = |path: &'a str| {
            let (folder, _) =
                path.split_once("/_delta_log").or(path.split_once("/_weir_autocdc"))?;
            Some(folder)
        };
        Self {
            partition_columns: partitions.map(|field| field.physical_name.as_str()).collect(),
            inner_tables: paths.filter_map(inner_table).collect(),
        }
    }

    fn contains(&self, path: &str) -> bool {
        Vacuum::may_take(path, &self.partition_columns)
            && !parents(path).chain([path]).any(|folder| self.inner_tables.contains(folder))
    }
}

/// Whether `file` is a cursor, which must be kept. A cursor may have any name, so every small file that is not named
/// like a data file is read.
fn is_cursor(file: &Listed, table: &Table) -> Result<bool> {
    let is_data = [".parquet", ".bin"].iter().any(|ending| file.location.ends_with(ending));
    let has_uuid = file
        .name()
        .as_bytes()
        .windows(Hyphenated::LENGTH)
        .any(|part| Uuid::try_parse_ascii(part).is_ok());
    if (is_data && has_uuid) || !Cursor::SIZES.contains(&file.size) {
        return Ok(false);
    }
    match Cursor::is_at(&file.location, &*table.session.context.storage) {
        Err(error) if error.is_not_found() => Ok(false),
        found => Ok(found.map_err(|error| error.in_file(FileRole::Source, &file.location))?),
    }
}

/// Hadoop keeps a checksum beside each file that it writes to a local disk.
fn checksum_of(file: &Listed) -> String {
    let folder = file.location.strip_suffix(file.name()).unwrap_or_default();
    format!("{folder}.{}.crc", file.name())
}

fn parents(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(slash, _)| &path[..slash])
}
