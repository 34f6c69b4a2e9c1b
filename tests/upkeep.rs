//! OPTIMIZE, and upkeep beside other writers.

use serde_json::json;

use crate::support::dimension::metric;
use crate::support::tables::Scratch;
use crate::support::writing::{
    CHANGE_FEED, ROW_TRACKING, VECTORS, action, age, delete, update, vacuum_all,
};
use crate::support::{session, weir};

fn with_ids(table: &Scratch) -> Vec<String> {
    weir("scan", table)
        .args(&["--columns=id,balance,region,_metadata.row_id,_metadata.row_commit_version"])
        .rows()
        .rows
}

#[test]
fn optimize_keeps_rows_ids_and_changes() {
    let table = Scratch::two_regions(&[VECTORS, ROW_TRACKING, CHANGE_FEED]);
    table.run(update("balance = 1", "id IN (3, 4)"));
    table.run(delete("id = 25"));
    let changes = || {
        ["tracked", "feed"].map(|reader| {
            weir("changes", &table).args(&["--from-version=1", "--reader", reader]).rows()
        })
    };
    let before = (with_ids(&table), changes());
    let counts = |purge: bool| {
        let written = table.run(json!({"optimize": {"purge": purge}}));
        (written.version, metric(&written, "numRemovedFiles"), metric(&written, "numAddedFiles"))
    };
    assert_eq!(
        [counts(false), counts(false), counts(true), counts(true)],
        [(Some(5), 2, 1), (None, 0, 0), (Some(6), 1, 1), (None, 0, 0)]
    );
    assert!(
        table.open().files(false).unwrap().iter().all(|file| file.add.deletion_vector.is_none())
    );
    assert_eq!((with_ids(&table), changes()), before);
}

#[test]
fn a_writer_that_races_upkeep_wins_or_fails_and_loses_nothing() {
    for upkeep in [json!({"optimize": {"purge": true}}), vacuum_all()] {
        for writer_is_first in [true, false] {
            let table = Scratch::two_regions(&[VECTORS, ROW_TRACKING]);
            table.run(delete("id = 0"));
            let mut both = [update("balance = 7", "id = 5 AND region = 'east'"), upkeep.clone()]
                .map(|request| table.plan(request, &session(1)).unwrap());
            table.append(40..45, "north");
            if !writer_is_first {
                both.reverse();
            }
            let [first, second] = both.map(|write| write.run());
            assert!(
                first.is_ok()
                    && second
                        .as_ref()
                        .err()
                        .is_none_or(|error| error.to_string().contains("DELTA_CONCURRENT")),
                "{second:?}"
            );
            let updated = usize::from(writer_is_first || second.is_ok());
            assert_eq!(
                weir("scan", &table).args(&["--where=balance = 7"]).rows().rows.len(),
                updated
            );
            assert_eq!(with_ids(&table).len(), 44);
        }
    }
}

#[test]
fn an_append_whose_file_was_vacuumed_does_not_commit() {
    let table = Scratch::two_regions(&[]);
    let append = table.transaction(vec![action(table.add("new.parquet", b"PAR1", 0))]);
    age(&table.join("new.parquet"), 1);
    table.run(vacuum_all());
    assert!(table.try_commit(append).unwrap_err().contains("VACUUM"));
}
