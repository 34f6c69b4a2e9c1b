//! Runs VACUUM: deletes the files that no retained version needs, and the expired start of the log.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use weir_engine::FileRole;
use weir_engine::storage::Listed;
use weir_host::actions::read_commit;
use weir_host::hidden;
use weir_planner::actions::{Action, Vector};
use weir_planner::autocdc::{DOMAIN, Record, STATE_FOLDER};
use weir_planner::{Vacuum, VacuumRequest};

use super::{Written, commit, guard};
use crate::storage::Address;
use crate::{AsOf, Error, Result, Session, Table};

pub(super) struct Vacuuming {
    table: Table,
    plan: Vacuum,
}

impl Vacuuming {
    pub fn plan(location: &str, request: &VacuumRequest, session: &Session) -> Result<Self> {
        let table = Table::open(location, AsOf::Latest, session)?;
        for name in ["_delta_log", STATE_FOLDER] {
            if Path::new(&table.root.join(name)).is_symlink() {
                return Err(Error::Options(format!(
                    "vacuum follows no link, and {name} in {location} is one"
                )));
            }
        }
        Ok(Self { plan: Vacuum::new(request, &table.delta()?.state()?)?, table })
    }

    /// A dry run lists the files in place of deleting them.
    pub fn run(mut self, is_dry: bool) -> Result<Written> {
        let (root, session, mut written) =
            (self.table.root.clone(), self.table.session.clone(), Written::default());
        if let Some(notice) = self.plan.notice.take().filter(|_| !is_dry) {
            let tip = self.table.head()?.1;
            guard::check(&root, &tip, &session)?;
            if root.is_url() {
                // An object store cuts times to the second, and later files must not look older.
                std::thread::sleep(Duration::from_secs(1));
            }
            written = commit(root.as_str(), notice, tip, &session)?;
            self.table = Table::open(root.as_str(), AsOf::Latest, &session)?;
        }
        let (storage, folder) = (&*session.context.storage, root.join(""));
        let mut all = storage.list(&folder).map_err(|error| Error::Unreachable {
            location: folder.clone(),
            cause: error.to_string(),
        })?;
        let inside = real_path(&root.join("file")).with_file_name("");
        all.retain(|file| real_path(&file.location).starts_with(&inside));
        // The store's clock may be behind this machine's.
        let notice = written.version.filter(|_| root.is_url()).map(|version| root.commit(version));
        if let Some(notice) = all.iter().find(|file| Some(&file.location) == notice.as_ref()) {
            self.plan.files_before = self.plan.files_before.min(notice.millis());
        }
        let (log, others): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|file| self.below(file).starts_with("_delta_log/"));
        let record = Record::of(
            self.table.delta()?.domain(DOMAIN)?.as_deref(),
            &self.table.delta()?.state()?,
        )?;
        let state = record
            .as_ref()
            .map(|record| hidden::spare_of(record, self.plan.files_before, &root, storage))
            .transpose()?;
        let (spare, expired) = (
            [self.spare(&log, others)?, state.unwrap_or_default()].concat(),
            self.expired(log, record.as_ref())?,
        );

        for file in spare.iter().chain(&expired).filter(|_| !is_dry) {
            session.context.cancellation.check()?;
            let (folder, name) = file.location.rsplit_once('/').unwrap_or_default();
            // Hadoop keeps a checksum beside each file that it writes to a local disk.
            if !root.is_url() {
                drop(storage.delete(&format!("{folder}/.{name}.crc")));
            }
            storage.delete(&file.location).or_else(|error| match error.kind() {
                ErrorKind::NotFound => Ok(()),
                _ => Err(weir_engine::Error::Io(error).in_file(FileRole::Output, &file.location)),
            })?;
        }
        written.metrics = vec![
            ("numDeletedFiles", spare.len() as u64),
            ("sizeOfDataToDelete", spare.iter().map(|file| file.size).sum()),
            ("numDeletedLogFiles", expired.len() as u64),
        ];
        written.files = is_dry
            .then(|| spare.iter().chain(&expired).map(|file| self.below(file).into()).collect());
        Ok(written)
    }

    fn below<'a>(&self, file: &'a Listed) -> &'a str {
        file.location.get(self.table.root.as_str().len() + 1..).unwrap_or_default()
    }

    fn spare(&self, log: &[Listed], mut files: Vec<Listed>) -> Result<Vec<Listed>> {
        let (needed, schema) = (self.needed(log)?, self.table.schema());
        let partitions: Vec<_> = schema
            .partition_columns
            .iter()
            .map(|&place| schema.fields[place].physical_name.as_str())
            .collect();
        let inner_tables: HashSet<_> = files
            .iter()
            .filter_map(|file| Some(PathBuf::from(file.location.split_once("/_delta_log/")?.0)))
            .collect();
        let is_inner = |file: &Listed| {
            Path::new(&file.location)
                .ancestors()
                .take_while(|folder| *folder != Path::new(self.table.root.as_str()))
                .any(|folder| inner_tables.contains(folder))
        };
        files.retain(|file| {
            file.millis() < self.plan.files_before
                && Vacuum::may_take(self.below(file), &partitions)
                && !is_inner(file)
                && !needed.contains(&real_path(&file.location))
        });
        Ok(files)
    }

    /// A checkpoint may have dropped removals that this retention covers, so recent commits are read too.
    fn needed(&self, log: &[Listed]) -> Result<HashSet<PathBuf>> {
        let (root, since) = (&self.table.root, self.plan.files_before);
        let mut actions = self.table.delta()?.carried_actions(since)?;
        actions.extend(self.table.files(false)?.into_iter().map(|file| Action::from(file.add)));
        for file in log.iter().filter(|file| {
            file.millis() >= since && version_of(file).is_some_and(|(_, ending)| ending == "json")
        }) {
            actions.extend(read_commit(&*self.table.session.context.storage, &file.location)?);
        }
        let mut needed = HashSet::new();
        for Action { add, remove, cdc, .. } in actions {
            let files = [
                add.map(|add| (add.path, add.deletion_vector)),
                remove.map(|remove| (remove.path, remove.deletion_vector)),
                cdc.map(|cdc| (cdc.path, None)),
            ];
            for (path, vector) in files.into_iter().flatten() {
                let vector =
                    vector.as_ref().map(|Vector(vector)| vector.place()).transpose()?.flatten();
                for location in [root.resolve(&path)]
                    .into_iter()
                    .chain(vector.map(|place| root.deletion_vector(place)))
                {
                    let location = location?;
                    // A URL that Weir cannot make out could be another name for a file of this table.
                    Address::parse(&location).map_err(|error| Error::Options(error.to_string()))?;
                    needed.extend(
                        [real_path(&location)]
                            .into_iter()
                            .chain(Path::new(&location).canonicalize()),
                    );
                }
            }
        }
        Ok(needed)
    }

    /// What lies before the last whole checkpoint whose commit, like all before it, has expired. The
    /// commits that the next batch of AutoCDC must look through stay.
    fn expired(&self, mut log: Vec<Listed>, record: Option<&Record>) -> Result<Vec<Listed>> {
        let (Some(before), version) = (self.plan.log_before, self.table.delta()?) else {
            return Ok(Vec::new());
        };
        let commits = log.iter().filter_map(|file| {
            Some((version_of(file).filter(|(_, ending)| *ending == "json")?.0, file.millis()))
        });
        let unchecked =
            record.map_or(u64::MAX, |record| *record.later_versions(version.number()).start());
        let last =
            commits.take_while(|&(number, millis)| millis < before && number <= unchecked).last();
        let checkpoint = |(number, _)| {
            Table::open(self.table.root.as_str(), AsOf::Version(number), &self.table.session)
                .ok()?
                .delta()
                .ok()?
                .snapshot()
                .log_segment()
                .checkpoint_version
        };
        let first_kept = last.and_then(checkpoint).unwrap_or(0);
        log.retain(|file| version_of(file).is_some_and(|(number, _)| number < first_kept));
        Ok(log)
    }
}

/// The version that a file of the log is of, and the rest of its name.
fn version_of(file: &Listed) -> Option<(u64, &str)> {
    let (version, ending) = file.location.rsplit_once("/_delta_log/")?.1.split_once('.')?;
    Some((version.parse().ok()?, ending))
}

/// With the links in its folders resolved, so that none leads out of the table or gives a file two names.
fn real_path(location: &str) -> PathBuf {
    if let Ok(Some(address)) = Address::parse(location) {
        return address.identity();
    }
    let path = Path::new(location);
    let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
    folder.zip(path.file_name()).map_or_else(PathBuf::new, |(folder, name)| folder.join(name))
}
