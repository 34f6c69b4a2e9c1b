//! Runs the command that the arguments name.

use std::io::{Write as _, stdout};
use std::sync::Arc;
use std::time::Instant;

use serde_json::json;
use weir_engine::storage::LocalStorage;
use weir_planner::{
    CommitOptions, CountRequest, DeleteRequest, Request, ScanRequest, SkewRequest, UpdateRequest,
    metrics_json, split_list,
};
use weir_table::{AsOf, Query, Session, Table, Write};

use crate::args::{
    Arguments, Changes, Command, Commit, Common, Count, Delete, Rows, Scan, Skew, Source, Update,
};
use crate::error::{Result, UNKNOWN_OUTCOME};
use crate::interrupt::cancel_on_interrupt;
use crate::output::Output;
use crate::progress::Progress;
use crate::screen::print_lines;
use crate::{inspect, skew, summary};

pub fn run(arguments: &Arguments) -> Result<()> {
    let (started, common) = (Instant::now(), &arguments.common);
    let memory_limit = common.memory_limit.map(|bytes| bytes.try_into().unwrap_or(usize::MAX));
    let run =
        Run { common, session: Session::new(Arc::new(LocalStorage), common.threads, memory_limit) };
    let rows = match &arguments.command {
        Command::Scan(scan) => run.scan(scan)?,
        Command::Changes(changes) => run.changes(changes)?,
        Command::Skew(args) => run.skew(args)?,
        Command::Count(count) => run.count(count)?,
        Command::Update(Update { table, set, condition, commit }) => {
            let request = UpdateRequest { set: set.clone(), condition: condition.clone() };
            run.write(table, weir_planner::Command::Update(request), commit)?
        }
        Command::Delete(Delete { table, condition, all, commit }) => {
            let request = DeleteRequest { condition: condition.clone(), all: *all };
            run.write(table, weir_planner::Command::Delete(request), commit)?
        }
        Command::Autocdc(args) => run.write(
            &args.target,
            weir_planner::Command::AutoCdc(args.request()?.into()),
            &args.commit,
        )?,
        Command::Inspect(_) if common.explain => {
            print_lines(["read the log, and no data file"]).map(|()| None)?
        }
        Command::Inspect(args) => {
            inspect::print(&run.open(&args.source)?, args, &common.time_zone).map(|()| None)?
        }
    };
    if common.metrics {
        let mut metrics = metrics_json(&run.session.context);
        metrics["threads"] = run.session.threads().into();
        metrics["elapsed_ms"] = (started.elapsed().as_micros() as f64 / 1000.0).into();
        metrics["rows"] = rows.into();
        // The command is done, and may have committed, so this cannot fail it.
        let _ = writeln!(std::io::stderr(), "{metrics}");
    }
    Ok(())
}

struct Run<'a> {
    common: &'a Common,
    session: Session,
}

impl Run<'_> {
    fn scan(&self, scan: &Scan) -> Result<Option<u64>> {
        self.print_rows(&scan.rows, |rows| {
            Ok((weir_planner::Command::Scan(rows), self.open(&scan.source)?))
        })
    }

    fn changes(&self, changes: &Changes) -> Result<Option<u64>> {
        self.print_rows(&changes.rows, |rows| {
            let request = changes.request(rows, &self.common.time_zone)?;
            Ok((
                weir_planner::Command::Changes(request),
                Table::open(&changes.table, AsOf::Latest, &self.session)?,
            ))
        })
    }

    /// `prepare` makes the command that gives the chosen rows, and opens its table.
    fn print_rows(
        &self,
        args: &Rows,
        prepare: impl FnOnce(ScanRequest) -> Result<(weir_planner::Command, Table)>,
    ) -> Result<Option<u64>> {
        let output = Output::choose(args, &self.common.time_zone)?;
        let columns = args.columns.as_deref().map(split_list);
        let (command, table) = prepare(ScanRequest {
            columns,
            condition: args.condition.clone(),
            limit: output.rows_to_read(args.limit),
        })?;
        self.plan(&table, command)?.map(|query| output.write(&query, &self.session)).transpose()
    }

    fn count(&self, count: &Count) -> Result<Option<u64>> {
        let (table, request) =
            (self.open(&count.source)?, CountRequest { condition: count.condition.clone() });
        let Some(query) = self.plan(&table, weir_planner::Command::Count(request))? else {
            return Ok(None);
        };
        let progress = Progress::start(query.bytes(), &self.session);
        let rows = query.count()?;
        drop(progress);
        let result = if count.json {
            json!({"version": table.version(), "count": rows})
        } else {
            json!(rows)
        };
        writeln!(stdout(), "{result}")?;
        Ok(Some(rows))
    }

    fn skew(&self, args: &Skew) -> Result<Option<u64>> {
        let request = SkewRequest {
            by: split_list(&args.by),
            top: args.top,
            condition: args.condition.clone(),
        };
        let Some(query) =
            self.plan(&self.open(&args.source)?, weir_planner::Command::Skew(request))?
        else {
            return Ok(None);
        };
        let progress = Progress::start(query.bytes(), &self.session);
        let report = query.count_keys()?;
        drop(progress);
        skew::print(&report, args.json).map(|()| Some(report.rows))
    }

    fn open(&self, source: &Source) -> Result<Table> {
        Ok(Table::open(&source.table, source.as_of(&self.common.time_zone)?, &self.session)?)
    }

    /// `None` when the plan was only to be shown.
    fn plan(&self, table: &Table, command: weir_planner::Command) -> Result<Option<Query>> {
        let query = Query::plan(table, &self.request(command))?;
        if !self.common.explain {
            return Ok(Some(query));
        }
        let version = table.version().map(|version| format!("version {version}"));
        print_lines(version.into_iter().chain(query.explain())).map(|()| None)
    }

    fn write(
        &self,
        table: &str,
        command: weir_planner::Command,
        options: &Commit,
    ) -> Result<Option<u64>> {
        cancel_on_interrupt(&self.session, UNKNOWN_OUTCOME.into())?;
        let commit = CommitOptions {
            dry_run: options.dry_run,
            app_id: options.app_id.clone(),
            batch_id: options.batch_id,
        };
        let write =
            Write::plan(table, &Request { commit, ..self.request(command) }, &self.session)?;
        if self.common.explain {
            return print_lines(write.explain()?).map(|()| None);
        }
        let progress = Progress::start(write.bytes(), &self.session);
        let written = write.run()?;
        drop(progress);
        summary::print(&written, options);
        Ok(None)
    }

    fn request(&self, command: weir_planner::Command) -> Request {
        Request { time_zone: Some(self.common.time_zone.to_string()), ..Request::new(command) }
    }
}
