//! Describes a plan as text for people to read.

use std::collections::BTreeSet;

use weir_engine::expr::{Expr, Op};
use weir_engine::merge::MergeEdit;
use weir_engine::scan::{ScanColumn, ScanPlan};
use weir_engine::task::{Input, OperatorPlan, Stage};
use weir_engine::write::Route;

use crate::scope::FileConstant;
use crate::{Command, JobPlan, Plan, Result, Selection, StageInput};

impl JobPlan {
    /// Returns the job's notes, then lines that describe each stage that will run and the files that it reads.
    pub fn explain(&self) -> Result<Vec<String>> {
        let mut lines = self.notes.clone();
        for (number, stage) in
            self.stages.iter().enumerate().filter(|(number, _)| !self.is_needless(*number))
        {
            match &stage.input {
                StageInput::Source(plan) => lines.extend(plan.explain_stage()),
                StageInput::Files(scans) => {
                    for scan in
                        scans.iter().filter(|scan| scans.len() == 1 || !scan.files().is_empty())
                    {
                        let (plan, selection) = scan.preview()?;
                        lines.extend(plan.explain_files(&selection));
                        lines.extend(plan.explain_stage());
                    }
                }
                StageInput::Rows(stage) => {
                    let how = if self.sort_keys(number).is_some() {
                        "sorted by key"
                    } else {
                        "in one task"
                    };
                    lines.extend([
                        format!("stage {}", stage.name),
                        format!("  receive the rows, {how}"),
                    ]);
                    lines.extend(explain_operators(stage));
                }
                StageInput::Received(_) => lines.extend([
                    format!("stage {}", stage.name),
                    "  take the source's rows that matched nothing".into(),
                ]),
            }
        }
        let detour = self.detour.iter().skip(1).map(|stage| stage.name.to_owned());
        let detour = detour.reduce(|all, next| format!("{all}, {next}"));
        lines.extend(
            detour.map(|names| format!("if the source outgrows memory, run instead: {names}")),
        );
        Ok(lines)
    }
}

impl Plan {
    /// Returns lines that say how much is left to read after file skipping.
    pub(crate) fn explain_files(&self, selection: &Selection) -> Vec<String> {
        let with_vectors =
            selection.files.iter().filter(|file| file.add.deletion_vector.is_some()).count();
        let mut lines = vec![format!(
            "files: {} of {} to read, {} bytes, {with_vectors} with deletion vectors",
            selection.files.len(),
            selection.listed,
            selection.bytes()
        )];
        if matches!(self.command, Command::Count(_)) && self.scan.row_filter.is_none() {
            lines.push(format!("rows counted from the log: {}", selection.counted));
        }
        lines
    }

    fn explain_stage(&self) -> Vec<String> {
        let mut lines = vec![format!("stage {}", self.stage.name)];
        match &self.stage.input {
            Input::Splits(scan) => lines.extend(self.explain_scan(scan)),
            Input::Files(edit) => {
                lines.extend(self.explain_scan(&edit.scan));
                let changed = |route: &Route| {
                    list(
                        route.columns.iter().filter(|value| !matches!(value.op, Op::Column { .. })),
                    )
                };
                if let Some(MergeEdit { matching, .. }) = &edit.merge {
                    lines.push(format!(
                        "  look up the source's rows by {}",
                        match &matching.target_keys[..] {
                            [] => "no key, so every pair is tested".into(),
                            keys => list(keys.iter()),
                        }
                    ));
                    lines.extend(
                        matching.residual.iter().map(|own| format!("    pairs where {own}")),
                    );
                }
                let unmatched = edit.merge.iter().flat_map(|merge| &merge.unmatched);
                let clauses: Vec<_> = edit.clauses.iter().chain(unmatched).collect();
                if clauses.is_empty() {
                    return lines;
                }
                let routes = clauses.iter().flat_map(|clause| &clause.new_rows);
                lines.extend(
                    routes
                        .map(|route| format!("  write the matched rows, with {}", changed(route))),
                );
                let has_feed = clauses.iter().any(|clause| !clause.change_rows.is_empty());
                lines.extend(has_feed.then(|| "  write change files".into()));
                lines.push(match &edit.rewrite {
                    None => "  add the matched rows to deletion vectors".into(),
                    Some(rewrite) if rewrite.deleting == rewrite.flagged => {
                        "  rewrite each file without its matched rows".into()
                    }
                    Some(rewrite) => format!(
                        "  rewrite each file that has a match, with {}",
                        changed(&rewrite.route)
                    ),
                });
            }
            Input::Rows => {}
        }
        lines.extend(explain_operators(&self.stage));
        lines
    }

    fn explain_scan(&self, scan: &ScanPlan) -> Vec<String> {
        let describe = |column: &ScanColumn| match column {
            ScanColumn::Data(field) => format!("{} {}", field.name, field.data_type),
            ScanColumn::RowIndex => "row index".into(),
            ScanColumn::Dropped => "deleted flag".into(),
            ScanColumn::Constant(number) => match &self.constants[*number] {
                FileConstant::Partition(field) => {
                    format!("{} {} (partition)", field.name, field.data_type)
                }
                FileConstant::PartitionText(name) => format!("the log's text for {name}"),
                FileConstant::Path => "file path".into(),
                FileConstant::Name => "file name".into(),
                FileConstant::Number => "file number".into(),
                FileConstant::ChangeType => "change type".into(),
                FileConstant::CommitVersion => "commit version".into(),
                FileConstant::CommitTimestamp => "commit timestamp".into(),
                FileConstant::Size => "file size".into(),
                FileConstant::BaseRowId => "base row id".into(),
                FileConstant::DefaultRowCommitVersion => "default row commit version".into(),
            },
        };
        let tested = scan.split_filter.iter().chain(&scan.row_filter).flat_map(Expr::columns);
        let read: BTreeSet<_> = tested.chain(scan.outputs.iter().copied()).collect();
        let columns = if read.is_empty() {
            "no columns".into()
        } else {
            list(read.into_iter().map(|column| describe(&scan.columns[column])))
        };
        let mut lines = vec![format!("  scan {columns}")];
        lines.extend(scan.split_filter.iter().map(|filter| format!("    files where {filter}")));
        lines.extend(scan.row_filter.iter().map(|filter| format!("    rows where {filter}")));
        lines
    }
}

fn explain_operators(stage: &Stage) -> impl Iterator<Item = String> {
    stage.operators.iter().map(|operator| match operator {
        OperatorPlan::Project(expressions) => format!("  project {}", list(expressions.iter())),
        OperatorPlan::Limit(rows) => format!("  limit {rows}"),
        OperatorPlan::Pair(passes) => {
            let later = [
                (passes.computes_updates, ", pair updates"),
                (passes.is_net, ", keep net changes"),
            ];
            format!(
                "  drop carry-overs{}",
                later.map(|(runs, pass)| if runs { pass } else { "" }).concat()
            )
        }
        other => format!("  {}", other.name()),
    })
}

fn list(items: impl Iterator<Item = impl ToString>) -> String {
    items.map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
