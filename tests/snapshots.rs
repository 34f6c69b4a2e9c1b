//! Snapshots, and histories that are adopted.

use std::collections::BTreeMap;

use rand::prelude::*;
use serde_json::{Value, json};

use crate::support::desk::Desk;
use crate::support::dimension::{Dimension, metric};

const KEYS: i64 = 4;
const SCHEMA: &str = "c string, u int";

enum Batch {
    /// Its sequence and its rows.
    Snapshot(i64, Vec<Value>),
    Events(Vec<Value>),
}

fn upsert(rng: &mut StdRng, id: i64, seq: i64) -> Value {
    let c = [json!("a"), json!("a"), json!("b"), json!(null)].choose(rng).cloned();
    json!({"id": id, "seq": seq, "op": "U", "c": c, "u": i32::from(rng.random_ratio(1, 4))})
}

fn events(rng: &mut StdRng, sequences: &[i64]) -> Vec<Value> {
    let event = |&seq: &i64| match (rng.random_range(0..KEYS), rng.random_ratio(1, 4)) {
        (id, true) => json!({"id": id, "seq": seq, "op": "D"}),
        (id, false) => upsert(rng, id, seq),
    };
    sequences.iter().map(event).collect()
}

fn batches(rng: &mut StdRng) -> Vec<Batch> {
    let mut sequences = Vec::from_iter(1..=21);
    sequences.shuffle(rng);
    let batch = |own: &[i64]| match rng.random_ratio(2, 3) {
        true => {
            let ids = Vec::from_iter((0..KEYS).filter(|_| rng.random_ratio(3, 4)));
            Batch::Snapshot(own[0], ids.into_iter().map(|id| upsert(rng, id, own[0])).collect())
        }
        false => Batch::Events(events(rng, own)),
    };
    sequences.chunks(3).map(batch).collect()
}

/// A snapshot is an upsert or a delete of every key. Each row is its key, its values and its interval.
fn model(batches: &[Batch], scd: u8) -> Vec<String> {
    let mut keys = BTreeMap::<i64, BTreeMap<i64, Option<&Value>>>::new();
    for batch in batches {
        let (Batch::Snapshot(_, rows) | Batch::Events(rows)) = batch;
        if let Batch::Snapshot(seq, _) = batch {
            (0..KEYS).for_each(|id| _ = keys.entry(id).or_default().insert(*seq, None));
        }
        for row in rows {
            let [id, seq] = ["id", "seq"].map(|name| row[name].as_i64().unwrap());
            keys.entry(id).or_default().insert(seq, Some(row).filter(|row| row["op"] == "U"));
        }
    }
    let mut rows = Vec::new();
    for history in keys.into_values().map(Vec::from_iter) {
        let tracked = |row: Option<&Value>| row.map(|row| row["c"].clone());
        let runs = Vec::from_iter(history.chunk_by(|a, b| tracked(a.1) == tracked(b.1)));
        for (index, run) in runs.iter().enumerate() {
            let end = runs.get(index + 1).map(|next| next[0].0);
            let interval =
                if scd == 2 { [json!(run[0].0), json!(end)] } else { Default::default() };
            let last = run[run.len() - 1].1.filter(|_| scd == 2 || end.is_none());
            rows.extend(last.map(|row| line(row, &interval)));
        }
    }
    rows.sort();
    rows
}

fn line(row: &Value, [start, end]: &[Value; 2]) -> String {
    format!("{} {} {} [{start}, {end})", row["id"], row["c"], row["u"])
}

fn lines(table: &Dimension) -> Vec<String> {
    let own = |row: &Value| line(row, &["__START_AT", "__END_AT"].map(|name| row[name].clone()));
    let mut lines = Vec::from_iter(table.rows().iter().map(own));
    lines.sort();
    lines
}

fn dimension(scd: u8) -> Dimension {
    let tracked = (scd == 2).then_some(["c"]);
    Dimension::new(SCHEMA, json!({"scd": scd, "track_history": tracked}))
}

fn apply(table: &Dimension, batch: &Batch) {
    match batch {
        Batch::Events(events) => table.apply(events),
        Batch::Snapshot(seq, rows) => {
            let changes =
                json!({"snapshot": true, "allow_empty": true, "sequence_by": seq.to_string()});
            table.apply_with(rows, changes)
        }
    };
}

#[test]
fn any_order_of_snapshots_and_events_gives_one_history() {
    let seeds = std::env::var("WEIR_SEEDS").map_or(24, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let (mut rng, scd) = (StdRng::seed_from_u64(seed), if seed % 3 == 0 { 1 } else { 2 });
        let (batches, table) = (batches(&mut rng), dimension(scd));
        for (count, batch) in batches.iter().enumerate() {
            apply(&table, batch);
            if rng.random_ratio(1, 3) {
                apply(&table, &batches[rng.random_range(0..=count)]);
            }
        }
        assert_eq!(lines(&table), model(&batches, scd), "seed {seed}");
    }
}

#[test]
fn an_adopted_history_takes_late_events_as_a_built_one_does() {
    for seed in 0..12 {
        let (mut rng, built, adopted) = (StdRng::seed_from_u64(seed), dimension(2), dimension(2));
        let mut sequences = Vec::from_iter(1..=24);
        sequences.shuffle(&mut rng);
        let early = events(&mut rng, &sequences[..16]);
        // The events that a history shows: each row's start, and the end of one that no row follows.
        let shown = dimension(2);
        shown.apply(&early);
        let (rows, mut known) = (shown.rows(), Vec::new());
        for row in &rows {
            let is_followed = rows
                .iter()
                .any(|own| own["id"] == row["id"] && own["__START_AT"] == row["__END_AT"]);
            known.push(json!({"id": row["id"], "seq": row["__START_AT"], "op": "U", "c": row["c"], "u": row["u"]}));
            let end = row.get("__END_AT").filter(|_| !is_followed);
            known.extend(end.map(|end| json!({"id": row["id"], "seq": end, "op": "D"})));
        }
        built.apply(&known);
        adopted.table.run(
            json!({"adopt": {"source": shown.table.path(), "keys": ["id"], "start": "__START_AT",
            "end": "__END_AT", "columns": ["id", "c", "u"], "track_history": ["c"]}}),
        );
        assert_eq!(lines(&adopted), lines(&shown), "seed {seed}");
        let late = events(&mut rng, &sequences[16..]);
        [&built, &adopted].iter().for_each(|table| _ = table.apply(&late));
        assert_eq!(adopted.rows(), built.rows(), "seed {seed}");
    }
}

#[test]
fn an_unchanged_snapshot_writes_no_row() {
    for scd in [1, 2] {
        let table = dimension(scd);
        let dump = |seq| Vec::from_iter((0..5).map(|id| json!({"id": id, "seq": seq, "c": "a"})));
        table.apply_with(&dump(1), json!({"snapshot": true}));
        let written = table.apply_with(&dump(2), json!({"snapshot": true}));
        for name in [
            "numTargetFilesAdded",
            "numHiddenRowsWritten",
            "numTombstonesWritten",
            "numTargetRowsDeleted",
        ] {
            assert_eq!(metric(&written, name), 0, "{name}");
        }
        assert_eq!(table.manifest()["files"], json!([]));
    }
}

#[test]
fn what_is_no_snapshot_is_refused() {
    let (table, snapshot) = (dimension(2), || json!({"snapshot": true}));
    let row = |id, seq, c| json!({"id": id, "seq": seq, "c": c});
    table.apply_with(&[row(1, 1, "a"), row(1, 1, "a"), row(2, 1, "a")], snapshot());
    table.apply_with(&[row(1, 2, "a"), row(2, 2, "a")], snapshot());
    table.refuses(&[row(1, 3, "a"), row(1, 3, "b")], snapshot(), &["different rows", "id = 1"]);
    table.refuses(&[row(1, 3, "a"), row(2, 4, "a")], snapshot(), &["one sequence"]);
    table.refuses(&[], snapshot(), &["no rows", "allow"]);
    table.refuses(&[], json!({"snapshot": true, "allow_empty": true}), &["constant"]);
    // The second snapshot is not stored, and a correction of it still ties.
    table.refuses(&[row(1, 2, "b"), row(2, 2, "a")], snapshot(), &["EQUAL_SEQUENCES", "id = 1"]);
    table.refuses(&[row(1, 2, "a")], snapshot(), &["EQUAL_SEQUENCES", "id = 2"]);
    table.apply_with(&[row(1, 2, "b")], json!({"snapshot": true, "on_tie": "last"}));
    assert_eq!(
        lines(&table),
        [r#"1 "a" null [1, 2)"#, r#"1 "b" null [2, null)"#, r#"2 "a" null [1, 2)"#]
    );
}

#[test]
fn a_forgotten_key_does_not_come_back_with_a_snapshot_that_left_it_unchanged() {
    for scd in [1, 2] {
        let desk = Desk::new();
        desk.put("dump.csv", "id,city\n1,Oslo\n2,Lima\n").put("erase.csv", "id\n1\n");
        let load = |day| {
            desk.run(&format!(
                "autocdc --source=dump.csv --snapshot --scd={scd} --keys=id --sequence-by={day}"
            ))
        };
        [1, 2].into_iter().for_each(|day| _ = load(day));
        desk.run("forget --keys-from=erase.csv");
        load(2);
        assert_eq!(desk.rows(" --columns=id"), ["2"]);
    }
}

#[test]
fn intervals_that_are_no_history_are_counted_and_shown() {
    let (desk, adopt) =
        (Desk::new(), "adopt --source=old.csv --keys=id --start=a --end=b --open-end=99");
    desk.put("old.csv", "id,a,b\n1,1,5\n1,4,99\n2,1,\n2,3,99\n3,2,2\n4,1,2\n4,2,\n");
    let words = [
        "3 keys",
        "id = 1 has rows from 1 and 4 that overlap",
        "id = 2 has two current rows",
        "id = 3 has a row from 2",
    ];
    desk.command(adopt).fails(1, &words);
    desk.put("old.csv", "id,a,b\n1,1,5\n1,5,7\n1,8,99\n").run(adopt);
    assert_eq!(desk.rows(" --columns=id,__START_AT,__END_AT"), ["1,1,5", "1,5,7", "1,8,"]);
    desk.refuses(adopt, &["has a history"]);
}

#[test]
fn an_open_end_is_any_time_on_its_day() {
    let desk = Desk::new();
    desk.put("old.csv", "id,a,b\n1,2026-01-01 10:00:00,9999-12-31 23:59:59\n");
    desk.run("adopt --source=old.csv --keys=id --start=a --end=b --open-end=9999-12-31");
    assert_eq!(desk.rows(" --columns=id,__END_AT"), ["1,"]);
}

#[test]
fn a_part_of_a_snapshot_that_lands_late_is_refused() {
    let (desk, load) = (
        Desk::new(),
        "autocdc --source=in --new-files --snapshot --scd=1 --keys=id --sequence-by=day",
    );
    desk.put("in/day=1/a.csv", "id\n1\n").run(load);
    desk.put("in/day=1/b.csv", "id\n2\n").refuses(load, &["only a part"]);
}
