//! Prints a table's commits.

use serde_json::Value;
use unicode_width::UnicodeWidthStr;
use weir_engine::time::Zone;
use weir_planner::HistoryEntry;

use crate::error::Result;
use crate::screen::{pad, print_json, print_lines, printable};

const HEADINGS: [&str; 7] =
    ["version", "time", "operation", "inserted", "updated", "deleted", "engine"];
/// The indexes of the numeric columns, which are aligned to the right.
const NUMBERS: [usize; 4] = [0, 3, 4, 5];

/// Prints the commits as a JSON array or as aligned columns, with their times in `zone`.
pub fn print(commits: &[HistoryEntry], as_json: bool, zone: &Zone) -> Result<()> {
    if as_json {
        return print_json(commits.iter().map(|commit| commit.to_json(zone)).collect::<Value>());
    }
    let (headings, rows) = (
        HEADINGS.map(String::from),
        Vec::from_iter(commits.iter().map(|commit| cells(commit, zone))),
    );
    let width = |index: usize| {
        rows.iter().chain([&headings]).map(|row| row[index].width()).max().unwrap_or(0)
    };
    let widths: [usize; 7] = std::array::from_fn(width);
    let line = |row: &[String; 7]| {
        let cells = row.iter().zip(widths).enumerate();
        let cells = cells.map(|(index, (cell, width))| pad(cell, width, NUMBERS.contains(&index)));
        Vec::from_iter(cells).join("  ").trim_end().to_owned()
    };
    let lines = commits.iter().zip(&rows).flat_map(|(commit, row)| {
        let files = commit
            .source_files
            .iter()
            .map(|file| format!("{}  took {file}", " ".repeat(widths[0])));
        [line(row)].into_iter().chain(files)
    });
    print_lines([line(&headings)].into_iter().chain(lines))
}

fn cells(commit: &HistoryEntry, zone: &Zone) -> [String; 7] {
    let text = |text: &Option<String>| printable(text.as_deref().unwrap_or_default().as_bytes());
    let [inserted, updated, deleted] =
        commit.rows.map(|rows| rows.map_or("?".into(), |rows| rows.to_string()));
    [
        commit.version.to_string(),
        commit.time(zone),
        text(&commit.operation),
        inserted,
        updated,
        deleted,
        text(&commit.engine),
    ]
}
