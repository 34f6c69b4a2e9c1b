//! Runs VACUUM: deletes the files that no retained version needs, and the expired start of the log.
//!
//! It lists the folder, works out which of those files are dead, and only then commits a notice. A
//! writer that commits before the notice has its files taken off the list. One that commits after it
//! either wrote its files after the listing, or reads the notice and gives up. So no clock decides
//! whether a live file is safe. Any error before the first delete stops the command.

mod dead;
mod log;
mod needed;

use weir_engine::storage::{Listed, Tree};
use weir_host::location::Root;
use weir_planner::autocdc::STATE_FOLDER;
use weir_planner::commit::LogHead;
use weir_planner::{Vacuum, VacuumRequest};

use super::commit::{Committer, blame_rival};
use super::{Written, guard};
use crate::error::output_error;
use crate::{Error, Result, Session, Table};
use dead::Dead;
use needed::Needed;

/// S3 takes this many keys in one request. Cancellation is checked between requests.
const FILES_PER_DELETE: usize = 1000;

/// A planned VACUUM of a table's latest version.
pub(super) struct Vacuuming {
    table: Table,
    log_head: LogHead,
    plan: Vacuum,
}

impl Vacuuming {
    /// Validates the request against the table. The folder is not listed until `run`.
    pub fn plan(table: Table, request: &VacuumRequest) -> Result<Self> {
        let (state, log_head) = table.head()?;
        Ok(Self { plan: Vacuum::new(request, state)?, table, log_head })
    }

    /// Commits a notice if one is needed, and deletes the dead files. A dry run only lists them.
    pub fn run(self, is_dry: bool) -> Result<Written> {
        let (root, session) = (&self.table.root, &self.table.session);
        let blame = |failure| blame_rival(failure, root, &self.log_head, session);
        let now = self.now(is_dry).map_err(blame)?;
        let tree = list(root, session)?;
        let mut needed = Needed::new(&self.table, &tree);
        let mut dead =
            Dead::find(&self.table, &self.plan, now, &tree, &mut needed).map_err(blame)?;
        let paths = |dead: &Dead| {
            let paths = dead.files().filter_map(|file| root.relative(&file.location));
            paths.map(String::from).collect()
        };
        if is_dry {
            let files = Some(paths(&dead));
            return Ok(Written { files, metrics: dead.metrics(), ..Written::default() });
        }
        session.context.cancellation.check()?;

        let (mut written, mut rivals) = (Written::default(), Vec::new());
        if let Some(newest) = dead.newest_uncommitted()
            && self.can_give_notice()?
        {
            let notice = self.plan.notice(newest, now, dead.notice_metrics());
            written = Committer::new(root, notice, self.log_head.clone(), &[], session)
                .run(|commit| rivals.extend(commit))?;
        }
        let deleted = needed.add_commits(rivals).and_then(|()| {
            dead.spare(&needed);
            self.delete(&dead, &tree)
        });
        deleted.map_err(|cause| Error::Unfinished { cause: cause.into() })?;
        Ok(Written { metrics: dead.metrics(), deleted_files: paths(&dead), ..written })
    }

    /// Returns the earlier of this machine's time and the store's, so that one fast clock cannot shorten the retention.
    /// A dry run writes nothing, and so cannot ask the store.
    fn now(&self, is_dry: bool) -> Result<i64> {
        let (root, session) = (&self.table.root, &self.table.session);
        let store = if is_dry { i64::MAX } else { guard::store_time(root, session)? };
        Ok(store.min(session.context.clock.now_millis()))
    }

    /// Whether Weir may commit the notice. If not, a retention of at least a week protects writers, as it does in
    /// Delta, and a shorter one is an error.
    fn can_give_notice(&self) -> Result<bool> {
        match guard::check(&self.table.root, &self.log_head, &self.table.session) {
            Err(Error::OtherWriters { .. } | Error::NoConditionalPuts { .. })
                if !self.plan.is_short() =>
            {
                Ok(false)
            }
            checked => checked.map(|()| true),
        }
    }

    fn delete(&self, dead: &Dead, tree: &Tree) -> Result<()> {
        let context = &self.table.session.context;
        for phase in dead.phases(tree) {
            for locations in phase.chunks(FILES_PER_DELETE) {
                context.cancellation.check()?;
                context.storage.delete_all(locations).map_err(weir_engine::Error::Io)?;
            }
        }
        dead.empty_folders(tree).try_for_each(|Listed { location, .. }| {
            let deleted = context.storage.delete_empty_folder(location);
            deleted.map_err(|error| output_error(error, location))
        })
    }
}

/// Lists the table's folder. Refuses a link in the log or in the hidden state, which could give a needed file a second
/// name that looks dead.
fn list(root: &Root, session: &Session) -> Result<Tree> {
    let tree = session.context.storage.walk(&root.join("")).map_err(|error| {
        Error::Unreachable { location: root.as_str().into(), cause: error.to_string() }
    })?;
    let is_in_the_way = |link: &&String| {
        let top = root.relative(link).and_then(|path| path.split('/').next());
        matches!(top, Some("_delta_log" | STATE_FOLDER))
    };
    match tree.links.iter().find(is_in_the_way) {
        Some(link) => Err(Error::Unproved { cause: format!("{link} is a link") }),
        None => Ok(tree),
    }
}
