//! Scans with projections, filters and versions, against the rows that Spark returned.

use std::path::Path;

use serde_json::Value;

use crate::support::rows::Rows;
use crate::support::{assert_none, json_lines, project, shared, weir};

fn check(folder: &Path, case: &Value, simd: &str) -> Option<String> {
    let mut scan =
        weir("scan", folder.join("tables").join(case["table"].as_str().unwrap())).simd(simd);
    for (key, flag) in [
        ("version", "--version"),
        ("columns", "--columns"),
        ("where", "--where"),
        ("zone", "--time-zone"),
    ] {
        scan = match &case[key] {
            Value::Null => scan,
            Value::String(text) => scan.args(&[flag, text]),
            Value::Array(names) => scan.args(&[
                flag,
                &names.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(","),
            ]),
            number => scan.args(&[flag, &number.to_string()]),
        };
    }
    let expected = Rows::from_file(&folder.join(case["rows"].as_str().unwrap()));
    let failure = scan.try_rows().map_or_else(Some, |rows| rows.difference(&expected))?;
    Some(format!("{} ({simd}): {failure}", case["name"]))
}

fn check_all(folder: &Path) {
    let cases = json_lines(&folder.join("scan.jsonl"));
    assert!(!cases.is_empty());
    assert_none(
        cases
            .iter()
            .flat_map(|case| ["", "scalar"].map(|simd| check(folder, case, simd)))
            .flatten(),
    );
}

#[test]
fn the_shared_cases_give_sparks_rows() {
    if let Some(oracle) = shared("oracle") {
        check_all(&oracle);
    }
}

/// Row ids, nested projection, CHAR, time zones, and the legacy calendar and layouts.
#[test]
fn the_projects_own_cases_give_sparks_rows() {
    check_all(&project("tests/data"));
}
