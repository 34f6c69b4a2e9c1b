//! What the encoder of new files tells the log.

use std::sync::Arc;

use arrow::array::{Int64Array, StringArray};
use serde_json::{Value, json};

use crate::support::tables::{Scratch, batch, layout};
use crate::support::writing::{footer, update};

#[test]
fn a_files_statistics_cover_all_of_its_row_groups() {
    let columns = [("id", json!("long")), ("n", json!("long")), ("text", json!("string"))];
    let table = Scratch::create(&columns, &[]);
    // Each bound is in another row group than its opposite, and the last row group is all NULL.
    let numbers = [Some(9), Some(4), None, Some(-3), None, None];
    let texts = [Some("a"), None, Some("m"), Some("z"), None, None];
    let rows = batch(&[
        ("id", Arc::new(Int64Array::from_iter_values(0..6))),
        ("n", Arc::new(Int64Array::from_iter(numbers))),
        ("text", Arc::new(StringArray::from_iter(texts))),
    ]);
    table.commit(1, &[table.data_file("a.parquet", &rows, layout(2, 2))]);
    // `id` is copied, so the encoder's columns are not numbered as the table's are.
    table.run(update("n = n * 2, text = upper(text)", "id >= 0"));

    let add = &table.of_kind(2, "add")[0];
    assert_eq!(footer(&table.join(add["path"].as_str().unwrap())).num_row_groups(), 3);
    let statistics: Value = serde_json::from_str(add["stats"].as_str().unwrap()).unwrap();
    let of = |column| ["minValues", "maxValues", "nullCount"].map(|key| &statistics[key][column]);
    assert_eq!(json!([of("n"), of("text")]), json!([[-6, 18, 3], ["A", "Z", 3]]));
}
