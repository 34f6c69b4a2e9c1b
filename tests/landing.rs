//! Folders in which files keep landing, and sources that grow. The manual's test runs the two recipes.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::support::dimension::{Dimension, events, metric, spelled};
use crate::support::faults::Faulty;
use crate::support::{session, weir};

fn land(target: &Dimension, name: &str, text: &str) {
    fs::write(
        target.sources.join(name),
        events(text).iter().map(|event| format!("{event}\n")).collect::<String>(),
    )
    .unwrap();
}

fn take_new(
    target: &Dimension,
    session: &weir_table::Session,
) -> weir_table::Result<weir_table::Written> {
    let mut arguments = target.arguments.clone();
    (arguments["source"], arguments["new_files"]) =
        (target.sources.path().to_str().into(), true.into());
    target.table.plan(json!({"autocdc": arguments}), session)?.run()
}

#[test]
fn each_file_is_taken_once_whatever_its_name_and_time() {
    let target = Dimension::new("c string, p string", json!({}));
    let taken = || take_new(&target, &session(2)).unwrap();
    assert_eq!(taken().version, None);
    land(&target, "5.json", "U50 a");
    ["6.json.tmp", ".7.json", "8.json.inprogress"]
        .into_iter()
        .for_each(|name| land(&target, name, "U60 z"));
    assert_eq!(metric(&taken(), "numSourceRows"), 1);

    land(&target, "1.json", "U10 b, U20 c");
    File::options()
        .write(true)
        .open(target.sources.join("1.json"))
        .unwrap()
        .set_modified(SystemTime::UNIX_EPOCH)
        .unwrap();
    fs::rename(target.sources.join("6.json.tmp"), target.sources.join("6.json")).unwrap();
    assert_eq!(metric(&taken(), "numSourceRows"), 3);
    assert_eq!(spelled(target.rows()), "b-[10,20)@10 c-[20,50)@20 a-[50,60)@50 z-[60,)@60");

    let options = [
        "--new-files",
        "--scd=2",
        "--keys=id",
        "--sequence-by=seq",
        "--source",
        target.sources.path().to_str().unwrap(),
    ];
    assert_eq!(
        weir("autocdc", &target.table).args(&options).text(),
        "Nothing to do: no file is new.\n"
    );
    assert_eq!(target.table.open().version(), Some(1));
}

#[test]
fn a_file_is_known_by_its_contents() {
    let target = Dimension::new("c string, p string", json!({}));
    for (seconds, text, version) in
        [(1, "U10 a", Some(0)), (2, "U10 a", None), (3, "U20 b", Some(1))]
    {
        land(&target, "batch.json", text);
        File::open(target.sources.join("batch.json"))
            .unwrap()
            .set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds))
            .unwrap();
        assert_eq!(take_new(&target, &session(1)).unwrap().version, version);
    }
    assert_eq!(spelled(target.rows()), "a-[10,20)@10 b-[20,)@20");
}

#[test]
fn a_file_counts_as_taken_only_if_its_batch_landed() {
    for step in 0.. {
        let (target, storage) =
            (Dimension::new("c string, p string", json!({})), Faulty::new(step, true));
        land(&target, "1.json", "U10 a");
        take_new(&target, &session(1)).unwrap();
        land(&target, "2.json", "U20 b");
        drop(take_new(&target, &storage.session()));
        take_new(&target, &session(1)).unwrap();
        assert_eq!(
            (spelled(target.rows()).as_str(), target.table.open().version()),
            ("a-[10,20)@10 b-[20,)@20", Some(1)),
            "step {step}"
        );
        if !storage.has_failed() {
            break;
        }
    }
}

#[test]
fn events_are_reshaped_and_chosen_first() {
    let target = Dimension::new(
        "c string, p string",
        json!({"select": ["*", "c = upper(c)"], "where": "c IS DISTINCT FROM 'X'"}),
    );
    target.apply(&events("U10 a1, U20 x2, U30 b3, D40"));
    assert_eq!(spelled(target.rows()), "A1[10,30)@10 B3[30,40)@30");
    target.refuses(
        &events("U50 a"),
        json!({"select": ["*", "c = town"]}),
        &["UNRESOLVED_COLUMN", "town"],
    );
}

#[test]
fn with_evolve_a_new_column_is_tracked_as_if_it_had_been_null() {
    let (target, whole) =
        (Dimension::new("c string", json!({})), Dimension::new("c string, p string", json!({})));
    let mut early = events("U10 a, U30 a, U50 b");
    whole.apply(&early);
    early.iter_mut().for_each(|event| drop(event.as_object_mut().unwrap().remove("p")));
    target.apply(&early);

    let (late, schema) = (events("U20 a1, U60 b2"), &whole.arguments["schema"]);
    target.refuses(&late, json!({"schema": schema}), &["--evolve"]);
    target.apply_with(&late, json!({"schema": schema, "evolve": true}));
    whole.apply(&late);
    assert_eq!(
        spelled(target.rows()),
        "a-[10,20)@10 a1[20,30)@20 a-[30,50)@30 b-[50,60)@50 b2[60,)@60"
    );
    assert_eq!(target.rows(), whole.rows());
}
