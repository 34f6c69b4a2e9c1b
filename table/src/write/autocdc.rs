//! Runs a batch of AutoCDC. The scans run on every thread, and feed one merge on the caller's.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use weir_engine::exec::{Feed, Source, Step, Task};
use weir_host::location::Root;
use weir_host::source::RowSource;
use weir_host::{hidden, vacancy};
use weir_planner::autocdc::{self, Arguments, AutoCdc, Taken};
use weir_planner::commit::Tip;
use weir_planner::{AutoCdcRequest, ForgetRequest, Request, SOURCE_FILES, Transaction};

use super::target::{Target, find};
use super::{Planned, Work};
use crate::driver::Unchanged;
use crate::source::{self, Hints, Listing};
use crate::{Error, Query, Result, Session, Stream};

struct Batch {
    plan: Arc<AutoCdc>,
    source: Arc<dyn RowSource>,
    /// The source's files that will have been taken, if the batch records them.
    taken: Option<BTreeMap<String, Taken>>,
    bytes: u64,
    root: Root,
    session: Session,
    creates_target: bool,
    is_dry: bool,
    /// The files of hidden state to delete after the commit.
    spare: Vec<String>,
}

pub(super) fn plan(
    location: &str,
    request: &Request,
    batch: &AutoCdcRequest,
    session: Session,
) -> Result<Planned> {
    let arguments = Arguments::new(batch)?;
    let Target { root, existing, tip } = match find(location, request, &arguments, &session)? {
        Ok(target) => target,
        Err(applied) => return Ok(Planned::Applied(applied)),
    };
    let hints = Hints::of_events(&arguments, existing.as_ref(), request)?;
    let (source, taken) = match Listing::of(&batch.source, &session)? {
        None if arguments.new_files => {
            return Err(Error::Options(
                "only a folder has new files, and the source is a Delta table".into(),
            ));
        }
        None => (source::open(&batch.source, &hints, &session)?, None),
        Some(mut listing) => {
            let none = BTreeMap::new();
            let earlier = existing.as_ref().map_or(&none, |existing| &existing.manifest.taken);
            let taken = (arguments.new_files || listing.is_folder())
                .then(|| listing.take(earlier, arguments.new_files, &*session.context.storage))
                .transpose()?;
            if arguments.new_files && !arguments.full_refresh && listing.files.is_empty() {
                return Ok(Planned::Idle("no file is new"));
            }
            (source::open_files(&batch.source, listing, &hints, &session)?, taken)
        }
    };
    let plan =
        AutoCdc::new(request, arguments, source.schema().clone(), existing, None, root.as_str())?
            .with_presence(source.presence());
    Ok(planned(plan, source, taken, (root, tip), request, session))
}

pub(super) fn plan_to_forget(
    location: &str,
    request: &Request,
    forget: &ForgetRequest,
    session: Session,
) -> Result<Planned> {
    let arguments = Arguments::to_forget(forget);
    let Target { root, existing, tip } = match find(location, request, &arguments, &session)? {
        Ok(target) => target,
        Err(applied) => return Ok(Planned::Applied(applied)),
    };
    let existing = existing.ok_or_else(|| Error::NotATable {
        location: location.into(),
        cause: "it has no log".into(),
    })?;
    let source = source::open(
        &forget.keys_from,
        &Hints::of_keys(&existing.recorded()?.columns, request)?,
        &session,
    )?;
    let plan =
        AutoCdc::to_forget(request, arguments, source.schema().clone(), existing, root.as_str())?;
    Ok(planned(plan, source, None, (root, tip), request, session))
}

fn planned(
    plan: AutoCdc,
    source: Arc<dyn RowSource>,
    taken: Option<BTreeMap<String, Taken>>,
    (root, tip): (Root, Tip),
    request: &Request,
    session: Session,
) -> Planned {
    let bytes = source.bytes().saturating_add(plan.stored_bytes());
    let batch = Batch {
        plan: plan.into(),
        source,
        taken,
        bytes,
        root: root.clone(),
        session,
        creates_target: tip.read_version.is_none(),
        is_dry: request.commit.dry_run,
        spare: Vec::new(),
    };
    Planned::Work { root, tip, work: Box::new(batch) }
}

impl Work for Batch {
    fn explain(&self) -> Result<Vec<String>> {
        Ok(self.plan.explain()?)
    }

    fn bytes(&self) -> u64 {
        self.bytes
    }

    fn run(&mut self, batch: Option<(&str, i64)>, started: Instant) -> Result<Transaction> {
        let (plan, session, context) = (&self.plan, &self.session, &self.session.context);
        if self.creates_target {
            vacancy::claim(&self.root, &*context.storage)?;
        }
        let mut events = plan.events.clone();
        events
            .stages
            .iter_mut()
            .for_each(|stage| stage.operators.push(plan.survey(plan.stored_file_count() > 0)));
        let events = source::run(&*self.source, &events, session)?;
        let input = MergeInput {
            plan: plan.clone(),
            session: session.clone(),
            current: events,
            stored: None,
        };
        Task::new(&plan.merge_stage()?, Feed::Rows(Box::new(input)), context.clone())?
            .next_batch()?;
        for work in
            plan.retirements(context.report(|outcome| std::mem::take(&mut outcome.merged.retired)))?
        {
            query(work, session)?.complete()?;
        }
        let mut finished = plan.finish(
            &plan.report(&context.take_outcome())?,
            batch,
            self.taken.take(),
            started.elapsed(),
        )?;
        hidden::store(&finished, &self.root, &*context.storage)?;
        if !self.is_dry && !self.creates_target {
            let now = context.clock.now_millis();
            self.spare = hidden::spare_files(&finished, now, &self.root, &*context.storage)?;
        }
        let files = self.source.presence().locations;
        if !files.is_empty() {
            finished.transaction.parameters[SOURCE_FILES] =
                serde_json::json!(files).to_string().into();
        }
        Ok(finished.transaction)
    }

    fn tidy(&self, session: &Session) -> Result<()> {
        Ok(session.context.storage.delete_all(&self.spare).map_err(weir_engine::Error::Io)?)
    }
}

fn query(work: autocdc::Work, session: &Session) -> weir_planner::Result<Query> {
    Query::over(work.plan, work.files, Root::new(&work.root), session)
}

/// The events, and then the stored rows, whose scans can be planned only once the events are seen.
struct MergeInput {
    plan: Arc<AutoCdc>,
    session: Session,
    current: Stream<Unchanged>,
    stored: Option<Vec<autocdc::Work>>,
}

impl Source for MergeInput {
    fn next(&mut self) -> weir_engine::Result<Step> {
        if let Some(batch) = Iterator::next(&mut self.current) {
            return batch.map(Step::Batch);
        }
        let stored = match &mut self.stored {
            Some(stored) => stored,
            none => none.insert(self.session.context.report(|outcome| {
                self.plan.check_events(&self.plan.report(outcome)?)?;
                self.plan.stored_reads(&mut outcome.survey)
            })?),
        };
        let Some(work) = stored.pop() else { return Ok(Step::Done) };
        self.current = query(work, &self.session)?.run(Unchanged)?;
        Ok(Step::Busy)
    }
}
