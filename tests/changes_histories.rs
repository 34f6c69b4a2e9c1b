//! Random histories, by Weir and by Spark. For every range, reader and mode, the rows before it and
//! its inserts are the rows after it and its deletes.

use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatchIterator;
use rand::prelude::*;
use serde_json::{Value, json};
use weir_engine::batch::Exporter;
use weir_planner::Request;
use weir_table::{AsOf, Query, Session, Table};

use crate::dml_histories::{assignment, condition};
use crate::support::dimension::merge;
use crate::support::rows::Rows;
use crate::support::tables::Scratch;
use crate::support::writing::{CHANGE_FEED, ROW_TRACKING, VECTORS, delete, update};
use crate::support::{project, session, starved_session};

fn rows(table: &Table, mut request: Value) -> Vec<String> {
    request["version"] = 1.into();
    let query =
        Query::plan(table, &Request::from_json(request.to_string().as_bytes()).unwrap()).unwrap();
    let exporter = Exporter::new(query.output());
    let schema = Arc::clone(exporter.schema());
    Rows::read(RecordBatchIterator::new(
        query.run(exporter).unwrap().map(|batch| Ok(batch.unwrap())),
        schema,
    ))
    .rows
}

/// `updates_agree` says that the feed's updates are the tracked reader's, as they are without RESTORE.
fn check_every_range(path: &Path, columns: &[&str], updates_agree: bool) {
    let open =
        |as_of, session: &Session| Table::open(path.to_str().unwrap(), as_of, session).unwrap();
    let tables = [open(AsOf::Latest, &session(2)), open(AsOf::Latest, &starved_session())];
    let latest = tables[0].version().unwrap() as usize;
    let snapshot = |version| {
        rows(
            &open(AsOf::Version(version as u64), &session(1)),
            json!({"scan": {"columns": columns}}),
        )
    };
    let before: Vec<_> = [Vec::new()].into_iter().chain((0..=latest).map(snapshot)).collect();
    let modes = [
        json!({"reader": "feed"}),
        json!({"compute_updates": true}),
        json!({"dedup": "none"}),
        json!({}),
        json!({"dedup": "net-changes"}),
        json!({"dedup": "net-changes", "compute_updates": true}),
    ];
    for (from, to) in (0..=latest).flat_map(|from| (from..=latest).map(move |to| (from, to))) {
        let results = modes.each_ref().map(|mode| {
            let mut request = json!({"from_version": from, "to_version": to, "columns": ([&["_change_type"], columns].concat())});
            merge(&mut request, mode);
            let changes = rows(&tables[usize::from((from + to) % 5 == 4)], json!({"changes": request}));
            let mut sides = [before[from].clone(), before[to + 1].clone()];
            for (change_type, row) in changes.iter().map(|change| change.split_once(' ').unwrap()) {
                sides[usize::from(["'delete'", "'update_preimage'"].contains(&change_type))].push(row.into());
            }
            sides.iter_mut().for_each(|side| side.sort());
            assert_eq!(sides[0], sides[1], "{request} of {}", path.display());
            changes
        });
        assert!(!updates_agree || results[0] == results[1], "{from} to {to}");
        // Each row has at most one delete and one insert.
        assert!(
            results[4].len() <= results[3].len().min(before[from].len() + before[to + 1].len())
        );
    }
}

#[test]
fn weirs_histories_balance() {
    for seed in 0..2 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let table =
            Scratch::two_regions(&[ROW_TRACKING, CHANGE_FEED, VECTORS][..2 + seed as usize % 2]);
        while table.open().version() < Some(7) {
            let (condition, _) = condition(rng);
            table.run(if rng.random_ratio(1, 4) {
                delete(&condition)
            } else {
                update(&assignment(rng).0, &condition)
            });
            let start = table.open().version().unwrap() as i64 * 100;
            rng.random_ratio(1, 5).then(|| table.append(start..start + 9, "east"));
        }
        check_every_range(table.path(), &["id", "balance", "note", "region"], true);
    }
}

#[test]
fn sparks_histories_balance() {
    for name in ["history_vectors", "history_mapped", "history_ids"] {
        check_every_range(&project("tests/data/tables").join(name), &["id", "n", "part"], false);
    }
}
