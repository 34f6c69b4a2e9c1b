//! Runs `restore`.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::time::Instant;

use weir_engine::FileRole;
use weir_host::actions::find_commit;
use weir_host::ahead::prefetching;
use weir_host::location::Root;
use weir_host::rewind::rewind;
use weir_planner::autocdc::{DOMAIN, LaterCommit, Record};
use weir_planner::{Request, Restore, RestoreRequest, TableVersion, Transaction};

use super::{Mutation, Planned, site};
use crate::{AsOf, Error, Result, Session, Table, TableOptions};

struct Restoring {
    restore: Restore,
    current: Table,
    earlier: Table,
}

/// Plans a restore of the version or timestamp in `options`. There is nothing to do if that is the latest version.
pub(super) fn plan(
    location: &str,
    request: &Request,
    options: &RestoreRequest,
    session: Session,
) -> Result<Planned> {
    let current = site::open(location, AsOf::Latest, request, &session)?;
    let wanted = TableOptions {
        version: options.version,
        timestamp: options.timestamp.clone(),
        ..TableOptions::default()
    };
    let earlier = match wanted.as_of(&request.zone()?)? {
        AsOf::Latest => {
            return Err(Error::Options("a restore needs a version or a timestamp".into()));
        }
        as_of => Table::open(location, as_of, &session)?,
    };
    let (latest, version) = (current.delta()?.number(), earlier.delta()?.number());
    if version >= latest {
        return Ok(Planned::Idle("the table is at that version"));
    }
    let (root, log_head, context) =
        (current.root.clone(), current.delta()?.log_head()?, &session.context);
    let restore =
        Restore::new(request, options, contents(&current)?, contents(&earlier)?, root.as_str())?;
    let committed = current.delta()?.commits()?.time_at(version)?;
    restore.check_retained(committed.unwrap_or(i64::MIN), context.clock.now_millis())?;
    let undone = prefetching((version + 1..=latest).collect(), context.storage.clone(), |&next| {
        vec![root.commit(next)]
    });
    restore.check_undone(undone.map(|version| {
        Ok(LaterCommit { version, actions: find_commit(&*context.storage, &root, version)? })
    }))?;
    Ok(Planned::Mutation {
        root,
        log_head,
        mutation: Box::new(Restoring { restore, current, earlier }),
    })
}

fn contents(table: &Table) -> Result<TableVersion> {
    let version = table.delta()?;
    Ok(TableVersion {
        version: version.number(),
        state: version.state()?,
        files: table.files(true)?,
    })
}

fn record(table: &Table) -> Result<Option<Record>> {
    let version = table.delta()?;
    Ok(Record::of(version.domain(DOMAIN)?.as_deref(), &version.state()?)?)
}

impl Restoring {
    fn check_files_exist(&self) -> Result<()> {
        let (root, context) = (&self.current.root, &self.current.session.context);
        let mut locations = BTreeSet::new();
        for file in &self.restore.restored {
            let vector_path =
                file.add.deletion_vector.as_ref().map(|own| own.0.vector_path()).transpose()?;
            locations.extend(
                vector_path
                    .flatten()
                    .map(|vector_path| root.deletion_vector(vector_path))
                    .transpose()?,
            );
            locations.insert(file.location.clone());
        }
        for location in prefetching(Vec::from_iter(locations), context.storage.clone(), |next| {
            vec![next.clone()]
        }) {
            context.cancellation.check()?;
            match context.storage.open(&location) {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    return Err(self
                        .restore
                        .missing(&format!("{location} is gone, as after a VACUUM"))
                        .into());
                }
                opened => drop(opened.map_err(|error| {
                    weir_engine::Error::Io(error).in_file(FileRole::Data, &location)
                })?),
            }
        }
        Ok(())
    }
}

impl Mutation for Restoring {
    fn explain(&self) -> Result<Vec<String>> {
        Ok(self.restore.explain())
    }

    fn run(&mut self, _: &Root, _: Instant) -> Result<Transaction> {
        self.check_files_exist()?;
        let (root, storage) = (&self.current.root, &*self.current.session.context.storage);
        let versions = [self.earlier.delta()?.number(), self.current.delta()?.number()];
        let record = match (record(&self.earlier)?, record(&self.current)?) {
            (None, current) => current.map(|current| (current.removal(), false)),
            (Some(earlier), _) => {
                let gone = || self.restore.missing("its hidden state is gone, as after a VACUUM");
                Some(rewind(&earlier, versions, root, storage)?.ok_or_else(gone)?)
            }
        };
        Ok(self.restore.finish(record))
    }
}
