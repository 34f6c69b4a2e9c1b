//! What a command that writes says when it is done.

use std::io::{Write, stderr, stdout};

use weir_table::Written;

use crate::args::Commit;
use crate::error::Result;
use crate::screen::{pad, print_lines, printable};

const COUNTS: [(&str, &str); 5] = [
    ("numUpdatedRows", "updated"),
    ("numDeletedRows", "deleted"),
    ("numTargetRowsInserted", "inserted"),
    ("numTargetRowsUpdated", "updated"),
    ("numTargetRowsDeleted", "deleted"),
];

/// The exit status speaks of the commit alone, so a summary that cannot be printed is no failure.
pub fn print(written: &Written, options: &Commit) {
    let printed: Result<()> = match options.json {
        true => writeln!(stdout(), "{}", written.to_json()).map_err(Into::into),
        false => print_lines(lines(written, options.dry_run)),
    };
    let unprinted =
        printed.err().filter(|error| !error.is_closed_pipe()).map(|error| error.to_string());
    for warning in written.warning.iter().chain(&unprinted) {
        let _ = writeln!(stderr(), "weir: warning: {}", printable(warning.as_bytes()));
    }
}

fn lines(written: &Written, dry_run: bool) -> Vec<String> {
    if let Some(batch) = written.applied_batch {
        return vec![format!("Nothing to do: this application has already applied batch {batch}.")];
    }
    let counts = written.metrics.iter().filter_map(|(name, rows)| {
        let (_, verb) = COUNTS.iter().find(|(known, _)| known == name)?;
        Some(format!("{rows} {} {verb}", if *rows == 1 { "row" } else { "rows" }))
    });
    let counts = Some(counts.collect::<Vec<_>>().join(", ")).filter(|counts| !counts.is_empty());
    let counts = counts.unwrap_or("whole files deleted".into());
    let headline = match written.version {
        Some(version) => format!("Committed version {version}: {counts}."),
        None if dry_run => format!("Dry run, nothing written. It would commit: {counts}."),
        None => return vec!["Nothing to commit: no row changes.".into()],
    };
    let width = written.metrics.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    let metrics = written
        .metrics
        .iter()
        .map(|(name, value)| format!("  {}  {value}", pad(name, width, false)));
    [headline].into_iter().chain(metrics).collect()
}
