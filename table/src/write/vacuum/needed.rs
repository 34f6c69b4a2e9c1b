//! The files that a table needs, by their locations in the listing of its folder.

use std::collections::HashSet;
use std::io::ErrorKind;

use weir_engine::storage::{Listed, Tree, shown};
use weir_host::actions::read_commit;
use weir_host::hidden;
use weir_host::location::scheme;
use weir_planner::actions::{Action, Vector};
use weir_planner::autocdc::{DOMAIN, Record};

use crate::log::LogFile;
use crate::storage::Address;
use crate::{Error, Result, Table};

/// The set of files that a VACUUM must keep.
pub(super) struct Needed<'a> {
    table: &'a Table,
    listed: HashSet<&'a str>,
    locations: HashSet<String>,
    /// The lower-case names of needed files that are not in the listing. The log may reach a listed file through a
    /// mount or an alias that Weir cannot see, so no file with such a name is deleted.
    names: HashSet<String>,
    /// The last AutoCDC batch's record, if the table is a target.
    pub record: Option<Record>,
}

impl<'a> Needed<'a> {
    pub fn new(table: &'a Table, tree: &'a Tree) -> Self {
        let listed = tree.files.iter().map(|file| file.location.as_str()).collect();
        Self { table, listed, locations: HashSet::new(), names: HashSet::new(), record: None }
    }

    /// Whether `file` must be kept, because of its location or its name.
    pub fn contains(&self, file: &Listed) -> bool {
        self.locations.contains(&file.location) || self.names.contains(&file.name().to_lowercase())
    }

    /// Adds the files of the table's version, and of the versions that were replaced at or after `since`.
    pub fn add_versions(&mut self, since: i64, log: &[LogFile]) -> Result<()> {
        let (version, storage) = (self.table.delta()?, &*self.table.session.context.storage);
        for file in self.table.files(false)? {
            self.add_action(file.add.into(), true)?;
        }
        self.add_commits(version.carried_actions(since)?)?;
        // Read the recent commits too: a checkpoint may have dropped their tombstones, and their writer's clock may
        // have been behind.
        let commits =
            log.iter().filter(|file| file.is_commit() && file.version <= version.number());
        for commit in commits.skip_while(|file| file.listed.millis() < since) {
            let actions = read_commit(storage, &commit.listed.location)?;
            actions.into_iter().try_for_each(|action| self.add_action(action, false))?;
        }
        Ok(())
    }

    /// Adds the files that `actions` name, and the hidden state of the last AutoCDC record among them.
    pub fn add_commits(&mut self, actions: Vec<Action>) -> Result<()> {
        let mut domains = actions.iter().flat_map(|action| &action.domain_metadata);
        let domain = domains.rfind(|domain| domain.domain == DOMAIN && !domain.removed);
        let state = self.table.delta()?.state()?;
        if let Some(record) = Record::of(domain.map(|domain| &*domain.configuration), &state)? {
            let storage = &*self.table.session.context.storage;
            self.locations.extend(hidden::needed_files(&record, &self.table.root, storage)?);
            self.record = Some(record);
        }
        actions.into_iter().try_for_each(|action| self.add_action(action, false))
    }

    fn add_action(&mut self, Action { add, remove, cdc, .. }: Action, is_live: bool) -> Result<()> {
        let root = &self.table.root;
        let files = [
            add.map(|add| (add.path, add.deletion_vector)),
            remove.map(|remove| (remove.path, remove.deletion_vector)),
            cdc.map(|cdc| (cdc.path, None)),
        ];
        for (path, vector) in files.into_iter().flatten() {
            self.add_location(root.resolve(&path)?, is_live)?;
            if let Some(Vector(vector)) = vector
                && let Some(vector_path) = vector.vector_path()?
            {
                self.add_location(root.deletion_vector(vector_path)?, is_live)?;
            }
        }
        Ok(())
    }

    /// Marks `location` as needed. A live file must exist, but an earlier VACUUM with a shorter retention may have
    /// deleted any other.
    fn add_location(&mut self, location: String, is_live: bool) -> Result<()> {
        if self.listed.contains(&*location) {
            self.locations.insert(location);
            return Ok(());
        }
        let unproved = |cause: String| Error::Unproved {
            cause: format!("its log names {}, {cause}", shown(&location)),
        };
        match self.respelled(&location).map_err(unproved)? {
            Some(real) if self.listed.contains(&*real) => _ = self.locations.insert(real),
            None if is_live => return Err(unproved("which is not there".into())),
            real => self.names.extend(
                [Some(&location), real.as_ref()]
                    .iter()
                    .flatten()
                    .map(|location| location.rsplit('/').next().unwrap_or_default().to_lowercase()),
            ),
        }
        Ok(())
    }

    /// Returns the location as the listing would spell it, or `None` if no file is there. An error is a clause for a
    /// message.
    fn respelled(&self, location: &str) -> Result<Option<String>, String> {
        let (root, storage) = (&self.table.root, &self.table.session.context.storage);
        match (Address::parse(location), Address::parse(root.as_str())) {
            (Ok(Some(file)), Ok(Some(table))) if file.is_in_bucket_of(&table) => {
                let real = format!("{}/{}", table.bucket, file.key);
                let is_missing = root.relative(&real).is_some() && !self.listed.contains(&*real);
                Ok((!is_missing).then_some(real))
            }
            (Ok(Some(_)), _) => Ok(Some(location.into())),
            _ if scheme(location).is_some() => Err("in a store that Weir does not know".into()),
            _ => match storage.real_location(location) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
                real => real.map(Some).map_err(|error| format!("which cannot be found: {error}")),
            },
        }
    }
}
