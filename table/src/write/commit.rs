//! The one way that a version is added to a log.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use uuid::Uuid;
use weir_engine::FileRole;
use weir_engine::storage::{FileWriter, InDoubt, NotDurable, Storage};
use weir_host::actions::read_commit;
use weir_host::location::Root;
use weir_planner::Transaction;
use weir_planner::actions::Action;
use weir_planner::commit::Tip;

use super::{Written, guard};
use crate::{AsOf, Error, Result, Session, Table};

const RETRY_PAUSES_MILLIS: [u64; 3] = [100, 300, 900];

/// Commits to the table in the folder `root`, after any commits that the transaction can follow.
pub fn commit(
    root: &str,
    mut transaction: Transaction,
    mut tip: Tip,
    session: &Session,
) -> Result<Written> {
    let (storage, id) = (&*session.context.storage, Uuid::new_v4().to_string());
    while let Some(winner) = offer(&transaction, &tip, &id, &Root::new(root), session)? {
        transaction.follow(&winner, &mut tip)?;
        // Catching up first spares writing a commit for each version that is taken.
        while let Ok(winner) = read_commit(storage, &Root::new(root).commit(tip.next_version)) {
            transaction.follow(&winner, &mut tip)?;
        }
        guard::check_writers(&Root::new(root), &tip, session)?;
    }
    let version = tip.next_version;
    let checkpoint =
        || Table::open(root, AsOf::Version(version), session)?.delta()?.write_checkpoint();
    let failure =
        transaction.state.is_checkpoint_due(version).then(checkpoint).and_then(Result::err);
    Ok(Written {
        version: Some(version),
        metrics: transaction.metrics,
        applied_batch: None,
        files: None,
        warning: failure
            .map(|error| format!("version {version} is committed, but has no checkpoint: {error}")),
    })
}

/// `None` when the version is ours. Otherwise the actions of the commit that has it.
fn offer(
    transaction: &Transaction,
    tip: &Tip,
    id: &str,
    root: &Root,
    session: &Session,
) -> Result<Option<Vec<Action>>> {
    let (storage, path) = (&*session.context.storage, root.commit(tip.next_version));
    let failed = |error| weir_engine::Error::Io(error).in_file(FileRole::Output, &path);
    let unknown =
        |cause: String| Error::UnknownOutcome { version: tip.next_version, id: id.into(), cause };
    let is_ours =
        |action: &Action| action.commit_info.as_ref().is_some_and(|info| info["txnId"] == id);
    // Once a request is in doubt it can land at any time, until some commit has the version.
    let (lines, mut in_doubt) = (transaction.lines(tip, id), false);
    let mut pauses = RETRY_PAUSES_MILLIS.into_iter();
    loop {
        let file = match draft(storage, &path, &lines) {
            Err(error) if !in_doubt => return Err(failed(error).into()),
            file => file,
        };
        if !in_doubt {
            session.context.cancellation.check()?;
        }
        let Err(error) = file.and_then(FileWriter::finish) else { return Ok(None) };
        if error.get_ref().is_some_and(|cause| cause.is::<NotDurable>()) {
            return Err(unknown(error.to_string()));
        }
        in_doubt |= InDoubt::is(&error);
        // An error need not mean that the write failed, so the log decides.
        let unread = match read_commit(storage, &path) {
            Ok(actions) => return Ok((!actions.iter().any(is_ours)).then_some(actions)),
            Err(unread) => unread,
        };
        match pauses.next() {
            Some(pause) if in_doubt => std::thread::sleep(Duration::from_millis(pause)),
            _ if !in_doubt && unread.is_not_found() => return Err(failed(error).into()),
            _ if !in_doubt && error.kind() == io::ErrorKind::AlreadyExists => {
                return Err(unread.into());
            }
            _ if unread.is_not_found() => return Err(unknown(error.to_string())),
            _ => return Err(unknown(format!("{error}, and then {unread}"))),
        }
    }
}

fn draft(storage: &dyn Storage, path: &str, actions: &[Action]) -> io::Result<Box<dyn FileWriter>> {
    let mut file = BufWriter::new(storage.create_new(path)?);
    for action in actions {
        serde_json::to_writer(&mut file, action)?;
        file.write_all(b"\n")?;
    }
    file.into_inner().map_err(io::IntoInnerError::into_error)
}
