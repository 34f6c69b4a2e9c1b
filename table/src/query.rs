//! A request, planned against one table and ready to run.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use weir_engine::FileRole;
use weir_engine::dv::{FilterType, RowFilter};
use weir_engine::exec::{Context, Counter, Feed, Input, Partitioning, Stage, Task};
use weir_engine::scan::Split;
use weir_engine::types::Field;
use weir_planner::actions::Vector;
use weir_planner::{FileSplit, Plan, Request, Selection};

use crate::driver::Unchanged;
use crate::location::Root;
use crate::{Encoder, Result, Session, Stream, Table};

pub struct Query {
    plan: Plan,
    selection: Arc<Selection>,
    root: Root,
    session: Session,
}

impl Query {
    pub fn plan(table: &Table, request: &Request) -> Result<Self> {
        Self::of(table, Plan::new(request, &table.schema)?)
    }

    pub(crate) fn of(table: &Table, plan: Plan) -> Result<Self> {
        let selection = plan.select_files(table.files(plan.uses_statistics())?)?;
        let metrics = &table.session.context.metrics;
        metrics.add(Counter::FilesListed, selection.listed as u64);
        metrics.add(Counter::FilesSkipped, (selection.listed - selection.files.len()) as u64);
        Ok(Self {
            plan,
            selection: Arc::new(selection),
            root: table.root.clone(),
            session: table.session.clone(),
        })
    }

    pub fn output(&self) -> Arc<[Field]> {
        self.plan.output()
    }

    pub(crate) fn selection(&self) -> &Selection {
        &self.selection
    }

    pub fn explain(&self) -> Vec<String> {
        self.plan.explain(&self.selection)
    }

    /// The size of the files to read. [`Counter::BytesCovered`] approaches it.
    pub fn bytes(&self) -> u64 {
        self.selection.bytes()
    }

    /// Starts the work. Its batches come in no fixed order, unless there is one task or one thread.
    pub fn run<E: Encoder>(&self, encoder: E) -> Result<Stream<E>> {
        self.start(self.plan.stages.last(), encoder)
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

    fn start<E: Encoder>(&self, stage: Option<&Stage>, encoder: E) -> Result<Stream<E>> {
        let stage =
            stage.ok_or_else(|| weir_engine::Error::Internal("the plan lacks a stage".into()))?;
        let feeds = match &stage.input {
            Input::Splits(_) | Input::Files(_) => {
                let tasks = self.plan.tasks(&self.selection, self.session.threads);
                tasks.into_iter().map(|splits| self.feed(splits)).collect()
            }
            // One task runs on the caller's thread, so no thread of the pool ever waits for rows.
            Input::Rows { from, partitioning: Partitioning::Single } => {
                let earlier = self.plan.stages.iter().find(|earlier| earlier.name == *from);
                vec![Feed::Rows(Box::new(self.start(earlier, Unchanged)?))]
            }
        };
        let tasks =
            feeds.into_iter().map(|feed| Task::new(stage, feed, self.session.context.clone()));
        Ok(Stream::start(tasks.collect::<Result<_, _>>()?, encoder, self.session.threads)?)
    }

    fn feed(&self, splits: Vec<FileSplit>) -> Feed {
        let (selection, root, context) =
            (self.selection.clone(), self.root.clone(), self.session.context.clone());
        Feed::Splits(Box::new(
            splits.into_iter().map(move |split| load(split, &selection, &root, &context)),
        ))
    }
}

fn load(
    split: FileSplit,
    selection: &Selection,
    root: &Root,
    context: &Context,
) -> weir_engine::Result<Split> {
    let file = &selection.files[split.file];
    let row_filters = file.add.deletion_vector.iter().map(|Vector(descriptor)| {
        context.metrics.add(Counter::DeletionVectorsLoaded, 1);
        let rows = descriptor.load(&*context.storage, |place| root.deletion_vector(place));
        let rows = rows.map_err(|error| error.in_file(FileRole::LogEntry, &file.location))?;
        Ok(RowFilter { drop: FilterType::IfContained, rows })
    });
    Ok(Split {
        location: file.location.clone(),
        bytes: split.bytes,
        row_filters: row_filters.collect::<weir_engine::Result<_>>()?,
        constants: selection.constants(split.file),
    })
}
