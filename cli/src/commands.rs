//! Runs the command that the arguments name.

use std::cell::Cell;
use std::io::{Write as _, stdout};
use std::time::Instant;

use clap::CommandFactory;
use serde_json::json;
use weir_engine::time::Zone;
use weir_planner::{
    Command, CountRequest, DeleteRequest, ForgetRequest, KeyList, Request, ScanRequest,
    SkewRequest, UpdateRequest, VacuumRequest, metrics_json, split_list,
};
use weir_table::{AsOf, Query, Session, Table, WriteCommand};

use crate::args::{
    ChangesArgs, CommandLine, CommitArgs, CommonArgs, CountArgs, DeleteArgs, OutputArgs, ScanArgs,
    SkewArgs, Subcommand, TableArgs, UpdateArgs,
};
use crate::error::{Result, UNKNOWN_OUTCOME};
use crate::interrupt::cancel_on_interrupt;
use crate::output::Output;
use crate::progress::ProgressDisplay;
use crate::screen::print_lines;
use crate::{history, inspect, skew, summary};

/// Runs the subcommand, and then prints its metrics on standard error if `--metrics` is set.
pub fn run(arguments: &CommandLine) -> Result<()> {
    let (started, common) = (Instant::now(), &arguments.common);
    let run = Invocation {
        common,
        zone: common.zone(),
        escaped: Cell::new(0),
        session: Session::open(&common.options()?),
    };
    let rows = match &arguments.command {
        Subcommand::Scan(scan) => run.scan(scan)?,
        Subcommand::Changes(changes) => run.changes(changes)?,
        Subcommand::Skew(args) => run.skew(args)?,
        Subcommand::Count(count) => run.count(count)?,
        Subcommand::Update(UpdateArgs { table, set, condition, keys, commit }) => {
            let request = UpdateRequest { set: set.clone(), condition: condition.clone() };
            run.write(table, Command::Update(request), keys.list()?, commit)?
        }
        Subcommand::Delete(DeleteArgs { table, condition, all, keys, commit }) => run.write(
            table,
            Command::Delete(DeleteRequest { condition: condition.clone(), all: *all }),
            keys.list()?,
            commit,
        )?,
        Subcommand::Write(args) => {
            run.write(&args.table, Command::Write(args.request()?.into()), None, &args.commit)?
        }
        Subcommand::Merge(args) => {
            run.write(&args.table, Command::Merge(args.request()?.into()), None, &args.commit)?
        }
        Subcommand::Create(args) => {
            run.write(&args.table, Command::Create(args.request()?), None, &args.summary.into())?
        }
        Subcommand::Convert(args) => {
            run.write(&args.table, Command::Convert(args.request()?), None, &args.summary.into())?
        }
        Subcommand::Alter(args) => run.write(
            &args.table,
            Command::Alter(args.request()?.into()),
            None,
            &args.summary.into(),
        )?,
        Subcommand::Restore(args) => {
            run.write(&args.table, Command::Restore(args.request()), None, &args.summary.into())?
        }
        Subcommand::Autocdc(args) => {
            run.write(&args.target, Command::AutoCdc(args.request()?.into()), None, &args.commit)?
        }
        Subcommand::Adopt(args) => run.write(
            &args.target,
            Command::Adopt(args.request()?.into()),
            None,
            &args.summary.into(),
        )?,
        Subcommand::Forget(args) => {
            let request = ForgetRequest {
                keys_from: Some(args.keys_from.clone()),
                source_format: args.reader.format(),
                source_options: args.reader.options()?,
                accept_outside_changes: args.accept_outside_changes,
            };
            run.write(&args.target, Command::Forget(request), None, &args.commit)?
        }
        Subcommand::Optimize(args) => {
            run.write(&args.table, Command::Optimize(args.request()), None, &args.summary.into())?
        }
        Subcommand::Vacuum(args) => {
            let request = VacuumRequest {
                retain_hours: args.retain_hours,
                no_retention_check: args.no_retention_check,
            };
            run.write(&args.table, Command::Vacuum(request), None, &args.summary.into())?
        }
        Subcommand::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut CommandLine::command(), "weir", &mut script);
            stdout().write_all(&script).map(|()| None)?
        }
        Subcommand::Inspect(_) | Subcommand::History(_) if common.explain => {
            print_lines(["read the log, and no data file"]).map(|()| None)?
        }
        Subcommand::History(args) => {
            let commits =
                Table::open(&args.table, AsOf::Latest, &run.session)?.history(args.limit)?;
            history::print(&commits, args.json, &run.zone).map(|()| None)?
        }
        Subcommand::Inspect(args) => {
            inspect::print(&run.open(&args.source)?, args, &run.zone).map(|()| None)?
        }
    };
    if common.metrics {
        let mut metrics = metrics_json(&run.session.context);
        metrics["threads"] = run.session.threads().into();
        metrics["elapsed_ms"] = (started.elapsed().as_micros() as f64 / 1000.0).into();
        metrics["rows"] = rows.into();
        metrics["formulas_escaped"] = run.escaped.get().into();
        // The command has finished and may have committed, so a failure to print must not fail it.
        let _ = writeln!(std::io::stderr(), "{metrics}");
    } else if let count @ 1.. = run.escaped.get() {
        let values = if count == 1 { "value" } else { "values" };
        let _ = writeln!(
            std::io::stderr(),
            "Escaped {count} {values} that a spreadsheet could run as a formula. \
             --escape-formulas=false gives the exact text."
        );
    }
    Ok(())
}

struct Invocation<'a> {
    common: &'a CommonArgs,
    zone: Zone,
    /// How many values of the output were escaped as formulas.
    escaped: Cell<u64>,
    session: Session,
}

impl Invocation<'_> {
    fn scan(&self, scan: &ScanArgs) -> Result<Option<u64>> {
        let (output, rows) = self.output(&scan.rows, false)?;
        let limit = rows.limit;
        let Some(query) =
            self.plan(&self.open(&scan.source)?, Command::Scan(rows), scan.keys.list()?)?
        else {
            return Ok(None);
        };
        let rows = self.print(&output, &query)?;
        // A scan that its limit may have stopped has not seen every key. A preview shows one row less than it reads.
        if limit.is_none_or(|limit| rows + u64::from(scan.rows.limit.is_none()) < limit) {
            summary::print_keys(&query);
        }
        Ok(Some(rows))
    }

    fn changes(&self, changes: &ChangesArgs) -> Result<Option<u64>> {
        let (output, rows) = self.output(&changes.rows, changes.cursor.is_some())?;
        let request = Command::Changes(changes.request(rows, &self.zone)?);
        let Some(query) =
            self.plan(&Table::open(&changes.table, AsOf::Latest, &self.session)?, request, None)?
        else {
            return Ok(None);
        };
        let rows = self.print(&output, &query)?;
        query.cursor().map(|cursor| cursor.advance(&*self.session.context.storage)).transpose()?;
        Ok(Some(rows))
    }

    /// Returns the number of rows that were written.
    fn print(&self, output: &Output<'_>, query: &Query) -> Result<u64> {
        let written = output.write(query, &self.session)?;
        self.escaped.set(written.escaped);
        Ok(written.rows)
    }

    /// Chooses the output, and returns it with the columns, filter and limit to read. `is_final` means that a
    /// cursor will advance past the rows.
    fn output<'o>(
        &'o self,
        args: &'o OutputArgs,
        is_final: bool,
    ) -> Result<(Output<'o>, ScanRequest)> {
        let (output, columns) =
            (Output::choose(args, &self.zone, is_final)?, args.columns.as_deref().map(split_list));
        let limit = output.rows_to_read(args.limit);
        Ok((output, ScanRequest { columns, condition: args.condition.clone(), limit }))
    }

    fn count(&self, count: &CountArgs) -> Result<Option<u64>> {
        let (table, request) =
            (self.open(&count.source)?, CountRequest { condition: count.condition.clone() });
        let Some(query) = self.plan(&table, Command::Count(request), count.keys.list()?)? else {
            return Ok(None);
        };
        let progress = ProgressDisplay::start(query.bytes(), &self.session);
        let rows = query.count()?;
        drop(progress);
        let mut result = json!({"version": table.version(), "count": rows});
        query
            .key_matches()
            .iter()
            .for_each(|keys| result["keys_unmatched"] = keys.unmatched.into());
        writeln!(stdout(), "{}", if count.json { &result } else { &result["count"] })?;
        if !count.json {
            summary::print_keys(&query);
        }
        Ok(Some(rows))
    }

    fn skew(&self, args: &SkewArgs) -> Result<Option<u64>> {
        let request = SkewRequest {
            by: split_list(&args.by),
            top: args.top,
            condition: args.condition.clone(),
        };
        let Some(query) = self.plan(&self.open(&args.source)?, Command::Skew(request), None)?
        else {
            return Ok(None);
        };
        let progress = ProgressDisplay::start(query.bytes(), &self.session);
        let report = query.count_keys()?;
        drop(progress);
        skew::print(&report, args.json).map(|()| Some(report.rows))
    }

    fn open(&self, source: &TableArgs) -> Result<Table> {
        Ok(Table::open(&source.table, source.as_of(&self.zone)?, &self.session)?)
    }

    /// Plans a read. With `--explain`, prints the plan instead and returns `None`.
    fn plan(
        &self,
        table: &Table,
        command: Command,
        keys: Option<KeyList>,
    ) -> Result<Option<Query>> {
        let query = Query::plan(table, &self.request(command, keys))?;
        if !self.common.explain {
            return Ok(Some(query));
        }
        let version = table.version().map(|version| format!("version {version}"));
        print_lines(version.into_iter().chain(query.explain()?)).map(|()| None)
    }

    fn write(
        &self,
        table: &str,
        command: Command,
        keys: Option<KeyList>,
        options: &CommitArgs,
    ) -> Result<Option<u64>> {
        cancel_on_interrupt(&self.session, UNKNOWN_OUTCOME.into())?;
        let write = WriteCommand::plan(
            table,
            &Request { commit: options.options(), ..self.request(command, keys) },
            &self.session,
        )?;
        if self.common.explain {
            return print_lines(write.explain()?).map(|()| None);
        }
        let progress = ProgressDisplay::start(write.bytes(), &self.session);
        let written = write.run()?;
        drop(progress);
        summary::print(&written, options.summary);
        Ok(None)
    }

    fn request(&self, command: Command, keys: Option<KeyList>) -> Request {
        Request {
            time_zone: self.common.time_zone.as_ref().map(ToString::to_string),
            keys,
            ..Request::new(command)
        }
    }
}
