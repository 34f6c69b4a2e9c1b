//! Opens the target and the source of `autocdc`, `adopt` and `forget`, and plans their jobs.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_host::source::RowSource;
use weir_planner::autocdc::{AutoCdc, AutoCdcOptions, Envelope};
use weir_planner::{AdoptRequest, AutoCdcRequest, ForgetRequest, Request};

use super::Planned;
use super::follow::ChangeRows;
use super::job::Job;
use super::target::{AutoCdcTarget, find};
use crate::source::{self, Hints, Listing};
use crate::{AsOf, Error, Result, Session, Table};

/// Plans one batch of events. If a host supplies `rows`, they are the source.
pub(super) fn plan(
    location: &str,
    request: &Request,
    batch: &AutoCdcRequest,
    rows: Option<Arc<dyn RowSource>>,
    session: Session,
) -> Result<Planned> {
    let mut arguments = AutoCdcOptions::new(batch)?;
    let AutoCdcTarget { root, existing, log_head } =
        match find(location, request, &arguments, &session)? {
            Ok(target) => target,
            Err(applied) => return Ok(Planned::AlreadyApplied(applied)),
        };
    let hints = Hints::of_events(&arguments, existing.as_ref(), request)?
        .with_reader(batch.source_format, &batch.source_options)?;
    let events = batch.source.as_deref().filter(|_| rows.is_none());
    let listing = events.map(|events| Listing::of(events, &session)).transpose()?.flatten();
    let (source, taken) = match (events, listing) {
        (_, None) if arguments.new_files => {
            return Err(Error::Options(
                "only a folder has new files, and the source is no folder of files".into(),
            ));
        }
        (Some(events), None) if arguments.envelope == Some(Envelope::Delta) => {
            let record = existing
                .as_ref()
                .and_then(|old| old.record.as_ref())
                .filter(|_| !arguments.full_refresh);
            let table = Table::open(events, AsOf::Latest, &session)?;
            let Some(changes) =
                ChangeRows::after(record.and_then(|own| own.followed.as_ref()), &table, request)?
            else {
                return Ok(Planned::Idle("the source has no new version"));
            };
            arguments.followed = Some(changes.version.clone());
            (Arc::new(changes) as Arc<dyn RowSource>, None)
        }
        (None, _) | (_, None) => {
            (source::open_or_take(batch.source.as_deref(), rows, &hints, &session)?, None)
        }
        (Some(events), Some(mut listing)) => {
            listing.check_outside(&root)?;
            let none = BTreeMap::new();
            let earlier = existing.as_ref().map_or(&none, |existing| &existing.manifest.taken);
            let taken = (arguments.new_files || listing.is_folder())
                .then(|| listing.take(earlier, arguments.new_files, &session))
                .transpose()?;
            if arguments.new_files && !arguments.full_refresh && listing.files.is_empty() {
                return Ok(Planned::Idle("no file is new"));
            }
            (source::open_files(events, listing, &hints, &session)?, taken)
        }
    };
    arguments.time_units = source.time_units();
    let plan =
        AutoCdc::new(request, arguments, source.schema().clone(), existing, None, root.as_str())?
            .with_presence(source.presence());
    Ok(Job::new(plan.job(taken)?, Some(source), request, session).creating(root, log_head))
}

/// Plans an `adopt`, which makes an SCD2 target from a history that another tool kept.
pub(super) fn plan_to_adopt(
    location: &str,
    request: &Request,
    history: &AdoptRequest,
    rows: Option<Arc<dyn RowSource>>,
    session: Session,
) -> Result<Planned> {
    let arguments = AutoCdcOptions::to_adopt(history)?;
    let AutoCdcTarget { root, existing, log_head } =
        match find(location, request, &arguments, &session)? {
            Ok(target) => target,
            Err(applied) => return Ok(Planned::AlreadyApplied(applied)),
        };
    let hints = Hints::of_events(&arguments, existing.as_ref(), request)?
        .with_reader(history.source_format, &history.source_options)?;
    let source = source::open_or_take(history.source.as_deref(), rows, &hints, &session)?;
    let plan =
        AutoCdc::new(request, arguments, source.schema().clone(), existing, None, root.as_str())?;
    Ok(Job::new(plan.job(None)?, Some(source), request, session).creating(root, log_head))
}

/// Plans a `forget`, which erases the listed keys from a target. Fails if the target does not exist.
pub(super) fn plan_to_forget(
    location: &str,
    request: &Request,
    forget: &ForgetRequest,
    rows: Option<Arc<dyn RowSource>>,
    session: Session,
) -> Result<Planned> {
    let arguments = AutoCdcOptions::to_forget(forget);
    let AutoCdcTarget { root, existing, log_head } =
        match find(location, request, &arguments, &session)? {
            Ok(target) => target,
            Err(applied) => return Ok(Planned::AlreadyApplied(applied)),
        };
    let existing = existing.ok_or_else(|| Error::NotATable {
        location: location.into(),
        cause: "it has no log".into(),
    })?;
    let source = source::open_or_take(
        forget.keys_from.as_deref(),
        rows,
        &Hints::of_keys(&existing.recorded()?.columns, request)?
            .with_reader(forget.source_format, &forget.source_options)?,
        &session,
    )?;
    let plan =
        AutoCdc::to_forget(request, arguments, source.schema().clone(), existing, root.as_str())?;
    Ok(Job::new(plan.job(None)?, Some(source), request, session).planned(root, log_head))
}
