//! Expressions against what Spark made of them, row by row. `make spark-data` records the answers.

use serde_json::Value;
use weir_table::{AsOf, Table};

use crate::support::{assert_none, count, json_lines, project, session};

/// What went wrong with one case, if anything.
fn check(table: &Table, case: &Value) -> Option<String> {
    let (expression, zone) =
        (case["sql"].as_str().unwrap(), case["zone"].as_str().unwrap_or("UTC"));
    let text = format!("cast(({expression}) AS string)");
    let count = |condition: &str| count(table, condition, zone);
    let Some(rows) = case["rows"].as_array() else {
        let refused = count(&format!("id < 0 AND {text} IS NULL"))
            .is_err_and(|message| !message.contains("internal error"));
        return (!refused)
            .then(|| format!("{expression}: Spark refuses it with {}", case["error"]));
    };
    let sql_type = case["type"].as_str().unwrap();
    let test_of = |(id, row): (usize, &Value)| match row.as_str() {
        // Java 17 prints some floats with more digits than they need. Later ones, and Weir, do not.
        Some(value) if sql_type == "float" || sql_type == "double" => {
            format!("id = {id} AND {text} <=> string({sql_type}('{value}'))")
        }
        Some(value) => format!(
            "id = {id} AND {text} <=> '{}'",
            value.replace('\\', "\\\\").replace('\'', "\\'")
        ),
        None => format!("id = {id} AND {text} IS NULL"),
    };
    let failure =
        |(id, row): (usize, &Value)| match (count(&test_of((id, row))), row["error"].as_str()) {
            (Ok(1), None) => None,
            (Err(message), Some(class)) if message.starts_with(&format!("[{class}]")) => None,
            // Spark raised one of Java's own exceptions, which have no class.
            (Err(message), None) if row.is_object() && !message.contains("internal error") => None,
            (found, _) => {
                Some(format!("{expression} in {zone}, row {id}: expected {row}, found {found:?}"))
            }
        };
    let (errors, values): (Vec<_>, Vec<_>) =
        rows.iter().enumerate().partition(|(_, row)| row.is_object());
    // A bad constant fails any query of a table. The recording had no table, so a NULL escaped it.
    if values.iter().all(|(_, row)| row.is_null())
        && !errors.is_empty()
        && count(&format!("id < 0 AND {text} IS NULL")).is_err()
    {
        return errors.into_iter().find_map(failure);
    }
    let tests: Vec<_> = values.iter().copied().map(test_of).collect();
    if !values.is_empty() && count(&tests.join(" OR ")) != Ok(values.len() as u64) {
        return values
            .into_iter()
            .find_map(failure)
            .or(Some(format!("{expression}: right row by row, but not together")));
    }
    // As a condition of its own, it meets the statistics too.
    let true_rows = rows.iter().filter(|row| *row == "true").count() as u64;
    if sql_type == "boolean" && errors.is_empty() && count(expression) != Ok(true_rows) {
        return Some(format!(
            "{expression}: expected {true_rows} matches, found {:?}",
            count(expression)
        ));
    }
    errors.into_iter().find_map(failure)
}

#[test]
fn values_and_errors_are_sparks() {
    let path = project("tests/data/tables/values.parquet");
    let table = Table::open(path.to_str().unwrap(), AsOf::Latest, &session(1)).unwrap();
    let cases = json_lines(&project("tests/data/expressions.jsonl"));
    assert!(cases.len() > 1000);
    assert_none(cases.iter().filter_map(|case| check(&table, case)));
}
