//! MERGE on tables of many batches, with hot keys and with sources that spill, against a plain model.

use std::collections::HashMap;
use std::sync::Arc;

use rand::prelude::*;
use serde_json::json;
use weir_engine::exec::MemoryBudget;
use weir_table::Session;

use crate::support::tables::Scratch;
use crate::support::writing::{CHANGE_FEED, VECTORS};
use crate::support::{session, weir};

/// A row of the source: its key, its amount, and the one remainder of an id by 3 that it may match.
type SourceRow = (Option<i64>, i64, i64);

#[derive(Debug)]
struct Statement {
    /// A row's key is its id modulo this, so a small one gives hot keys.
    keys: i64,
    has_residual: bool,
    only_inserts: bool,
    by_source: bool,
}

impl Statement {
    fn request(&self, source: &std::path::Path) -> serde_json::Value {
        let residual =
            if self.has_residual { " AND s.third = t.id % 3 + s.amount * t.balance" } else { "" };
        let clauses = [
            (!self.only_inserts, "MATCHED AND s.amount % 5 = 0 THEN DELETE"),
            (
                !self.only_inserts,
                "MATCHED AND t.id % 7 > 0 THEN UPDATE SET balance = s.amount + t.id",
            ),
            (
                true,
                "NOT MATCHED AND s.amount % 4 > 0 THEN INSERT (id, balance, region) VALUES (-s.amount, s.key, 'new')",
            ),
            (
                self.by_source,
                "NOT MATCHED BY SOURCE AND t.id % 11 = 0 THEN UPDATE SET balance = -1",
            ),
        ];
        let when = Vec::from_iter(clauses.into_iter().filter(|own| own.0).map(|own| own.1));
        let on = format!("t.id % {} = s.key{residual}", self.keys);
        json!({"merge": {"source": source, "schema": "key long, amount long, third long", "on": on, "when": when}})
    }

    /// The ids and balances afterwards, of a table whose rows have these ids and a balance of 0.
    fn model(&self, ids: impl Iterator<Item = i64>, source: &[SourceRow]) -> Vec<String> {
        let slot = |key, third| (key, if self.has_residual { third } else { 0 });
        let mut by_slot = HashMap::<_, (i64, bool)>::new();
        source.iter().for_each(|&(key, amount, third)| {
            _ = by_slot.insert(slot(key, third), (amount, false))
        });
        let mut rows = Vec::new();
        for id in ids {
            let partner = by_slot.get_mut(&slot(Some(id % self.keys), id % 3));
            let balance = match partner.map(|(amount, is_matched)| (*amount, *is_matched = true).0)
            {
                _ if self.only_inserts => 0,
                Some(amount) if amount % 5 == 0 => continue,
                Some(amount) if id % 7 > 0 => amount + id,
                None if self.by_source && id % 11 == 0 => -1,
                _ => 0,
            };
            rows.push(format!("{id} {balance}"));
        }
        for &(key, amount, third) in source {
            if !by_slot[&slot(key, third)].1 && amount % 4 > 0 {
                rows.push(format!(
                    "{} {}",
                    -amount,
                    key.map_or("NULL".into(), |key| key.to_string())
                ));
            }
        }
        rows.sort();
        rows
    }
}

/// Its sorts spill after a few batches.
fn short_of_memory() -> Session {
    let mut session = session(2);
    let context = Arc::get_mut(&mut session.context).unwrap();
    (context.memory, context.unbudgeted_bytes, context.batch_rows) =
        (MemoryBudget::new(0), 100_000, 500);
    session
}

fn check(seed: u64, rows: i64) {
    let random = &mut StdRng::seed_from_u64(seed);
    let only_inserts = random.random_ratio(1, 4);
    let statement = Statement {
        keys: *[2, 50, rows, rows].choose(random).unwrap(),
        has_residual: random.random(),
        only_inserts,
        by_source: !only_inserts && random.random(),
    };
    let mut source = Vec::<SourceRow>::new();
    // A statement that only inserts may have a key many times.
    let copies =
        if only_inserts && statement.keys < rows && !statement.has_residual { 700 } else { 1 };
    for key in (-statement.keys / 4..statement.keys).map(Some).chain([None; 600]) {
        let thirds = if statement.has_residual { 0..3 } else { 0..1 };
        for third in thirds.filter(|_| random.random_ratio(2, 3)) {
            (0..copies).for_each(|_| source.push((key, source.len() as i64 + 1, third)));
        }
    }
    source.shuffle(random);
    let folder = Scratch::empty();
    let line = |(key, amount, third): &SourceRow| {
        format!("{},{amount},{third}\n", key.map_or(String::new(), |key| key.to_string()))
    };
    let text = format!("key,amount,third\n{}", String::from_iter(source.iter().map(line)));
    std::fs::write(folder.join("source.csv"), text).unwrap();

    let properties =
        [&[][..], &[VECTORS], &[VECTORS, CHANGE_FEED]].choose(random).unwrap().to_vec();
    let start = Scratch::accounts(&properties);
    for (third, region) in [(0, "east"), (1, "east"), (2, "west")] {
        start.append(third * rows / 3..(third + 1) * rows / 3, region);
    }
    let expected = statement.model(0..rows, &source);
    for (session, how) in [(session(2), "in memory"), (short_of_memory(), "spilling")] {
        let table = Scratch::copy_of(start.path());
        table.plan(statement.request(&folder.join("source.csv")), &session).unwrap().run().unwrap();
        let found = weir("scan", &table).args(&["--columns", "id,balance"]).rows().rows;
        assert!(found == expected, "seed {seed}, {how}: {statement:?} with {properties:?}");
    }
}

#[test]
fn random_statements_give_the_models_rows() {
    (0..14).for_each(|seed| check(seed, 3000));
}

/// The join then has a task on each thread.
#[test]
fn a_join_of_many_rows_keeps_each_key_in_one_task() {
    (100..102).for_each(|seed| check(seed, 54_000));
}
