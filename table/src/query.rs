//! A request, planned against one table and ready to run.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use weir_engine::exec::{Counter, Feed, Input, Stage, Task};
use weir_engine::expr::KeySet;
use weir_engine::types::Field;
use weir_host::feed;
use weir_host::location::Root;
use weir_planner::changes::Changes;
use weir_planner::{Command, DataFile, FileSplit, Keys, Plan, Request, Selection, SkewReport};

use crate::driver::Unchanged;
use crate::source::read_keys;
use crate::{Cursor, Encoder, Result, Session, Stream, Table};

pub struct Query {
    plan: Plan,
    selection: Arc<Selection>,
    root: Root,
    session: Session,
    /// For changes that passes must decide on. `selection` then has every file that may be read.
    passes: Option<Box<(Changes, Query)>>,
    /// `None` when any sharing of the files will do.
    tasks: Option<Vec<Vec<FileSplit>>>,
    keys: Option<Keys>,
    cursor: Option<Cursor>,
}

impl Query {
    pub fn plan(table: &Table, request: &Request) -> Result<Self> {
        let Command::Changes(changes) = &request.command else {
            let keys = read_keys(table, request)?;
            return Self::of(table, Plan::with_keys(request, &table.schema, keys.as_ref())?, keys);
        };
        let (changes, cursor) = crate::changes::plan(table, request, changes)?;
        let over = |plan: &Plan, files| {
            Self::over(plan.clone(), files, table.root.clone(), &table.session)
        };
        let mut query = over(&changes.plan, [&changes.settled[..], &changes.unsettled].concat())?;
        if !changes.unsettled.is_empty() {
            let pairing = over(&changes.pairing, changes.unsettled.clone())?;
            query.passes = Some(Box::new((changes, pairing)));
        }
        Ok(Self { cursor, ..query })
    }

    pub(crate) fn of(table: &Table, plan: Plan, keys: Option<Keys>) -> Result<Self> {
        let files = table.files(plan.uses_statistics())?;
        Ok(Self { keys, ..Self::over(plan, files, table.root.clone(), &table.session)? })
    }

    /// `root` is the folder of the files' deletion vectors.
    pub(crate) fn over(
        plan: Plan,
        files: Vec<DataFile>,
        root: Root,
        session: &Session,
    ) -> weir_planner::Result<Self> {
        let selection = plan.select_files(files)?;
        let metrics = &session.context.metrics;
        metrics.add(Counter::FilesListed, selection.listed as u64);
        metrics.add(Counter::FilesSkipped, (selection.listed - selection.files.len()) as u64);
        Ok(Self::selected(plan, selection, root, session))
    }

    fn selected(plan: Plan, selection: Selection, root: Root, session: &Session) -> Self {
        Self {
            plan,
            selection: selection.into(),
            root,
            session: session.clone(),
            passes: None,
            tasks: None,
            keys: None,
            cursor: None,
        }
    }

    pub(crate) fn with_tasks(self, tasks: Vec<Vec<FileSplit>>) -> Self {
        Self { tasks: Some(tasks), ..self }
    }

    /// The request's list of keys. It tells how many matched nothing, once all rows are read.
    pub fn keys(&self) -> Option<&Arc<KeySet>> {
        self.keys.as_ref().map(|keys| &keys.set)
    }

    pub fn cursor(&self) -> Option<&Cursor> {
        self.cursor.as_ref()
    }

    pub fn output(&self) -> Arc<[Field]> {
        self.plan.output()
    }

    pub(crate) fn selection(&self) -> &Selection {
        &self.selection
    }

    pub fn explain(&self) -> Vec<String> {
        let versions = self
            .session
            .context
            .metrics
            .versions
            .get()
            .map(|(from, to)| format!("changes of versions {from} to {to}"));
        let passes =
            self.passes.iter().flat_map(|passes| passes.1.plan.explain(&passes.1.selection));
        versions.into_iter().chain(passes).chain(self.plan.explain(&self.selection)).collect()
    }

    /// The size of the files to read. [`Counter::BytesCovered`] approaches it.
    pub fn bytes(&self) -> u64 {
        self.passes
            .iter()
            .fold(self.selection.bytes(), |sum, passes| sum.saturating_add(passes.1.bytes()))
    }

    /// Starts the work. Its batches come in no fixed order, unless there is one task or one thread.
    pub fn run<E: Encoder>(&self, encoder: E) -> weir_engine::Result<Stream<E>> {
        let Some((changes, pairing)) = self.passes.as_deref() else {
            return self.start(self.plan.stages.last(), encoder);
        };
        pairing.complete()?;
        let files = changes.files(self.session.context.take_outcome().survivors)?;
        Self::selected(
            self.plan.clone(),
            self.plan.select_files(files)?,
            self.root.clone(),
            &self.session,
        )
        .run(encoder)
    }

    /// Runs a plan that gives no rows.
    pub(crate) fn complete(&self) -> weir_engine::Result<()> {
        self.run(Unchanged)?.try_for_each(|batch| batch.map(drop))
    }

    /// Runs a `skew` request.
    pub fn count_keys(&self) -> Result<SkewReport> {
        self.complete()?;
        Ok(self.plan.skew_report(&self.session.context.take_outcome())?)
    }

    /// Runs a `count` request.
    pub fn count(&self) -> Result<u64> {
        self.run(Unchanged)?.try_fold(self.selection.counted, |total, batch| {
            let counts = batch?.columns[0].as_primitive::<Int64Type>().clone();
            Ok(counts
                .values()
                .iter()
                .fold(total, |total, &count| total.saturating_add_signed(count)))
        })
    }

    fn start<E: Encoder>(
        &self,
        stage: Option<&Stage>,
        encoder: E,
    ) -> weir_engine::Result<Stream<E>> {
        let stage =
            stage.ok_or_else(|| weir_engine::Error::Internal("the plan lacks a stage".into()))?;
        let feeds = match &stage.input {
            Input::Splits(_) | Input::Files(_) => {
                let tasks = self
                    .tasks
                    .clone()
                    .unwrap_or_else(|| self.plan.tasks(&self.selection, self.session.threads));
                tasks
                    .into_iter()
                    .map(|splits| feed(splits, &self.selection, &self.root, &self.session.context))
                    .collect()
            }
            // One task runs on the caller's thread, so no thread of the pool ever waits for rows.
            Input::Rows { from, .. } => {
                let earlier = self.plan.stages.iter().find(|earlier| earlier.name == *from);
                vec![Feed::Rows(Box::new(self.start(earlier, Unchanged)?))]
            }
        };
        let tasks =
            feeds.into_iter().map(|feed| Task::new(stage, feed, self.session.context.clone()));
        Stream::start(
            tasks.collect::<Result<_, _>>()?,
            encoder,
            self.plan.scan_columns().len(),
            &self.session,
        )
    }
}
