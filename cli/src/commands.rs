//! Runs the command that the arguments name.

use std::io::{Write as _, stdout};
use std::sync::Arc;
use std::time::Instant;

use serde_json::json;
use weir_engine::storage::LocalStorage;
use weir_planner::{
    CommitOptions, CountRequest, DeleteRequest, Request, ScanRequest, UpdateRequest, metrics_json,
    split_list,
};
use weir_table::{Query, Session, Table, Write};

use crate::args::{Arguments, Command, Commit, Common, Count, Delete, Scan, Source, Update};
use crate::error::{Result, UNKNOWN_OUTCOME};
use crate::interrupt::cancel_on_interrupt;
use crate::output::Output;
use crate::progress::Progress;
use crate::screen::print_lines;
use crate::{inspect, summary};

pub fn run(arguments: &Arguments) -> Result<()> {
    let (started, common) = (Instant::now(), &arguments.common);
    let memory_limit = common.memory_limit.map(|bytes| bytes.try_into().unwrap_or(usize::MAX));
    let run =
        Run { common, session: Session::new(Arc::new(LocalStorage), common.threads, memory_limit) };
    let rows = match &arguments.command {
        Command::Scan(scan) => run.scan(scan)?,
        Command::Count(count) => run.count(count)?,
        Command::Update(Update { table, set, condition, commit }) => {
            let request = UpdateRequest { set: set.clone(), condition: condition.clone() };
            run.write(table, weir_planner::Command::Update(request), commit)?
        }
        Command::Delete(Delete { table, condition, all, commit }) => {
            let request = DeleteRequest { condition: condition.clone(), all: *all };
            run.write(table, weir_planner::Command::Delete(request), commit)?
        }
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
        let output = Output::choose(scan, &self.common.time_zone)?;
        let columns = scan.columns.as_deref().map(split_list);
        let request = ScanRequest {
            columns,
            condition: scan.condition.clone(),
            limit: output.rows_to_read(scan.limit),
        };
        let Some(query) =
            self.plan(&self.open(&scan.source)?, weir_planner::Command::Scan(request))?
        else {
            return Ok(None);
        };
        output.write(&query, &self.session).map(Some)
    }

    fn count(&self, count: &Count) -> Result<Option<u64>> {
        let (table, request) =
            (self.open(&count.source)?, CountRequest { condition: count.condition.clone() });
        let Some(query) = self.plan(&table, weir_planner::Command::Count(request))? else {
            return Ok(None);
        };
        let progress = Progress::start(&query, &self.session);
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

    fn open(&self, source: &Source) -> Result<Table> {
        Ok(Table::open(&source.table, source.as_of(&self.common.time_zone)?, &self.session)?)
    }

    /// `None` when the plan was only to be shown.
    fn plan(&self, table: &Table, command: weir_planner::Command) -> Result<Option<Query>> {
        let query = Query::plan(table, &self.request(command))?;
        Ok((!self.explained(table.version(), &query)?).then_some(query))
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
        if !self.explained(write.read_version(), write.query())? {
            let progress = Progress::start(write.query(), &self.session);
            let written = write.run()?;
            drop(progress);
            summary::print(&written, options);
        }
        Ok(None)
    }

    fn request(&self, command: weir_planner::Command) -> Request {
        Request { time_zone: Some(self.common.time_zone.to_string()), ..Request::new(command) }
    }

    /// Shows the plan, if that is all that was asked for.
    fn explained(&self, version: Option<u64>, query: &Query) -> Result<bool> {
        if self.common.explain {
            let version = version.map(|version| format!("version {version}"));
            print_lines(version.into_iter().chain(query.explain()))?;
        }
        Ok(self.common.explain)
    }
}
