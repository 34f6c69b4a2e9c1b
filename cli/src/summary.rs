//! Prints the summary of a command that writes.

use std::io::{Write, stderr};

use weir_table::{Query, Written};

use crate::args::SummaryArgs;
use crate::screen::{pad, print_json, print_lines, printable};

/// A metric's name, and the noun and the verb with which the summary reports it.
type Count = (&'static str, &'static str, &'static str);

const COUNTS: [Count; 4] = [
    ("numConvertedFiles", "file", "converted"),
    ("numOutputRows", "row", "written"),
    ("numUpdatedRows", "row", "updated"),
    ("numDeletedRows", "row", "deleted"),
];
const MERGED: [Count; 3] = [
    ("numTargetRowsInserted", "row", "inserted"),
    ("numTargetRowsUpdated", "row", "updated"),
    ("numTargetRowsDeleted", "row", "deleted"),
];
const RESTORED: [Count; 2] =
    [("numRestoredFiles", "file", "restored"), ("numRemovedFiles", "file", "removed")];

/// Prints what the command did, and any warnings. The exit status reports only on the commit, so a failure to
/// print is a warning and not an error.
pub fn print(written: &Written, options: SummaryArgs) {
    let printed = match options.json {
        true => print_json(written.to_json()),
        false => print_lines(lines(written, options.dry_run)),
    };
    if let Some(events) = skipped_events(written).filter(|_| !options.json) {
        let _ = writeln!(stderr(), "weir: the batch had {events}");
    }
    let unprinted =
        printed.err().filter(|error| !error.is_closed_pipe()).map(|error| error.to_string());
    for warning in written.warning.iter().chain(&unprinted) {
        let _ = writeln!(stderr(), "weir: warning: {}", printable(warning.as_bytes()));
    }
}

fn skipped_events(written: &Written) -> Option<String> {
    [("numStaleEvents", "stale event"), ("numDuplicateEvents", "duplicate event")]
        .iter()
        .filter_map(|(name, noun)| Some(count(written.metric(name).filter(|&own| own > 0)?, noun)))
        .reduce(|stale, duplicates| format!("{stale} and {duplicates}"))
}

fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// What the commit does, in a few words.
fn changes(written: &Written) -> String {
    let counted = |counts: &[Count]| {
        let parts = counts.iter().filter_map(|(name, noun, verb)| {
            Some(format!("{} {verb}", count(written.metric(name)?, noun)))
        });
        parts.reduce(|all, next| format!("{all}, {next}"))
    };
    let files = written.metric("numRemovedFiles").zip(written.metric("numAddedFiles"));
    match (counted(&MERGED).or_else(|| counted(&COUNTS)), files) {
        (Some(counts), _) => counts,
        (None, Some((old, new))) => format!("{} rewritten as {new}", count(old, "file")),
        _ if written.operation == "DELETE" => "whole files deleted".into(),
        _ if written.operation == "RESTORE" => counted(&RESTORED).unwrap_or_default(),
        _ => written.operation.to_lowercase(),
    }
}

fn lines(written: &Written, dry_run: bool) -> Vec<String> {
    if let Some(batch) = written.applied_batch {
        return vec![format!("Nothing to do: this application has already applied batch {batch}.")];
    }
    if let Some(cause) = written.idle {
        return vec![format!("Nothing to do: {cause}.")];
    }
    let (metric, counts) = (|name| written.metric(name), changes(written));
    let unmatched = metric("numKeysUnmatched")
        .map_or(String::new(), |keys| format!(" {} matched nothing.", count(keys, "key")));
    let headline = match (written.version, metric("numDeletedFiles")) {
        (_, Some(files)) => {
            let files = count(files + metric("numDeletedLogFiles").unwrap_or(0), "file");
            match dry_run {
                true => format!("Dry run, nothing deleted. It would delete {files}."),
                false => format!("Deleted {files}."),
            }
        }
        (Some(version), _) => format!("Committed version {version}: {counts}.{unmatched}"),
        _ if dry_run => format!("Dry run, nothing written. It would commit: {counts}.{unmatched}"),
        _ => return vec![format!("Nothing to commit: no row changes.{unmatched}")],
    };
    let width = written.metrics.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    let metrics = written
        .metrics
        .iter()
        .map(|(name, value)| format!("  {}  {value}", pad(name, width, false)));
    let types = written
        .source_schema
        .iter()
        .map(|ddl| format!("The source is read as: {}", printable(ddl.as_bytes())));
    written.files.iter().flatten().cloned().chain(types).chain([headline]).chain(metrics).collect()
}

/// Prints on standard error how many keys of `--keys-from` matched no row. Call it only after the query has
/// read all its rows. A failure to print is ignored.
pub fn print_keys(query: &Query) {
    if let Some(keys) = query.key_matches() {
        let _ =
            writeln!(stderr(), "weir: {} of {} keys matched nothing", keys.unmatched, keys.listed);
    }
}
