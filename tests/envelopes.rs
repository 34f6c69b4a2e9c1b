//! Change events as connectors write them.

use serde_json::{Value, json};

use crate::support::desk::Desk;

const HISTORY: &str = "__START_AT,__END_AT";

fn apply(desk: &Desk, options: &str, messages: &[Value]) -> String {
    let lines = String::from_iter(messages.iter().map(|message| format!("{message}\n")));
    desk.put("e.json", lines).run(&format!("autocdc --source=e.json --keys=id --{options}"))
}

fn debezium(op: &str, lsn: i64, row: Value) -> Value {
    let (before, after) = if op == "d" { (row, json!(null)) } else { (json!(null), row) };
    json!({"before": before, "after": after, "source": {"lsn": lsn, "table": "people"}, "op": op})
}

#[test]
fn an_unavailable_value_is_no_news_and_a_null_clears_in_any_order() {
    let note = |lsn, notes: Value| debezium("u", lsn, json!({"id": 1, "n": lsn, "notes": notes}));
    let unavailable = || json!("__debezium_unavailable_value");
    let messages = [
        note(1, json!("long")),
        note(2, unavailable()),
        note(3, json!(null)),
        note(4, unavailable()),
    ];
    for order in [[0, 1, 2, 3], [3, 2, 1, 0], [1, 3, 0, 2], [0, 3, 1, 2], [3, 2, 0, 1]] {
        for (scd, rows) in [(2, &["1,long", "2,long", "3,", "4,"][..]), (1, &["4,"])] {
            let desk = Desk::new();
            for index in order {
                apply(&desk, &format!("envelope=debezium --scd={scd}"), &messages[index..=index]);
            }
            assert_eq!(desk.rows(" --columns=n,notes"), rows, "{order:?}");
        }
    }
}

#[test]
fn in_scd1_an_unavailable_value_waits_for_the_late_event_that_has_it() {
    let desk = Desk::new();
    for (lsn, notes) in [(2, "__debezium_unavailable_value"), (1, "long")] {
        apply(
            &desk,
            "envelope=debezium --scd=1",
            &[debezium("u", lsn, json!({"id": 1, "n": lsn, "notes": notes}))],
        );
    }
    assert_eq!(desk.rows(" --columns=n,notes"), ["2,long"]);
}

#[test]
fn a_truncate_ends_every_key_and_the_late_events_before_it() {
    for (scd, columns, rows) in [
        (2, "id,__START_AT,__END_AT", &["1,10,20", "2,15,20", "3,30,40", "4,50,"][..]),
        (1, "id", &["4"]),
    ] {
        let (desk, options) =
            (Desk::new(), format!("envelope=debezium --scd={scd} --where=id > 0"));
        let (insert, truncate) = (
            |id, lsn| debezium("c", lsn, json!({"id": id})),
            |lsn| debezium("t", lsn, json!(null)),
        );
        apply(&desk, &options, &[insert(1, 10), json!(null)]);
        apply(&desk, &options, &[truncate(20)]);
        apply(&desk, &options, &[insert(3, 30), truncate(40), insert(4, 50)]);
        apply(&desk, &options, &[insert(2, 15), truncate(20)]);
        assert_eq!(desk.rows(&format!(" --columns={columns}")), rows);
    }
}

/// The values are as Kafka Connect's JSON converter writes 12.34, 1980-01-01 and times on 2026-01-05.
#[test]
fn a_schema_gives_the_logical_types() {
    let field = |name, kind, logical| json!({"field": name, "type": kind, "name": logical, "optional": true});
    let mut price = field("price", "bytes", "org.apache.kafka.connect.data.Decimal");
    price["parameters"] = json!({"scale": "2", "connect.decimal.precision": "10"});
    let fields = [
        json!({"field": "id", "type": "int32"}),
        price,
        field("born", "int32", "io.debezium.time.Date"),
        field("ms", "int64", "io.debezium.time.Timestamp"),
        field("us", "int64", "io.debezium.time.MicroTimestamp"),
    ];
    let schema = json!({"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": fields}]});
    let wrapped = |payload| json!({"schema": schema, "payload": payload});
    let row = |id| json!({"id": id, "price": "BNI=", "born": 3652, "ms": 1_767_607_200_250_i64, "us": 1_500_000});
    let messages = [
        debezium("r", 1, row(1)),
        debezium("c", 2, row(2)),
        debezium("d", 3, json!({"id": 2})),
        json!(null),
    ];
    let desk = Desk::new();
    apply(&desk, "envelope=debezium --scd=1", &messages.map(wrapped));
    let expected = "1,12.34,1980-01-01,2026-01-05T10:00:00.25,1970-01-01T00:00:01.5";
    assert_eq!(desk.rows(" --columns=id,price,born,ms,us"), [expected]);

    let (desk, options) = (
        Desk::new(),
        "envelope=debezium --scd=1 --schema=price decimal(10,2), born date, ms timestamp_ntz",
    );
    apply(&desk, options, &[debezium("c", 1, row(1))]);
    apply(&desk, options, &[debezium("c", 2, row(2)), debezium("d", 3, json!({"id": 1}))]);
    assert_eq!(
        desk.rows(" --columns=id,price,born,ms"),
        ["2,12.34,1980-01-01,2026-01-05T10:00:00.25"]
    );
}

#[test]
fn each_connector_of_debezium_is_ordered_by_its_log() {
    let sql_server = |lsn, serial| json!({"commit_lsn": "00000027:00000758:0005", "change_lsn": lsn, "event_serial_no": serial});
    for [earlier, later] in [
        [
            json!({"file": "bin.999999", "pos": 900, "row": 1}),
            json!({"file": "bin.1000000", "pos": 4, "row": 0}),
        ],
        [json!({"scn": "999"}), json!({"scn": "1000"})],
        [
            sql_server(json!(null), json!(null)),
            sql_server(json!("00000027:00000758:0003"), json!(2)),
        ],
    ] {
        let message =
            |city, source| [json!({"after": {"id": 1, "city": city}, "op": "u", "source": source})];
        let desk = Desk::new();
        apply(&desk, "envelope=debezium --scd=1", &message("Lima", later));
        apply(&desk, "envelope=debezium --scd=1", &message("Oslo", earlier));
        assert_eq!(desk.rows(" --columns=city"), ["Lima"]);
    }
}

#[test]
fn within_one_second_the_later_line_wins_across_batches_too() {
    let message = |kind, id, city| json!({"type": kind, "ts": 5, "data": {"id": id, "city": city}});
    for scd in [1, 2] {
        let (desk, options) = (Desk::new(), format!("envelope=maxwell --scd={scd}"));
        let start = json!({"type": "bootstrap-start", "ts": 1, "data": {}});
        apply(
            &desk,
            &options,
            &[
                start,
                message("delete", 1, "Oslo"),
                message("insert", 1, "Lima"),
                message("insert", 2, "Pune"),
            ],
        );
        apply(&desk, &options, &[message("delete", 2, "Pune")]);
        assert_eq!(desk.rows(" --columns=id,city"), ["1,Lima"]);
    }
}

#[test]
fn maxwells_position_orders_as_numbers_and_a_commit_is_its_transactions_last_row() {
    let message = |city, position, xoffset: Option<i32>| json!({"type": "update", "ts": 5, "position": position, "xoffset": xoffset, "data": {"id": 1, "city": city}});
    let desk = Desk::new();
    let messages = [
        message("c", "m.000001:1000", None),
        message("b", "m.000001:1000", Some(7)),
        message("a", "m.000001:999", None),
    ];
    apply(&desk, "envelope=maxwell --scd=1", &messages);
    assert_eq!(desk.rows(" --columns=city"), ["c"]);
}

#[test]
fn canal_shifts_keys_in_one_statement_and_truncates() {
    let (desk, options) = (Desk::new(), "envelope=canal --scd=1 --schema=id int");
    let rows =
        |ids: [&str; 2]| json!([{"id": ids[0], "city": "Oslo"}, {"id": ids[1], "city": "Lima"}]);
    apply(
        &desk,
        options,
        &[
            json!({"type": "INSERT", "es": 1, "id": 1, "data": rows(["1", "2"]), "old": null}),
            json!({"type": "ALTER", "es": 2, "id": 2, "data": null, "isDdl": true}),
            json!({"type": "UPDATE", "es": 3, "id": 3, "data": rows(["3", "2"]), "old": [{"id": "2"}, {"id": "1"}]}),
        ],
    );
    assert_eq!(desk.rows(" --columns=id,city"), ["2,Lima", "3,Oslo"]);
    apply(
        &desk,
        options,
        &[json!({"type": "TRUNCATE", "es": 4, "id": 4, "data": null, "isDdl": true})],
    );
    assert_eq!(desk.rows(" --columns=id"), [""; 0]);
}

#[test]
fn dms_has_no_op_in_its_first_load() {
    let (desk, load) = (
        Desk::new(),
        "autocdc --source=e.csv --envelope=dms --scd=2 --keys=id --sequence-by=at --except-columns=at",
    );
    desk.put("e.csv", "at,id,city\n1,1,Oslo\n1,2,Lima\n").run(load);
    desk.put("e.csv", "Op,at,id,city\nD,2,1,\nI,2,1,Pune\nD,2,2,\n").run(load);
    assert_eq!(
        desk.rows(&format!(" --columns=id,city,{HISTORY}")),
        ["1,Oslo,1,2", "1,Pune,2,", "2,Lima,1,2"]
    );
}

#[test]
fn a_change_of_dms_wins_over_the_load_of_its_time() {
    let desk = Desk::new();
    desk.put("in/LOAD1.csv", "at,id,city\n1,1,Oslo\n")
        .put("in/2026.csv", "Op,at,id,city\nU,1,1,Lima\n");
    desk.run("autocdc --source=in --envelope=dms --scd=1 --keys=id --sequence-by=at");
    assert_eq!(desk.rows(" --columns=city"), ["Lima"]);
}

#[test]
fn in_a_change_feed_an_insert_replaces_the_delete_of_its_version() {
    let (desk, load) = (Desk::new(), "autocdc --source=e.csv --envelope=delta --scd=2 --keys=id");
    let rows = "1,a,insert,0\n1,b,insert,1\n1,a,delete,1\n1,c,update_postimage,2\n1,b,update_preimage,2\n1,c,delete,3\n";
    desk.put("e.csv", format!("id,v,_change_type,_commit_version\n{rows}")).run(load);
    assert_eq!(desk.rows(&format!(" --columns=v,{HISTORY}")), ["a,0,1", "b,1,2", "c,2,3"]);
    desk.put("e.csv", "id,v\n1,a\n").refuses(load, &["lacks `_change_type`", "`weir changes`"]);
}

#[test]
fn an_absent_field_is_no_news_in_any_order() {
    let events = [
        json!({"id": 1, "seq": 1, "city": "Oslo", "phone": "555"}),
        json!({"id": 1, "seq": 2, "phone": null}),
        json!({"id": 1, "seq": 3, "city": "Lima"}),
    ];
    for (order, scd, rows) in [
        ([0, 2, 1], 2, &["Lima,", "Oslo,", "Oslo,555"][..]),
        ([2, 1, 0], 1, &["Lima,"]),
        ([0, 2, 1], 1, &["Lima,"]),
    ] {
        let (desk, options) = (
            Desk::new(),
            format!("ignore-absent --scd={scd} --sequence-by=seq --except-columns=seq"),
        );
        order.iter().for_each(|&index| _ = apply(&desk, &options, &events[index..=index]));
        assert_eq!(desk.rows(" --columns=city,phone"), rows, "{order:?}");
    }
    let load = "autocdc --source=e.csv --ignore-absent --scd=1 --keys=id --sequence-by=seq";
    Desk::new().put("e.csv", "id,seq\n1,1\n").refuses(load, &["only files of JSON"]);
}

#[test]
fn a_star_selects_a_structs_fields_and_a_name_replaces_one() {
    let desk = Desk::new();
    let options =
        "scd=1 --sequence-by=source.lsn --select=after.* --select=city = upper(after.city)";
    apply(&desk, options, &[debezium("c", 1, json!({"id": 1, "city": "Oslo"}))]);
    assert_eq!(desk.rows(" --columns=id,city"), ["1,OSLO"]);
}

#[test]
fn evolve_widens_the_rows_and_the_hidden_state() {
    let desk = Desk::new();
    let load = |kind| {
        format!(
            "autocdc --source=e.csv --scd=2 --keys=id --sequence-by=at --except-columns=at --schema=n {kind}"
        )
    };
    desk.put("e.csv", "id,at,n\n1,1,3\n1,5,3\n").run(&load("int"));
    desk.put("e.csv", "id,at,n\n1,3,5000000000\n")
        .refuses(&load("bigint"), &["int to bigint", "--evolve"]);
    desk.run(&format!("{} --evolve", load("bigint")));
    assert_eq!(desk.rows(&format!(" --columns=n,{HISTORY}")), ["3,1,3", "3,5,", "5000000000,3,5"]);
}

#[test]
fn a_target_follows_a_tables_changes_exactly_once() {
    for property in ["delta.enableRowTracking", "delta.enableChangeDataFeed"] {
        let (source, desk) = (Desk::new(), Desk::new());
        let follow = format!(
            "autocdc --source={} --envelope=delta --scd=2 --keys=id",
            source.table().display()
        );
        source.write("id,v\n1,a\n2,a\n", &format!(" --property={property}=true"));
        desk.run(&follow);
        assert!(desk.run(&follow).contains("no new version"));
        for change in [
            "update --set=v = 'b' --where=id = 1",
            "update --set=id = 3 --where=id = 2",
            "delete --where=id = 1",
        ] {
            source.run(change);
        }
        assert_eq!(desk.json(&follow)["version"], 1);
        assert_eq!(
            desk.rows(&format!(" --columns=id,v,{HISTORY}")),
            ["1,a,0,1", "1,b,1,3", "2,a,0,2", "3,a,2,"]
        );
        std::fs::remove_dir_all(source.table()).unwrap();
        source.write("id,v\n1,a\n", &format!(" --property={property}=true"));
        desk.refuses(&follow, &["another table", "discard"]);
    }
}

#[test]
fn without_a_schema_a_value_is_decoded_only_beyond_doubt() {
    for (kind, values, expected) in [
        ("decimal(10,2)", json!(["1000", "12.50"]), Ok(["1000.00", "12.50"])),
        ("decimal(10,2)", json!(["1234", "BNI="]), Ok(["-26588.24", "12.34"])),
        ("decimal(10,3)", json!([{"scale": 3, "value": "Bdw="}, null]), Ok(["", "1.500"])),
        ("decimal(10,0)", json!(["1234", null]), Err("digits or Base64")),
        (
            "timestamp_ntz",
            json!([0, 253_402_300_799_000_i64]),
            Ok(["1970-01-01T00:00:00", "9999-12-31T23:59:59"]),
        ),
        (
            "timestamp_ntz",
            json!([1_000_000, 1_767_607_200_000_000_i64]),
            Ok(["1970-01-01T00:00:01", "2026-01-05T10:00:00"]),
        ),
        (
            "timestamp_ntz",
            json!([100_000_000_000_000_i64, null]),
            Err("milliseconds or of microseconds"),
        ),
    ] {
        let desk = Desk::new();
        let lines =
            (0..2).map(|id| format!("{}\n", debezium("c", 1, json!({"id": id, "v": values[id]}))));
        let load = format!(
            "autocdc --source=e.json --keys=id --envelope=debezium --scd=1 --schema=v {kind}"
        );
        desk.put("e.json", String::from_iter(lines));
        match expected {
            Ok(rows) => assert_eq!((desk.run(&load), desk.rows(" --columns=v")).1, rows),
            Err(doubt) => desk.command(&load).fails(1, &[doubt, "line 1"]),
        }
    }
}

#[test]
fn microseconds_near_1970_take_the_unit_of_their_columns_other_values() {
    let event = |id: i64, at: i64| debezium("c", id, json!({"id": id, "at": at}));
    let (desk, options) = (Desk::new(), "envelope=debezium --scd=1 --schema=`at` timestamp_ntz");
    // The first and the last message are in different blocks of the file.
    let nulls = (2..9000).map(|id| debezium("c", id, json!({"id": id, "at": null})));
    let first = [event(1, 1_000_000)].into_iter().chain(nulls);
    apply(&desk, options, &Vec::from_iter(first.chain([event(9000, 1_767_607_200_000_000)])));
    apply(&desk, options, &[event(9001, -86_400_000_000)]);
    assert_eq!(
        desk.rows(" --columns=at --where=`at` IS NOT NULL"),
        ["1969-12-31T00:00:00", "1970-01-01T00:00:01", "2026-01-05T10:00:00"]
    );
}

#[test]
fn a_column_whose_times_show_two_units_is_refused() {
    let (millis, micros) = (1_767_225_600_000, 1_767_225_600_000_000);
    let (year_1, year_20260) = (-62_135_596_800_000, 577_000_000_000_000);
    let events = |times: &[i64]| {
        Vec::from_iter(
            times.iter().zip(0..).map(|(at, id)| debezium("c", id, json!({"id": id, "at": at}))),
        )
    };
    let options = "envelope=debezium --scd=1 --schema=`at` timestamp_ntz";
    for (earlier, later) in [
        (&[][..], &[millis, micros, micros][..]),
        (&[], &[500_000_000_000, year_20260]),
        (&[millis, year_1], &[micros; 20]),
        (&[micros], &[millis]),
    ] {
        let desk = Desk::new();
        if !earlier.is_empty() {
            apply(&desk, options, &events(earlier));
        }
        desk.put("e.json", String::from_iter(events(later).iter().map(Value::to_string)));
        desk.command(&format!("autocdc --source=e.json --keys=id --{options}")).fails(1, &["`at`"]);
    }
}

#[test]
fn a_sentinel_that_was_rounded_into_the_year_10000_keeps_its_unit() {
    let event = |id: i64, at: i64| debezium("c", id, json!({"id": id, "at": at}));
    let events =
        [event(1, 1_767_225_600_000), event(2, 253_402_300_800_000), event(3, 253_402_300_800_000)];
    let desk = Desk::new();
    apply(&desk, "envelope=debezium --scd=1 --schema=`at` timestamp_ntz", &events);
    assert_eq!(desk.rows(" --columns=id --where=year(`at`) = 2026"), ["1"]);
    assert_eq!(desk.rows(" --columns=id --where=year(`at`) = 10000"), ["2", "3"]);
}

#[test]
fn a_notice_is_skipped_and_a_foreign_line_is_refused() {
    let (desk, options) = (Desk::new(), "envelope=debezium --scd=1 --where=kind = 'a'");
    let row = |id, list: &[u8]| json!({"id": id, "kind": "a", "list": list});
    let notices =
        [json!({"ts_ms": 1}), json!({"status": "BEGIN", "event_count": null}), json!({"op": "m"})];
    apply(
        &desk,
        options,
        &[&notices[..], &[debezium("c", 1, row(1, &[1])), debezium("c", 2, row(2, &[2]))]].concat(),
    );
    apply(
        &desk,
        options,
        &[
            debezium("d", 3, json!({"id": 1})),
            debezium("u", 4, row(2, b"__debezium_unavailable_value")),
        ],
    );
    assert_eq!(desk.rows(" --columns=id,list"), ["2,[2]"]);
    for line in [r#"{"id": 4, "__op": "c"}"#, r#"{"op": "U", "after": {"id": 4}}"#] {
        desk.put("e.json", line).refuses(
            &format!("autocdc --source=e.json --keys=id --{options}"),
            &["line 1", "`op`"],
        );
    }

    let (desk, alter) = (Desk::new(), json!({"type": "table-alter", "old": {"charset": "utf8"}}));
    apply(
        &desk,
        "envelope=maxwell --scd=1",
        &[alter, json!({"type": "insert", "ts": 1, "data": {"id": 1}})],
    );
    assert!(!desk.run("scan").contains("charset"));
}

#[test]
fn the_zeros_in_a_delete_of_postgresql_do_not_filter_it_out() {
    let desk = Desk::new();
    let row = |id, region, tier, is_open| {
        let (day, time) = if tier == 0 { (0, 0) } else { (20_000, 1_750_000_000_000_000_i64) };
        json!({"id": id, "region": region, "tier": tier, "open": is_open, "day": day, "at": time, "local": time})
    };
    let messages = [
        debezium("c", 1, row(0, "eu", 1, true)),
        debezium("c", 2, row(1, "eu", 1, true)),
        debezium("d", 3, row(0, "", 0, false)),
        debezium("d", 4, row(2, "us", 1, true)),
    ];
    let condition = "region = 'eu' AND tier > 0 AND open AND least(year(day), year(`at`), year(`local`)) > 2000";
    let schema = "day date, `at` timestamp, `local` timestamp_ntz";
    apply(
        &desk,
        &format!("envelope=debezium --scd=1 --schema={schema} --where={condition}"),
        &messages,
    );
    assert_eq!(desk.rows(" --columns=id"), ["1"]);
}

#[test]
fn a_delete_meets_any_condition_on_a_value_that_it_lacks() {
    let row = |id| json!({"id": id, "email": "a"});
    let maxwell = |kind, ts, row| json!({"type": kind, "ts": ts, "data": row});
    let key = || json!({"id": 1});
    for (envelope, messages) in [
        ("debezium", [debezium("c", 1, row(1)), debezium("c", 1, row(2)), debezium("d", 2, key())]),
        (
            "maxwell",
            [
                maxwell("insert", 1, row(1)),
                maxwell("insert", 1, row(2)),
                maxwell("delete", 2, key()),
            ],
        ),
    ] {
        for condition in ["email IS NOT NULL", "id > 0 AND nvl(email, '') <> ''"] {
            let desk = Desk::new();
            apply(&desk, &format!("envelope={envelope} --scd=1 --where={condition}"), &messages);
            assert_eq!(desk.rows(" --columns=id"), ["2"], "{envelope}, {condition}");
        }
    }
}

#[test]
fn a_delete_of_another_table_is_skipped_whatever_values_it_lacks() {
    let of_other = |op, row| {
        let mut message = debezium(op, 2, row);
        message["source"]["table"] = json!("other");
        message
    };
    let insert = debezium("c", 1, json!({"id": 1, "region": "eu"}));
    let messages = [insert, of_other("d", json!({"id": 1})), of_other("t", json!(null))];
    for condition in [
        "(source.table = 'people' AND region = 'eu') OR (source.table = 'staff' AND region = 'us')",
        "NOT (source.table <> 'people' OR region <> 'eu')",
        "source.table = 'people' AND if(op = 'c', region = 'eu', length(region) > id)",
    ] {
        let (desk, options) =
            (Desk::new(), format!("envelope=debezium --scd=1 --where={condition}"));
        apply(&desk, &options, &messages);
        assert_eq!(desk.rows(" --columns=id"), ["1"], "{condition}");
        apply(&desk, &options, &[debezium("d", 3, json!({"id": 1}))]);
        assert_eq!(desk.run("count"), "0\n", "{condition}");
    }
}

#[test]
fn one_test_cannot_read_both_a_column_and_the_messages_table() {
    let desk = Desk::new();
    desk.put("e.json", debezium("c", 1, json!({"id": 1, "region": "eu"})).to_string());
    for condition in [
        "CASE WHEN source.table = 'other' THEN false ELSE region = 'eu' END",
        "coalesce(source.table = 'people' AND region = 'eu', false)",
    ] {
        desk.refuses(
            &format!(
                "autocdc --source=e.json --keys=id --envelope=debezium --scd=1 --where={condition}"
            ),
            &["`region`", "`source.table`", "AND, OR"],
        );
    }
}

#[test]
fn a_delete_of_postgresql_that_may_hold_a_default_is_refused_only_if_it_would_end_a_row() {
    let event = |op, lsn, id, region| debezium(op, lsn, json!({"id": id, "region": region}));
    for (scd, columns, deleted, kept) in
        [(1, "id", &[][..], &["1"][..]), (2, "id,__END_AT", &["1,9", "2,4"], &["1,", "2,4"])]
    {
        for (condition, rows) in [
            ("op = 'd' OR region = 'eu'", deleted),
            ("coalesce(after.region, before.region) = 'eu'", kept),
        ] {
            let (desk, options) = (Desk::new(), format!("envelope=debezium --scd={scd} --where="));
            let plain = format!("{options}region = 'eu'");
            let before_its_row = event("d", 1, 1, "us");
            apply(&desk, &plain, &[before_its_row, event("c", 2, 1, "eu"), event("c", 3, 2, "eu")]);
            apply(&desk, &plain, &[event("d", 4, 2, "eu"), event("d", 5, 2, "us")]);
            apply(&desk, &plain, &[event("d", 6, 2, "us"), event("d", 7, 3, "us")]);
            let doubtful = event("d", 9, 1, "us");
            desk.put("e.json", doubtful.to_string()).refuses(
                &format!("autocdc --source=e.json --keys=id --{plain}"),
                &["id = 1", "default", "op = 'd' OR"],
            );
            apply(&desk, &format!("{options}{condition}"), &[doubtful]);
            assert_eq!(desk.rows(&format!(" --columns={columns}")), rows, "SCD{scd}, {condition}");
        }
    }
}

#[test]
fn a_changed_key_whose_large_value_was_not_sent_is_refused() {
    let desk = Desk::new();
    apply(
        &desk,
        "envelope=debezium --scd=1",
        &[debezium("c", 1, json!({"id": 1, "notes": "long"}))],
    );
    let delete = debezium("d", 2, json!({"id": 1}));
    let create = debezium("c", 2, json!({"id": 2, "notes": "__debezium_unavailable_value"}));
    desk.put("moved.json", format!("{delete}\n{create}\n")).refuses(
        "autocdc --source=moved.json --keys=id --envelope=debezium --scd=1",
        &["id = 2", "`notes`", "REPLICA IDENTITY FULL"],
    );
}
