//! Random events against a plain model of the specification. Order, batching, redelivery and spilling
//! must change nothing, but for which of two events with one sequence is the correction.

use std::collections::BTreeMap;

use rand::prelude::*;
use serde_json::{Value, json};
use weir_engine::exec::Counter;

use crate::support::dimension::{Dimension, merge, sorted, without_nulls};
use crate::support::{session, starved_session};

const SCHEMA: &str = "c string, u int, s struct<x int, n struct<y string>>, l array<int>";
const COLUMNS: [(&str, &[&str]); 4] =
    [("c", &["/c"]), ("u", &["/u"]), ("s", &["/s/x", "/s/n/y"]), ("l", &["/l"])];

struct Model {
    scd: u8,
    tracked: Vec<&'static str>,
    ignored: Vec<&'static str>,
}

impl Model {
    /// Under ignore-null a struct of NULLs is as good as none.
    fn comparable(&self, row: &Value) -> Value {
        let mut row = without_nulls(row.clone());
        if self.ignored.contains(&"s") {
            if row["s"]["n"] == json!({}) {
                row["s"].as_object_mut().unwrap().remove("n");
            }
            if row["s"] == json!({}) {
                row["s"] = Value::Null;
            }
        }
        merge(&mut row, &json!({"__VERSION_MAP": null}));
        without_nulls(row)
    }

    fn filled(&self, event: &Value, before: Option<&Value>) -> Value {
        let mut event = event.clone();
        for leaf in COLUMNS
            .iter()
            .filter(|(name, _)| self.ignored.contains(name))
            .flat_map(|(_, leaves)| *leaves)
        {
            if let (None, Some(value)) =
                (event.pointer(leaf), before.and_then(|before| before.pointer(leaf)))
            {
                *leaf.split('/').skip(1).fold(&mut event, |parent, name| &mut parent[name]) =
                    value.clone();
            }
        }
        self.comparable(&event)
    }

    /// The target's rows, the hidden ones and the tombstones.
    fn tables(&self, events: &[Value]) -> [Vec<Value>; 3] {
        let (mut keys, mut tables) =
            (BTreeMap::<_, BTreeMap<_, _>>::new(), [(); 3].map(|()| Vec::new()));
        events.iter().for_each(|event| {
            _ = keys.entry(event["id"].as_i64()).or_default().insert(event["seq"].as_i64(), event)
        });
        for history in keys.values() {
            let mut filled = Vec::<Value>::new();
            for event in history.values() {
                filled.push(self.filled(event, filled.last().filter(|before| before["op"] == "U")));
            }
            self.add_rows(&filled, &mut tables);
        }
        tables.map(sorted)
    }

    fn add_rows(&self, events: &[Value], [visible, hidden, tombstones]: &mut [Vec<Value>; 3]) {
        let row = |event: &Value, added: Value| {
            let mut row = event.clone();
            [added, json!({"op": null, "seq": null})]
                .iter()
                .for_each(|changes| merge(&mut row, changes));
            row
        };
        if self.scd == 1 {
            return visible.extend(
                events
                    .last()
                    .filter(|last| last["op"] == "U")
                    .map(|last| row(last, json!({"upsertSequence": last["seq"]}))),
            );
        }
        let runs: Vec<_> = events
            .chunk_by(|a, b| {
                a["op"] == "U"
                    && b["op"] == "U"
                    && self.tracked.iter().all(|name| a[name] == b[name])
            })
            .collect();
        for (index, run) in runs.iter().enumerate() {
            let ((last, earlier), start) = (run.split_last().unwrap(), &run[0]["seq"]);
            if last["op"] == "U" {
                let end = runs.get(index + 1).map(|next| &next[0]["seq"]);
                visible.push(row(
                    last,
                    json!({"__START_AT": start, "__END_AT": end, "__RECORD_START_AT": last["seq"]}),
                ));
                hidden.extend(earlier.iter().map(|event| {
                    row(event, json!({"__START_AT": start, "__RECORD_START_AT": event["seq"]}))
                }));
            } else if index == 0 || runs[index - 1][0]["op"] == "D" {
                tombstones.push(json!({"id": last["id"], "__RECORD_START_AT": start}));
            }
        }
    }
}

fn event(rng: &mut StdRng, id: i64, seq: i64) -> Value {
    let op = if rng.random_ratio(1, 6) { "D" } else { "U" };
    let mut pick = |values: Value| values.as_array().unwrap().choose(rng).unwrap().clone();
    let inner = json!({"x": pick(json!([null, 1, 1, 2])), "n": pick(json!([null, null, {}, {"y": "a long string, not inlined"}, {"y": ""}]))});
    without_nulls(json!({
        "id": id, "seq": seq, "op": op, "c": pick(json!([null, null, "a", "a", "b"])), "u": pick(json!([null, 1, 2, 3])),
        "s": pick(json!([null, inner])), "l": pick(json!([null, null, null, [], [1]])),
    }))
}

#[test]
fn any_delivery_gives_the_models_tables() {
    let seeds = std::env::var("WEIR_SEEDS").map_or(12, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let mut rng = StdRng::seed_from_u64(seed);
        let mut some = |chance| {
            COLUMNS
                .iter()
                .map(|(name, _)| *name)
                .filter(|_| rng.random_bool(chance))
                .collect::<Vec<_>>()
        };
        let model = Model {
            scd: if seed % 3 == 2 { 1 } else { 2 },
            tracked: some(0.4),
            ignored: some(if seed % 2 == 0 { 0.0 } else { 0.75 }),
        };
        let untracked: Vec<_> = COLUMNS
            .iter()
            .map(|(name, _)| name)
            .filter(|name| model.scd == 2 && !model.tracked.contains(name))
            .collect();
        let ignored = Some(&model.ignored).filter(|ignored| !ignored.is_empty());
        let target = Dimension::new(
            SCHEMA,
            json!({"scd": model.scd, "track_history_except": untracked, "ignore_null": ignored}),
        );

        let mut events: Vec<_> =
            (0..400).map(|index| event(&mut rng, index % 30, index / 30 - 5)).collect();
        events.extend(events.sample(&mut rng, 80).cloned().collect::<Vec<_>>());
        // Corrections, of which the one that is delivered last counts. Each has a value of `u` that no
        // other event has, so that none passes for a replay under ignore-null.
        let corrects = model.scd == 2 && seed % 4 > 0;
        for serial in (10..70).filter(|_| corrects) {
            let old = events.choose(&mut rng).unwrap();
            let (id, seq) = (old["id"].as_i64().unwrap(), old["seq"].as_i64().unwrap());
            if old["op"] == "D" || old.get("u").is_some() {
                events.push(event(&mut rng, id, seq));
                merge(events.last_mut().unwrap(), &json!({"u": serial}));
            }
        }
        // Mostly in order, or in none.
        let lateness = *[3, 1000].choose(&mut rng).unwrap();
        events.sort_by_cached_key(|event| {
            event["seq"].as_i64().unwrap() + rng.random_range(0..lateness)
        });
        let mut delivered = 0;
        while delivered < events.len() {
            let (end, is_starved) =
                (events.len().min(delivered + rng.random_range(1..80)), rng.random_ratio(1, 4));
            let session = if is_starved { starved_session() } else { session(2) };
            target
                .try_apply(
                    &events[delivered..end],
                    json!({"on_tie": corrects.then_some("last")}),
                    &session,
                )
                .unwrap();
            assert_eq!(session.context.metrics.get(Counter::BytesSpilled) > 0, is_starved);
            delivered = end;
            let [visible, hidden, tombstones] = model.tables(&events[..end]);
            let comparable =
                |rows: Vec<Value>| sorted(rows.iter().map(|row| model.comparable(row)));
            assert_eq!(comparable(target.rows()), visible, "seed {seed}, after {end} events");
            if model.scd == 2 && (is_starved || end == events.len()) {
                assert_eq!(
                    target.state().map(comparable),
                    [hidden, tombstones],
                    "seed {seed}, after {end} events"
                );
            }
        }
    }
}
