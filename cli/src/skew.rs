//! Prints the report of `weir skew`.

use std::io::{IsTerminal, stdout};

use weir_planner::SkewReport;

use crate::error::Result;
use crate::screen::{pad, print_json, print_lines};

const BAR_WIDTH: u64 = 25;

/// Prints the report as JSON or as text. On a terminal, each key also gets a bar for its count.
pub fn print(report: &SkewReport, as_json: bool) -> Result<()> {
    if as_json {
        return print_json(report.to_json());
    }
    let mut lines = report.lines();
    if stdout().is_terminal() {
        let most = report.keys.first().map_or(1, |first| first.lower);
        for (line, counted) in lines[1..].iter_mut().zip(&report.keys) {
            let bar = "█".repeat((counted.lower * BAR_WIDTH).div_ceil(most) as usize);
            *line = format!("{} {line}", pad(&bar, BAR_WIDTH as usize, false));
        }
    }
    print_lines(lines.into_iter().chain([report.partitions.to_string()]))
}
