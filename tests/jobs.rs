//! What the runner promises of any job: exchanges on several threads, lists of keys beyond memory, and
//! requests that share a process.

use std::fmt::Write as _;

use serde_json::{Value, json};
use weir_engine::exec::{Counter, KeyMatches};
use weir_planner::Request;
use weir_table::{AsOf, Query, Session, Table, TableOptions, WriteCommand, Written};

use crate::support::desk::Desk;
use crate::support::{session, starved_session};

fn request(mut members: Value) -> Request {
    members["version"] = 1.into();
    Request::from_json(members.to_string().as_bytes()).unwrap()
}

fn write(desk: &Desk, members: Value, session: &Session) -> weir_table::Result<Written> {
    WriteCommand::plan(desk.table().to_str().unwrap(), &request(members), session)?.run()
}

fn csv(header: &str, rows: impl Iterator<Item = String>) -> String {
    rows.fold(format!("{header}\n"), |mut text, row| {
        writeln!(text, "{row}").unwrap();
        text
    })
}

fn load(desk: &Desk) -> Value {
    json!({"autocdc": {"source": desk.0.join("e.csv"), "scd": 2, "keys": ["id"], "sequence_by": "seq"}})
}

#[test]
fn a_load_on_several_threads_writes_files_whose_keys_are_disjoint() {
    const KEYS: u64 = 80_000;
    for memory in [usize::MAX, 0] {
        let desk = Desk::new();
        desk.put("e.csv", csv("id,seq", (0..KEYS).map(|row| format!("{},1", row * 7919 % KEYS))));
        let mut session = session(3);
        let context = std::sync::Arc::get_mut(&mut session.context).unwrap();
        (context.memory, context.unbudgeted_bytes) =
            (weir_engine::exec::MemoryBudget::new(memory), 1 << 19);
        write(&desk, load(&desk), &session).unwrap();

        let range = |add: &Value| {
            let stats: Value = add["stats"].as_str().unwrap().parse().unwrap();
            [&stats["minValues"]["id"], &stats["maxValues"]["id"], &stats["numRecords"]]
                .map(|own| own.as_u64().unwrap())
        };
        let mut files = Vec::from_iter(desk.actions(0, "add").iter().map(range));
        files.sort();
        assert_eq!((files.len(), files[0][0], files[2][1]), (3, 0, KEYS - 1), "{files:?}");
        assert!(
            files.iter().all(|[least, greatest, rows]| greatest - least + 1 == *rows),
            "{files:?}"
        );
        assert!(files.windows(2).all(|pair| pair[0][1] + 1 == pair[1][0]), "{files:?}");
        assert_eq!(session.context.metrics.get(Counter::BytesSpilled) > 0, memory == 0);
    }
}

#[test]
fn a_key_whose_versions_outgrow_memory_is_refused() {
    let desk = Desk::new();
    desk.put("e.csv", csv("id,seq", (0..200_000).map(|seq| format!("1,{seq}"))));
    let command = "autocdc --source=e.csv --scd=2 --keys=id --sequence-by=seq --memory-limit=";
    desk.command(&format!("{command}64MB"))
        .fails(1, &["one key has over", "Raise the memory limit"]);
    desk.run(&format!("{command}512MB"));
    assert_eq!(desk.run("count"), "200000\n");
}

/// A starved session has no room for any filter, so it joins.
#[test]
fn a_list_of_keys_beyond_memory_chooses_the_same_rows() {
    let rows = || (0..60).map(|id| (id, id % 20, id % 3));
    let is_chosen = |&(id, key, _): &(u32, u32, u32)| key % 4 == 1 && id != 5 && id < 50;
    let spell = |(id, key, part): (u32, u32, u32)| format!("{id},{key},{part}");
    for (vectors, session) in
        [(true, starved_session()), (false, starved_session()), (false, session(2))]
    {
        let desk = Desk::new();
        let options =
            format!(" --partition-by=part --property=delta.enableDeletionVectors={vectors}");
        desk.write(&csv("id,key,part", rows().map(spell)), &options);
        desk.run("delete --where=id = 5");
        desk.put("keys.csv", "key\n1\n5\n9\n9\n13\n17\n21\n99\n");
        let with_keys = |command: &str, mut options: Value| {
            options["where"] = "id < 50".into();
            json!({command: options, "keys": {"from": desk.0.join("keys.csv"), "on": ["key"]}})
        };
        let chosen = rows().filter(is_chosen).count() as u64;

        let table = Table::open(desk.table().to_str().unwrap(), AsOf::Latest, &session).unwrap();
        let count = Query::plan(&table, &request(with_keys("count", json!({})))).unwrap();
        let is_joined = count.explain().unwrap().iter().any(|line| line.contains("join keys"));
        assert_eq!(is_joined, session.context.memory.available() == 0);
        assert_eq!(count.count().unwrap(), chosen);
        assert_eq!(count.key_matches(), Some(KeyMatches { listed: 7, unmatched: 2 }));

        let updated =
            write(&desk, with_keys("update", json!({"set": ["id = -1 - id"]})), &session).unwrap();
        assert_eq!(
            ["numUpdatedRows", "numKeysUnmatched"].map(|name| updated.metric(name)),
            [Some(chosen), Some(2)]
        );
        assert_eq!(desk.run("count --where=id < 0"), format!("{chosen}\n"));
        write(&desk, with_keys("delete", json!({})), &session).unwrap();
        let mut left =
            Vec::from_iter(rows().filter(|row| !is_chosen(row) && row.0 != 5).map(spell));
        left.sort();
        assert_eq!(desk.rows(""), left);
    }
}

#[test]
fn a_joined_list_allows_any_number_of_rows_with_one_key() {
    let desk = Desk::new();
    let key = |row: u32| ["", "7", "8"][row as usize % 3];
    desk.write(&csv("id,key", (0..900).map(|row| format!("{row},{}", key(row)))), "");
    desk.put("keys.csv", "key\n6\n8\n");
    let count = json!({"count": {}, "keys": {"from": desk.0.join("keys.csv"), "on": ["key"]}});
    let table =
        Table::open(desk.table().to_str().unwrap(), AsOf::Latest, &starved_session()).unwrap();
    let query = Query::plan(&table, &request(count)).unwrap();
    assert_eq!(query.count().unwrap(), 300);
    assert_eq!(query.key_matches(), Some(KeyMatches { listed: 2, unmatched: 1 }));
}

#[test]
fn requests_with_the_same_limits_share_one_budget_and_not_their_cancellation() {
    let open = |limit: u64| {
        Session::open(
            &TableOptions::from_json(&json!({"memory_limit": limit, "threads": 2}).to_string())
                .unwrap(),
        )
    };
    let (first, second, other) = (open(999_000_001), open(999_000_001), open(999_000_002));
    let before = [&second, &other].map(|session| session.context.memory.available());
    let mut held = first.context.memory.reservation();
    assert!(held.try_grow(1000));
    assert_eq!(
        [&second, &other].map(|session| session.context.memory.available()),
        [before[0] - 1000, before[1]]
    );

    let desk = Desk::new();
    desk.put("e.csv", "id,seq\n1,1\n");
    first.context.cancellation.cancel();
    assert!(write(&desk, load(&desk), &first).unwrap_err().to_string().contains("cancelled"));
    assert_eq!(write(&desk, load(&desk), &second).unwrap().version, Some(0));
}
