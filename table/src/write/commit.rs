//! The one way that a version is added to a log.
//!
//! A writer checks its transaction against every commit since its snapshot, puts the next version if
//! that is free, and then makes sure that readers will see it. See [`super::tail`] for the last step.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use uuid::Uuid;
use weir_engine::FileRole;
use weir_engine::storage::{FileWriter, InDoubt, NotDurable, Storage};
use weir_host::actions::{find_commit, read_commit};
use weir_host::ahead::prefetching;
use weir_host::location::Root;
use weir_planner::actions::Action;
use weir_planner::commit::{Conflict, LogHead};
use weir_planner::{Transaction, Vacuum};

use super::rebase::RowsRead;
use super::tail::{LogTail, is_in_table};
use super::{Written, checksum, guard};
use crate::error::output_error;
use crate::{AsOf, Error, Result, Session, Table};

const RETRY_PAUSES_MILLIS: [u64; 3] = [100, 300, 900];

/// Commits `transaction` to the table in the folder `root`, after any commits since `log_head`. Fails if one of those
/// conflicts with it. `new_files` are the locations of the files that were written for it.
pub fn commit(
    root: &str,
    transaction: Transaction,
    log_head: LogHead,
    new_files: &[String],
    session: &Session,
) -> Result<Written> {
    Committer::new(&Root::new(root), transaction, log_head, new_files, session).run(drop)
}

/// Commits one transaction, and retries at the next version whenever another writer gets there first.
pub(super) struct Committer<'a> {
    root: &'a Root,
    transaction: Transaction,
    log_head: LogHead,
    new_files: Vec<String>,
    /// The rows that the command read, if known. They let it commit after a writer that changed only other rows.
    rows_read: Option<&'a RowsRead>,
    session: &'a Session,
    /// The commit's `txnId`, by which a writer knows its own commit.
    id: String,
}

/// The result of trying to write a commit at one version.
enum Put {
    /// The file at that version is this commit.
    Written,
    /// Another commit has the version. With `may_have_landed`, this commit may have been written there first, and then
    /// deleted by log cleanup or replaced.
    Taken { may_have_landed: bool },
    /// No commit has the version.
    Failed(Error),
}

impl<'a> Committer<'a> {
    pub fn new(
        root: &'a Root,
        transaction: Transaction,
        log_head: LogHead,
        new_files: &[String],
        session: &'a Session,
    ) -> Self {
        let (new_files, id) = (new_files.into(), Uuid::new_v4().to_string());
        Self { root, transaction, log_head, new_files, rows_read: None, session, id }
    }

    /// Sets the rows that the command read, so that a conflict over files can be checked row by row.
    pub fn having_read(self, rows_read: Option<&'a RowsRead>) -> Self {
        Self { rows_read, ..self }
    }

    /// Commits, and then writes the checksum and any checkpoint that is due; a failure of those is only a warning.
    /// `on_rival` is called with the actions of each commit between the snapshot and this one.
    pub fn run(mut self, mut on_rival: impl FnMut(Vec<Action>)) -> Result<Written> {
        let lines = loop {
            self.catch_up(&mut on_rival)?;
            if let Some(rows) = self.rows_read {
                self.new_files.extend(rows.store_vectors(&mut self.transaction)?);
            }
            let lines = self.transaction.commit_actions(
                &self.log_head,
                &self.id,
                self.session.context.clock.now_millis(),
            );
            if self.offer(&lines)? {
                break lines;
            }
        };
        let (version, root) = (self.log_head.next_version, self.root.as_str());
        let mut opened = None;
        let open = || Table::open(root, AsOf::Version(version), self.session);
        let files = || opened.insert(open()?).files(false);
        let checksum =
            checksum::write(self.root, version, (&self.transaction, &lines), files, self.session);
        let checkpoint = || opened.map_or_else(open, Ok)?.delta()?.write_checkpoint();
        let checkpoint =
            if self.transaction.state.is_checkpoint_due(version) { checkpoint() } else { Ok(()) };
        let warning = [(checkpoint, "checkpoint"), (checksum, "checksum")].into_iter().find_map(
            |(written, what)| {
                Some(format!(
                    "version {version} is committed, but has no {what}: {}",
                    written.err()?
                ))
            },
        );
        let Transaction { metrics, operation, .. } = self.transaction;
        Ok(Written { version: Some(version), metrics, operation, warning, ..Written::default() })
    }

    /// Rebases onto other writers' commits, until a listing shows that there are no more, and that log cleanup had not
    /// reached those that were read.
    fn catch_up(&mut self, on_rival: &mut impl FnMut(Vec<Action>)) -> Result<()> {
        let (root, storage) = (self.root, &self.session.context.storage);
        loop {
            let tail = LogTail::list(root, &self.log_head, self.session)?;
            if tail.has_expired() {
                return Err(Conflict::log_expired().into());
            }
            let versions = tail.versions_from(self.log_head.next_version);
            if versions.is_empty() {
                return guard::check_writers(root, &self.log_head, self.session);
            }
            for version in prefetching(versions, storage.clone(), |&next| vec![root.commit(next)]) {
                let rival = find_commit(&**storage, root, version)?;
                let rival = rival.ok_or_else(Conflict::log_expired)?;
                self.follow(&rival)?;
                if let Some(before) = Vacuum::announced_in(&rival)
                    && (self.transaction.readds_files || self.has_new_file_before(before)?)
                {
                    return Err(Conflict::vacuumed(version).into());
                }
                on_rival(rival);
            }
        }
    }

    /// Rebases onto one concurrent commit, or fails with the conflict. Delta's rules are tried before the row-level
    /// check, since they read no file.
    fn follow(&mut self, rival: &[Action]) -> Result<()> {
        let Err(conflict) = self.transaction.rebase_onto(rival, &mut self.log_head) else {
            return Ok(());
        };
        match self.rows_read.filter(|_| conflict.is_over_files()) {
            Some(rows) if rows.rebase(&mut self.transaction, rival)? => {
                let others = rival.iter().filter(|own| own.add.is_none() && own.remove.is_none());
                Ok(self
                    .transaction
                    .rebase_onto(&Vec::from_iter(others.cloned()), &mut self.log_head)?)
            }
            _ => Err(conflict.into()),
        }
    }

    /// Whether any new file is missing or was modified before `time`. The store's own timestamps decide, as they do for
    /// VACUUM, so this machine's clock plays no part.
    fn has_new_file_before(&self, time: i64) -> Result<bool> {
        for location in &self.new_files {
            match self.session.context.storage.list(location) {
                Ok(found) if found.first().is_some_and(|file| file.millis() >= time) => {}
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(output_error(error, location));
                }
                _ => return Ok(true),
            }
        }
        Ok(false)
    }

    /// Tries to commit at the next version. Returns false if another writer has taken that version.
    fn offer(&self, lines: &[Action]) -> Result<bool> {
        let put = match self.put(lines)? {
            Put::Written if !self.root.is_url() && self.insist(|| self.was_replaced())? => {
                Put::Taken { may_have_landed: true }
            }
            put => put,
        };
        if matches!(put, Put::Taken { may_have_landed: false }) {
            return Ok(false);
        }
        let tail = self.insist(|| LogTail::list(self.root, &self.log_head, self.session))?;
        if tail.may_have_freed(self.log_head.next_version) {
            return self.settle(&tail, matches!(put, Put::Written)).map(|()| true);
        }
        match put {
            Put::Written => Ok(true),
            Put::Taken { .. } => Ok(false),
            Put::Failed(error) => Err(error),
        }
    }

    /// Whether Spark has renamed its own commit over this one. A pending rename gets a moment to finish or be
    /// abandoned, and then its temporary file is deleted to prevent it.
    fn was_replaced(&self) -> Result<bool> {
        let (context, version) = (&self.session.context, self.log_head.next_version);
        let path = self.root.commit(version);
        let find = || guard::pending_renames(self.root, version);
        let mut pending = find();
        for pause in RETRY_PAUSES_MILLIS {
            if pending.as_ref().is_ok_and(|files| !files.is_empty()) {
                context.clock.sleep(Duration::from_millis(pause));
                pending = find();
            }
        }
        let prevented = pending.and_then(|files| context.storage.delete_all(&files));
        prevented.map_err(|error| output_error(error, &path))?;
        let commit = find_commit(&*context.storage, self.root, version)?;
        Ok(commit.is_some_and(|actions| !self.is_own(&actions)))
    }

    fn is_own(&self, commit: &[Action]) -> bool {
        commit.iter().flat_map(|action| &action.commit_info).any(|info| info["txnId"] == *self.id)
    }

    /// Decides from the table's latest state whether the commit took effect. Once log cleanup has passed the commit's
    /// version, the file at that version proves nothing.
    fn settle(&self, tail: &LogTail, is_written: bool) -> Result<()> {
        let version = self.log_head.next_version;
        // If cleanup has deleted this commit too, it may have taken effect and then been undone by a RESTORE.
        let may_be_undone = || {
            Ok(!is_written
                || !tail.has_commit(version)
                || tail.has_restore(self.root, self.session)?)
        };
        let verdict =
            self.insist(|| is_in_table(&self.transaction, self.root, self.session, may_be_undone));
        if is_written && (tail.is_stranded(version) || matches!(verdict, Ok(Some(false)))) {
            // Delete the stray commit, so that no read of changes finds it. If that fails, the next cleanup deletes it.
            drop(self.session.context.storage.delete(&self.root.commit(version)));
        }
        match verdict? {
            Some(true) => Ok(()),
            Some(false) => Err(Conflict::log_expired().into()),
            None => Err(self.unknown("log cleanup passed that version while it was written")),
        }
    }

    fn put(&self, lines: &[Action]) -> Result<Put> {
        let (context, path) = (&self.session.context, self.root.commit(self.log_head.next_version));
        // The store may apply a request that is in doubt at any later time, until some commit has the version.
        let (mut in_doubt, mut pauses) = (false, RETRY_PAUSES_MILLIS.into_iter());
        loop {
            let file = match draft(&*context.storage, &path, lines) {
                Err(error) if !in_doubt => return Err(output_error(error, &path)),
                file => file,
            };
            if !in_doubt {
                context.cancellation.check()?;
            }
            let Err(error) = file.and_then(FileWriter::finish) else { return Ok(Put::Written) };
            if error.get_ref().is_some_and(|cause| cause.is::<NotDurable>()) {
                return Err(self.unknown(error));
            }
            in_doubt |= InDoubt::is(&error);
            if !in_doubt && error.kind() == io::ErrorKind::AlreadyExists {
                return Ok(Put::Taken { may_have_landed: false });
            }
            // An error need not mean that the write failed, so the log decides.
            let unread = match read_commit(&*context.storage, &path) {
                Ok(actions) if self.is_own(&actions) => return Ok(Put::Written),
                Ok(_) => return Ok(Put::Taken { may_have_landed: true }),
                Err(unread) => unread,
            };
            match pauses.next() {
                Some(pause) if in_doubt => context.clock.sleep(Duration::from_millis(pause)),
                _ if !unread.is_not_found() => {
                    return Err(self.unknown(format!("{error}, and then {unread}")));
                }
                _ if in_doubt => return Err(self.unknown(error)),
                _ => return Ok(Put::Failed(output_error(error, &path))),
            }
        }
    }

    /// Retries a read that the commit's outcome depends on.
    fn insist<T>(&self, read: impl Fn() -> Result<T>) -> Result<T> {
        let retry = |result: Result<T>, pause| {
            result.or_else(|_| {
                self.session.context.clock.sleep(Duration::from_millis(pause));
                read()
            })
        };
        RETRY_PAUSES_MILLIS.into_iter().fold(read(), retry).map_err(|error| self.unknown(error))
    }

    fn unknown(&self, cause: impl ToString) -> Error {
        let (version, id) = (self.log_head.next_version, self.id.clone());
        Error::UnknownOutcome { version, id, cause: cause.to_string() }
    }
}

/// Turns the failure of a command that began at `log_head` into a conflict, if a file is missing and a later commit may have
/// allowed its deletion. The remedy is then to run the command again, not to restore a backup.
pub(super) fn blame_rival(
    failure: Error,
    root: &Root,
    log_head: &LogHead,
    session: &Session,
) -> Error {
    let find = || -> Option<Conflict> {
        // Only log cleanup deletes a log file that planning has seen.
        let lost_log = matches!(
            &failure,
            Error::Engine(weir_engine::Error::InFile { role: FileRole::Log, .. })
                | Error::Log { .. }
        );
        let tail = LogTail::list(root, log_head, session).ok()?;
        if tail.has_expired() || lost_log {
            return Some(Conflict::log_expired());
        }
        let frees_files = |&version: &u64| {
            read_commit(&*session.context.storage, &root.commit(version)).is_ok_and(|commit| {
                Vacuum::announced_in(&commit).is_some()
                    || commit
                        .iter()
                        .any(|own| own.remove.is_some() || own.domain_metadata.is_some())
            })
        };
        let later = tail.versions_from(log_head.next_version);
        Some(Conflict::file_deleted(later.into_iter().find(frees_files)?, &failure))
    };
    failure.may_be_deletion().then(find).flatten().map_or(failure, Error::Conflict)
}

fn draft(storage: &dyn Storage, path: &str, actions: &[Action]) -> io::Result<Box<dyn FileWriter>> {
    let mut file = BufWriter::new(storage.create_new(path)?);
    for action in actions {
        serde_json::to_writer(&mut file, action)?;
        file.write_all(b"\n")?;
    }
    file.into_inner().map_err(io::IntoInnerError::into_error)
}
