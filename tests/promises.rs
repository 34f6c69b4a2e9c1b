//! What programs and stored tables rely on. Entries here are added, and never changed or removed.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use weir_planner::Request;
use weir_table::TableOptions;

use crate::support::tables::Scratch;
use crate::support::{project, weir};

const COMMON: &str = "time-zone= threads= memory-limit= storage-option= explain metrics help";
const ROWS: &str = "columns= where= limit= format= output= escape-formulas";
const AS_OF: &str = "version= timestamp=";
const KEYS: &str = "keys-from= on= source-format= source-option=";
const COMMIT: &str = "dry-run json app-id= batch-id=";
const CHANGES: &str = "from-version= from-timestamp= to-version= to-timestamp= from-exclusive \
    to-exclusive reader= dedup= compute-updates cursor=";
const AUTOCDC: &str = "source= scd= keys= sequence-by= delete-when= schema= columns= except-columns= \
    track-history= track-history-except= ignore-null= ignore-null-except= ignore-null-all \
    full-refresh accept-outside-changes new-files select= where= evolve on-tie= accept-changed-options \
    source-format= source-option= envelope= ignore-absent snapshot allow-empty";
const ADOPT: &str = "source= source-format= source-option= schema= keys= start= end= open-end= columns= \
    except-columns= track-history= track-history-except= dry-run json";
const DEFINITION: &str = "partition-by= cluster-by= property=";
const WRITE: &str = "source= source-format= source-option= schema= mode= replace-where= dynamic-partitions \
    overwrite-schema evolve cast";
const ALTER: &str = "set= unset= drop-constraint= rename-column= add-column= widen= cluster-by= \
    drop-column= add-constraint= dry-run json";

/// A flag that ends in `=` takes a value.
const COMMANDS: [(&str, &[&str]); 19] = [
    ("write", &[WRITE, DEFINITION, COMMIT]),
    ("create", &["schema= dry-run json", DEFINITION]),
    ("convert", &["partition-by= property= dry-run json"]),
    ("alter", &[ALTER]),
    ("restore", &["undo-forget dry-run json", AS_OF]),
    ("history", &["limit= json"]),
    ("scan", &[ROWS, AS_OF, KEYS]),
    ("count", &["where= json", AS_OF, KEYS]),
    ("inspect", &["json", AS_OF]),
    ("update", &["set= where=", KEYS, COMMIT]),
    ("delete", &["where= all", KEYS, COMMIT]),
    ("autocdc", &[AUTOCDC, COMMIT]),
    ("adopt", &[ADOPT]),
    ("changes", &[CHANGES, ROWS]),
    ("skew", &["by= top= where= json", AS_OF]),
    ("forget", &["keys-from= source-format= source-option= accept-outside-changes", COMMIT]),
    ("optimize", &["purge zorder-by= where= full dry-run json"]),
    ("vacuum", &["retain-hours= no-retention-check dry-run json"]),
    ("completions", &[]),
];

#[test]
fn each_command_has_its_flags_and_a_shell_completes_them() {
    let [bash, zsh, fish] = ["bash", "zsh", "fish"].map(|shell| weir("completions", shell).text());
    for (command, groups) in COMMANDS {
        let help = weir(command, "-h").text();
        let found = help.lines().filter(|line| line.trim_start().starts_with('-')).map(|line| {
            let (name, rest) = line.split_once("--").unwrap().1.split_once(' ').unwrap_or_default();
            // A value in brackets may be left out, so the flag alone still works.
            let name = name.split('[').next().unwrap();
            format!("{name}{}", if rest.starts_with('<') { "=" } else { "" })
        });
        let promised = groups.iter().chain([&COMMON]).flat_map(|flags| flags.split_whitespace());
        let promised: BTreeSet<_> = promised.map(str::to_owned).collect();
        assert_eq!(found.collect::<BTreeSet<_>>(), promised, "{command}");
        for flag in promised {
            let name = flag.trim_end_matches('=');
            for script in [&bash, &zsh] {
                assert!(script.contains(&format!("--{name}")), "{flag}");
            }
            let long = format!("-l {name} ");
            let of_command = format!("subcommand {command}\"");
            let completes = |line: &str| line.contains(&of_command) && line.contains(&long);
            assert!(fish.lines().any(completes), "{command} --{flag}");
        }
    }
    for (command, values) in [
        ("scan", "table csv jsonl arrow parquet null"),
        ("changes", "tracked feed none drop-carryovers net-changes"),
    ] {
        let help = weir(command, "--help").text();
        values
            .split(' ')
            .for_each(|value| assert!(help.contains(&format!("- {value}")), "{value}"));
    }
}

#[test]
fn printed_json_keeps_its_fields() {
    let table = Scratch::copy_of(&project("examples/orders"));
    let assert_has = |json: Value, paths: &str| {
        for path in paths.split_whitespace() {
            assert!(json.pointer(&format!("/{path}")).is_some(), "no {path} in {json}");
        }
    };
    let inspect = "version columns/0/name columns/0/type partition_columns files bytes rows \
        files_with_deletion_vectors deleted_rows deleted_share properties protocol/reader_version \
        protocol/writer_version protocol/reader_features protocol/writer_features commits/0/version \
        commits/0/timestamp commits/0/operation";
    let history = "0/version 0/timestamp 0/operation 0/engine 0/parameters 0/metrics \
        0/rows/inserted 0/rows/updated 0/rows/deleted 0/files/added 0/files/removed";
    let skew = "columns rows keys/0/key keys/0/lower keys/0/upper partitions/count \
        partitions/largest partitions/median";
    for (command, options, paths) in [
        ("count", &[][..], "version count"),
        ("inspect", &[], inspect),
        ("skew", &["--by=city"], skew),
        ("update", &["--set=total=0"], "version metrics/numUpdatedRows"),
        ("delete", &["--where=id=1007"], "version metrics/numDeletedRows"),
        ("optimize", &["--purge"], "version metrics/numAddedFiles metrics/numRemovedFiles"),
        ("vacuum", &["--dry-run"], "files metrics/numDeletedFiles"),
        ("history", &[], history),
    ] {
        let printed = weir(command, &table).args(options).args(&["--json"]).text();
        assert_has(serde_json::from_str(&printed).unwrap(), paths);
    }
    assert_has(
        weir("scan", &table).metrics(),
        "formulas_escaped \
        simd threads elapsed_ms rows files_listed files_skipped splits_read deletion_vectors_loaded \
        row_groups_read row_groups_skipped chunks_fused chunks_stock pages_read bytes_read \
        bytes_covered rows_deleted chunks_copied chunks_encoded bytes_written bytes_spilled \
        operators/0/stage operators/0/operator operators/0/rows operators/0/ms",
    );
}

/// An unknown field is an error, so each of these fails if one is renamed or takes another type.
#[test]
fn requests_and_options_keep_their_fields() {
    let (list, keys) = (json!(["a"]), json!({"from": "f", "on": ["a"]}));
    let commit = json!({"dry_run": true, "app_id": "a", "batch_id": 1});
    let changes = |reader: &str, dedup: &str| {
        json!({"changes": {"from_version": 1, "from_timestamp": "t", "to_version": 2, "to_timestamp": "t",
            "from_exclusive": true, "to_exclusive": true, "reader": reader, "dedup": dedup,
            "compute_updates": true, "cursor": "c", "columns": list, "where": "a", "limit": 1}})
    };
    let pairs = json!({"a": "b"});
    let least_autocdc = json!({"source": "s", "scd": 2, "keys": list, "sequence_by": "a"});
    for mut request in [
        json!({"scan": {}, "strings": "views"}),
        json!({"scan": {"columns": list, "where": "a", "limit": 1}, "keys": keys, "strings": "offsets", "time_zone": "UTC"}),
        json!({"count": {"where": "a"}, "keys": keys}),
        changes("tracked", "none"),
        changes("feed", "drop-carryovers"),
        changes("feed", "net-changes"),
        json!({"skew": {"by": list, "top": 1, "where": "a"}}),
        json!({"update": {"set": list, "where": "a"}, "keys": keys, "commit": commit}),
        json!({"delete": {"where": "a", "all": false}, "keys": keys, "commit": {}}),
        json!({"autocdc": least_autocdc}),
        json!({"autocdc": {"source": "s", "schema": "a int", "select": list, "where": "a", "new_files": true,
            "evolve": true, "scd": 1, "keys": list, "sequence_by": "a", "delete_when": "a", "columns": list,
            "except_columns": list, "track_history": list, "track_history_except": list, "ignore_null": list,
            "ignore_null_except": list, "ignore_null_all": true, "full_refresh": true,
            "accept_outside_changes": true, "on_tie": "last", "accept_changed_options": true}, "commit": commit}),
        json!({"forget": {"keys_from": "f", "accept_outside_changes": true}, "commit": commit}),
        json!({"autocdc": {"source": "s", "source_format": "csv", "source_options": pairs, "scd": 2, "keys": list,
            "envelope": "debezium", "ignore_absent": true, "snapshot": true, "allow_empty": true}}),
        json!({"adopt": {"source": "s", "source_format": "csv", "source_options": pairs, "schema": "a int", "keys": list,
            "start": "a", "end": "b", "open_end": "c", "columns": list, "except_columns": list, "track_history": list,
            "track_history_except": list}}),
        json!({"optimize": {"purge": true}}),
        json!({"optimize": {"zorder_by": list, "where": "a", "full": true}}),
        json!({"write": {"source": "s", "source_format": "csv", "schema": "a int", "mode": "overwrite",
            "partition_by": list, "cluster_by": list, "properties": pairs, "replace_where": "a",
            "dynamic_partitions": true, "overwrite_schema": true, "evolve": true, "cast": true}, "commit": commit}),
        json!({"create": {"schema": "a int", "partition_by": list, "cluster_by": list, "properties": pairs}}),
        json!({"write": {"name": "n", "description": "d", "cast_losslessly": true, "require_all_columns": true,
            "allow_any_names": true}, "commit": {"read_version": 1, "info": pairs},
            "files": {"compression": "zstd", "target_size": 1}}),
        json!({"create": {"schema": "a int", "name": "n", "description": "d", "allow_any_names": true}}),
        json!({"merge": {"source": "s", "on": "a", "when": list, "evolve": true, "target_alias": "a", "source_alias": "b"}}),
        json!({"convert": {"partition_by": "a int", "properties": pairs}}),
        json!({"alter": {"set": pairs, "unset": list, "drop_constraints": list, "rename_columns": pairs,
            "add_columns": list, "widen": list, "cluster_by": list, "drop_columns": list, "add_constraints": pairs}}),
        json!({"restore": {"version": 1, "timestamp": "t", "undo_forget": true}}),
        json!({"history": {"limit": 1}}),
        json!({"vacuum": {"retain_hours": 1, "no_retention_check": true}}),
    ] {
        request["version"] = 1.into();
        Request::from_json(request.to_string().as_bytes()).unwrap();
    }
    let options = json!({"version": 1, "timestamp": "t", "threads": 1, "memory_limit": 1, "batch_rows": 1,
        "storage_options": {"aws_region": "r", "allow_other_writers": "true", "max_retries": "1"}});
    TableOptions::from_json(&options.to_string()).unwrap();
}

/// `tests/data/stored/README.md` has the events that made these files.
#[test]
fn a_target_and_a_cursor_in_format_1_are_continued() {
    let stored = Scratch::copy_of(&project("tests/data/stored/format-1"));
    let (target, events) = (stored.join("target"), stored.join("events.csv"));
    let apply = |batch: &str, rows: &str| {
        std::fs::write(&events, format!("id,city,op,seq\n{rows}")).unwrap();
        let options = "--scd=2 --keys=id --sequence-by=seq --except-columns=op,seq --ignore-null=city \
            --delete-when=op='D' --app-id=nightly --json";
        let command = weir("autocdc", &target).args(&Vec::from_iter(options.split_whitespace()));
        let printed =
            command.args(&["--batch-id", batch, "--source", events.to_str().unwrap()]).text();
        serde_json::from_str::<Value>(&printed).unwrap()["version"].clone()
    };
    let lines = |command, options: &[&str]| {
        let text = weir(command, &target).args(options).text();
        BTreeSet::from_iter(text.lines().skip(1).map(str::to_owned))
    };
    assert_eq!(apply("2", "9,Nowhere,U,1\n"), Value::Null);
    // Between a hidden event and its row; before a tombstone; of a forgotten key; under an inherited value.
    assert_eq!(apply("3", "1,Quito,U,15\n2,Lima,U,15\n3,Cusco,U,5\n4,Oslo,U,15\n"), 3);
    let expected = [
        "1,Lisbon,10,15",
        "1,Quito,15,20",
        "1,Lisbon,20,",
        "2,Lima,15,20",
        "4,Nairobi,10,15",
        "4,Oslo,15,",
    ];
    assert_eq!(
        lines("scan", &["--columns=id,city,__START_AT,__END_AT"]),
        expected.map(str::to_owned).into()
    );
    let cursor = stored.join("cursor.json");
    let read =
        lines("changes", &["--columns=_commit_version", "--cursor", cursor.to_str().unwrap()]);
    assert_eq!(read, ["3".to_owned()].into());
}

#[test]
fn an_scd1_target_in_format_1_is_continued() {
    let target = Scratch::copy_of(&project("tests/data/stored/format-1/latest"));
    let folder = Scratch::empty();
    let events = folder.join("events.csv");
    // Before a row; before a tombstone; of a new key.
    std::fs::write(&events, "id,city,op,seq\n1,Quito,U,10\n2,Lima,U,10\n3,Oslo,U,10\n").unwrap();
    weir("autocdc", &target)
        .args(&["--scd=1", "--keys=id", "--sequence-by=seq", "--except-columns=op,seq"])
        .args(&["--delete-when=op='D'", "--source", events.to_str().unwrap()])
        .text();
    let rows = weir("scan", &target).args(&["--columns=id,city"]).text();
    assert_eq!(BTreeSet::from_iter(rows.lines().skip(1)), ["1,Lisbon", "3,Oslo"].into());
}

#[test]
fn a_target_with_taken_files_from_the_first_release_is_continued() {
    let stored = Scratch::copy_of(&project("tests/data/stored/format-1/landing"));
    let (target, landing) = (stored.join("target"), stored.join("landing"));
    let apply = |name: &str, rows: &str| {
        std::fs::create_dir_all(&landing).unwrap();
        std::fs::write(landing.join(name), format!("id,city,seq\n{rows}")).unwrap();
        weir("autocdc", &target)
            .args(&["--scd=2", "--keys=id", "--sequence-by=seq", "--except-columns=seq"])
            .args(&["--new-files", "--source", landing.to_str().unwrap()])
            .text()
    };
    let cities = || weir("scan", &target).args(&["--columns=id,city,__START_AT"]).rows().rows;
    apply("late.csv", "1,Quito,20\n2,Lima,5\n");
    assert_eq!(cities(), ["1 'Lisbon' 10", "1 'Lisbon' 30", "1 'Quito' 20", "3 'Oslo' 10"]);
    let cursor = stored.join("cursor.json");
    let read = weir("changes", &target).args(&["--cursor", cursor.to_str().unwrap()]);
    let changes = read.args(&["--columns=city,_change_type"]).rows().rows;
    assert_eq!(
        changes,
        ["'Lisbon' 'delete'", "'Lisbon' 'insert'", "'Lisbon' 'insert'", "'Quito' 'insert'"]
    );

    // Its greatest sequence was never recorded, so a key that has left no trace is barred altogether.
    weir("delete", &target).args(&["--where=id = 3"]).text();
    std::fs::write(stored.join("keys.csv"), "id\n3\n").unwrap();
    let keys = stored.join("keys.csv");
    weir("forget", &target)
        .args(&["--accept-outside-changes", "--keys-from", keys.to_str().unwrap()])
        .text();
    apply("again.csv", "3,Oslo,10\n");
    assert_eq!(cities().len(), 3);
}
