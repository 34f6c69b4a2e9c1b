//! UPDATE and DELETE, against the rows, counts, change feeds and errors that Spark gave.

use std::path::Path;

use serde_json::Value;

use crate::support::changes::stored_changes;
use crate::support::rows::Rows;
use crate::support::tables::Scratch;
use crate::support::{assert_none, ensure, json_lines, project, shared, weir};

/// These follow how Spark happened to lay out its tasks.
const LAYOUT_METRICS: [&str; 2] = ["numAddedFiles", "numAddedChangeFiles"];

fn check(folder: &Path, case: &Value) -> Result<(), String> {
    let table = Scratch::copy_of(&folder.join("tables").join(case["table"].as_str().unwrap()));
    let (before, op) = (table.listing(), case["op"].as_str().unwrap());
    let mut command = weir(op, &table).args(&["--json", "--time-zone", "UTC"]);
    for assignment in case["set"].as_array().into_iter().flatten() {
        command = command.args(&["--set", assignment.as_str().unwrap()]);
    }
    let output = match case["where"].as_str() {
        Some(condition) => command.args(&["--where", condition]),
        None if op == "delete" => command.args(&["--all"]),
        None => command,
    }
    .output();
    let message = String::from_utf8_lossy(&output.stderr);
    if let Some(class) = case["error"].as_str() {
        // Spark has many ways to say that a cast does not exist.
        let class = if class.contains("CAST_WITH") { "DATATYPE_MISMATCH.CAST_WITH" } else { class };
        let failed =
            output.status.code() == Some(1) && message.starts_with(&format!("weir: [{class}"));
        return ensure(failed && table.listing() == before, || {
            format!("expected {class}, found: {message}")
        });
    }
    ensure(output.status.success(), || message.to_string())?;
    let summary: Value = serde_json::from_slice(&output.stdout).unwrap();
    let rows = |key: &str| Rows::from_file(&folder.join(case[key].as_str().unwrap()));
    weir("scan", &table).try_rows()?.difference(&rows("rows")).map_or(Ok(()), Err)?;
    let metrics = case["metrics"].as_object().unwrap();
    let Some(version) = summary["version"].as_u64() else {
        return ensure(metrics.is_empty() && table.listing() == before, || "no commit".into());
    };
    ensure(!metrics.is_empty(), || "a needless commit".into())?;
    let logged = &table.actions(version)[0]["commitInfo"]["operationMetrics"];
    for (name, expected) in metrics {
        let found = &summary["metrics"][name];
        let agrees = found == expected
            || (LAYOUT_METRICS.contains(&name.as_str()) && (found == 0) == (expected == 0));
        ensure(agrees && logged[name].as_str() == Some(&found.to_string()), || {
            format!("{name} is {found}, expected {expected}")
        })?;
    }
    match case["changes"].is_string() {
        true => stored_changes(&table, version).difference(&rows("changes")).map_or(Ok(()), Err),
        false => Ok(()),
    }
}

fn check_all(folder: &Path) {
    let cases = json_lines(&folder.join("dml.jsonl"));
    assert!(cases.len() > 50);
    assert_none(cases.iter().filter_map(|case| {
        check(folder, case)
            .err()
            .map(|failure| format!("{} {} {}: {failure}", case["name"], case["set"], case["where"]))
    }));
}

#[test]
fn the_shared_cases_give_sparks_results() {
    if let Some(oracle) = shared("oracle") {
        check_all(&oracle);
    }
}

/// Store assignment, nested values, lengths, partition values of every type, and generated columns.
#[test]
fn the_projects_own_cases_give_sparks_results() {
    check_all(&project("tests/data"));
}
