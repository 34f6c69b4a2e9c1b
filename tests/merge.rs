//! MERGE, against the rows, counts, change feeds, row ids and errors that Spark gave.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::changes::stored_changes;
use crate::support::rows::Rows;
use crate::support::tables::Scratch;
use crate::support::{assert_none, ensure, json_lines, shared, starved_session, weir};

/// These follow how Spark happened to lay out its tasks.
const LAYOUT_METRICS: [&str; 2] = ["numTargetFilesAdded", "numTargetChangeFilesAdded"];

/// How a case is run. It gives the summary that `--json` prints, or the error's message.
type Run = fn(&Scratch, &Path, &Value) -> Result<Value, String>;

fn by_command(table: &Scratch, source: &Path, case: &Value) -> Result<Value, String> {
    let mut command = weir("merge", table)
        .args(&["--source", source.to_str().unwrap(), "--on", case["on"].as_str().unwrap()])
        .args(&["--json", "--time-zone", "UTC"]);
    for clause in case["when"].as_array().unwrap() {
        command = command.args(&["--when", clause.as_str().unwrap()]);
    }
    let output = command.args(if case["evolve"] == true { &["--evolve"] } else { &[] }).output();
    match output.status.code() {
        Some(0) => Ok(serde_json::from_slice(&output.stdout).unwrap()),
        status => Err(format!("{status:?} {}", String::from_utf8_lossy(&output.stderr))),
    }
}

/// The source does not fit, so it is joined through sorts that spill.
fn without_memory(table: &Scratch, source: &Path, case: &Value) -> Result<Value, String> {
    let (on, when, evolve) = (&case["on"], &case["when"], case["evolve"] == true);
    let merge = json!({"source": source, "on": on, "when": when, "evolve": evolve});
    let plan = table.plan(json!({"merge": merge, "time_zone": "UTC"}), &starved_session());
    Ok(plan.and_then(|write| write.run()).map_err(|error| error.to_string())?.to_json())
}

/// The table's rows with their ids and commit versions. An id above `mark` is NULL.
fn tracked_rows(table: &Scratch, mark: i64) -> Rows {
    let names = weir("scan", table).rows().columns;
    let names = names.iter().map(|column| format!("`{}`", column.split_once(": ").unwrap().0));
    let columns = format!(
        "{},_metadata.row_id,_metadata.row_commit_version",
        Vec::from_iter(names).join(",")
    );
    let mut rows = weir("scan", table).args(&["--columns", &columns]).rows();
    for row in &mut rows.rows {
        let [version, id, rest] = Vec::from_iter(row.rsplitn(3, ' '))[..] else { unreachable!() };
        let id = if id.parse::<i64>().unwrap() > mark { "NULL" } else { id };
        *row = format!("{rest} {id} {version}");
    }
    rows.rows.sort();
    rows
}

fn high_water_mark(table: &Scratch) -> i64 {
    let configuration = table.open().head().unwrap().1.row_tracking;
    configuration.map_or(-1, |json| {
        serde_json::from_str::<Value>(&json).unwrap()["rowIdHighWaterMark"].as_i64().unwrap()
    })
}

/// With `same_files`, the commit must have change files exactly when Spark's has.
fn check(folder: &Path, case: &Value, run: Run, same_files: bool) -> Result<(), String> {
    let table = Scratch::copy_of(&folder.join("tables").join(case["table"].as_str().unwrap()));
    let (before, mark) = (table.listing(), high_water_mark(&table));
    let result = run(&table, &folder.join(case["source"].as_str().unwrap()), case);
    if let Some(class) = case["error"].as_str() {
        let failed = result.as_ref().is_err_and(|message| message.contains(&format!("[{class}")));
        return ensure(failed && table.listing() == before, || {
            format!("expected {class}, found {result:?}")
        });
    }
    let (summary, metrics) = (result?, case["metrics"].as_object().unwrap());
    let rows = |key: &str| Rows::from_file(&folder.join(case[key].as_str().unwrap()));
    weir("scan", &table).try_rows()?.difference(&rows("rows")).map_or(Ok(()), Err)?;
    let Some(version) = summary["version"].as_u64() else {
        return ensure(metrics.is_empty() && table.listing() == before, || "no commit".into());
    };
    ensure(!metrics.is_empty(), || "a needless commit".into())?;
    let logged = &table.actions(version)[0]["commitInfo"]["operationMetrics"];
    for (name, expected) in metrics {
        let found = &summary["metrics"][name];
        let agrees = found == expected
            || (LAYOUT_METRICS.contains(&name.as_str()) && (found == 0) == (expected == 0))
            || (name == "numTargetChangeFilesAdded" && !same_files);
        ensure(agrees && logged[name].as_str() == Some(&found.to_string()), || {
            format!("{name} is {found}, expected {expected}")
        })?;
    }
    if case["tracking"].is_string() {
        ensure(tracked_rows(&table, mark).rows == rows("tracking").rows, || {
            "other row ids".into()
        })?;
    }
    if !case["changes"].is_string() {
        return Ok(());
    }
    let has_change_files = !table.of_kind(version, "cdc").is_empty();
    ensure(!same_files || case["change_files"] == has_change_files, || "change files".into())?;
    stored_changes(&table, version).difference(&rows("changes")).map_or(Ok(()), Err)
}

fn check_all(folder: &Path, run: Run, same_files: bool, is_skipped: fn(&str) -> bool) {
    let cases = json_lines(&folder.join("merge.jsonl"));
    assert!(cases.len() > 40);
    assert_none(cases.iter().filter_map(|case| {
        let failure = check(folder, case, run, same_files).err().filter(|own| !is_skipped(own))?;
        Some(format!("{} ({}): {failure}", case["name"], case["sql"]))
    }));
}

#[test]
fn the_shared_cases_give_sparks_results() {
    if let Some(oracle) = shared("oracle-merge") {
        check_all(&oracle, by_command, true, |_| false);
    }
}

/// A statement without keys needs its source in memory.
#[test]
fn the_shared_cases_give_sparks_results_when_the_source_spills() {
    if let Some(oracle) = shared("oracle-merge") {
        check_all(&oracle, without_memory, false, |failure| failure.contains("has no equality"));
    }
}
