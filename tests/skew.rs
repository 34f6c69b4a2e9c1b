//! `weir skew`, against counts that the tables were built to have.

use serde_json::{Value, json};

use crate::support::tables::Scratch;
use crate::support::weir;
use crate::support::writing::{VECTORS, delete, update};

#[test]
fn the_report_counts_live_rows_and_keeps_values_on_their_lines() {
    let table = Scratch::two_regions(&[VECTORS]);
    table.run(update("note = if(id < 30, 'a\\nb', NULL)", "id >= 10"));
    table.run(delete("id % 10 = 0"));
    let text = weir("skew", &table).args(&["--by", "region,NOTE", "--top", "4"]).text();
    let lines = [
        "Column value counts after processing 36 rows",
        "region: east,note: a\\nb = 9 (25%)",
        "region: west,note: null = 9 (25%)",
        "region: west,note: a\\nb = 9 (25%)",
        "region: east,note: 1 = 1 (2%)",
    ];
    assert_eq!(text.lines().take(5).collect::<Vec<_>>(), lines);
    let json: Value = serde_json::from_str(
        &weir("skew", &table).args(&["--by=balance,note", "--where=id > 25", "--json"]).text(),
    )
    .unwrap();
    let keys = json!([{"key": [0, null], "lower": 9, "upper": 9}, {"key": [0, "a\nb"], "lower": 4, "upper": 4}]);
    assert_eq!((&json["rows"], &json["keys"]), (&json!(13), &keys));
    weir("skew", &table).args(&["--by", "nope"]).fails(1, &["UNRESOLVED_COLUMN"]);
}

#[test]
fn a_hot_key_is_found_among_more_keys_than_fit() {
    let table = Scratch::accounts(&[]);
    table.append(0..30_000, "east");
    table.run(update("id = -1", "id % 10 = 3"));
    let json: Value =
        serde_json::from_str(&weir("skew", &table).args(&["--by=id", "--json"]).text()).unwrap();
    let [lower, upper] = ["lower", "upper"].map(|bound| json["keys"][0][bound].as_u64().unwrap());
    assert!(
        json["keys"][0]["key"] == json!([-1]) && lower < 3000 && (3000..3015).contains(&upper),
        "{json}"
    );
    assert!(
        json["partitions"]["largest"].as_u64() > Some(3000)
            && json["partitions"]["median"].as_u64() < Some(150)
    );
}
