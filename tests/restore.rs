//! `weir restore` and `weir history`.

use serde_json::json;

use crate::support::desk::Desk;
use crate::support::writing::age;

const LOAD: &str =
    "autocdc --source=landing --new-files --scd=2 --keys=id --sequence-by=seq --except-columns=seq";

fn history_rows(desk: &Desk) -> Vec<String> {
    desk.rows(" --columns=id,city,__START_AT,__END_AT")
}

#[test]
fn rows_and_definition_go_back_and_used_values_do_not() {
    let desk = Desk::new();
    desk.run("create --schema=serial bigint generated always as identity, n int --property=delta.enableDeletionVectors=true");
    desk.write("n\n1\n2\n", " --mode=append");
    desk.run("delete --where=n = 1");
    desk.run("alter --add-column=note string --set=delta.enableChangeDataFeed=true");
    desk.write("n\n3\n", " --mode=append");
    let restored = desk.json("restore --version=1");
    assert_eq!(
        [&restored["metrics"]["numRestoredFiles"], &restored["metrics"]["numRemovedFiles"]],
        [1, 2]
    );
    desk.write("n\n4\n", " --mode=append");
    assert_eq!(desk.rows(""), ["1,1", "2,2", "4,4"]);
    assert!(desk.json("inspect")["protocol"].to_string().contains("changeDataFeed"));
    assert!(desk.run("restore --version=6").starts_with("Nothing to do"));

    let history = desk.json("history");
    let rows = |index: usize| {
        ["inserted", "updated", "deleted"].map(|kind| history[index]["rows"][kind].clone())
    };
    assert_eq!(
        [1, 4, 5].map(rows),
        [[1, 0, 1], [0, 0, 1], [2, 0, 0]].map(|counts| counts.map(|count| json!(count)))
    );
    desk.run(&format!("restore --timestamp={}", history[4]["timestamp"].as_str().unwrap()));
    assert_eq!(desk.rows(""), ["2,2"]);
}

#[test]
fn a_version_whose_files_may_be_gone_is_refused() {
    let desk = Desk::new();
    desk.write("id\n1\n", "");
    desk.write("id\n2\n", " --mode=overwrite");
    desk.write("id\n3\n", " --mode=overwrite");
    let file_of =
        |version| desk.table().join(desk.actions(version, "add")[0]["path"].as_str().unwrap());
    std::fs::remove_file(file_of(0)).unwrap();
    desk.refuses("restore --version=0", &["is gone"]);

    // The file is there, as it is while a VACUUM has still to come to it.
    let bytes = std::fs::read(file_of(1)).unwrap();
    desk.run("vacuum --retain-hours=0 --no-retention-check");
    std::fs::write(file_of(1), bytes).unwrap();
    desk.refuses("restore --version=1", &["the VACUUM of version 3"]);

    age(&desk.table().join(format!("_delta_log/{:020}.json", 2)), 8);
    desk.refuses("restore --version=2", &["delta.deletedFileRetentionDuration"]);
    desk.refuses("restore --version=9", &["VERSION_NOT_FOUND"]);
}

#[test]
fn a_bad_load_is_undone_with_its_hidden_state_its_batch_id_and_its_files() {
    let desk = Desk::new();
    // The second event changes nothing, so only the hidden state has it.
    desk.put("landing/1.csv", "id,city,seq\n1,Oslo,10\n1,Oslo,30\n")
        .run(&format!("{LOAD} --app-id=job --batch-id=1"));
    desk.table()
        .join("_weir_autocdc")
        .read_dir()
        .unwrap()
        .for_each(|file| age(&file.unwrap().path(), 30));
    desk.put("landing/2.csv", "id,city,seq\n1,Wrong,20\n1,Wrong,25\n")
        .run(&format!("{LOAD} --app-id=job --batch-id=2"));
    desk.run("vacuum");
    let taken = &desk.json("history")[0]["source_files"];
    assert!(
        taken.as_array().unwrap().len() == 1
            && taken[0].as_str().unwrap().ends_with("landing/2.csv")
    );

    desk.run("restore --version=0");
    desk.put("landing/2.csv", "id,city,seq\n1,Lima,20\n")
        .run(&format!("{LOAD} --app-id=job --batch-id=2"));
    assert_eq!(history_rows(&desk), ["1,Lima,20,30", "1,Oslo,10,20", "1,Oslo,30,"]);
}

#[test]
fn a_restore_keeps_an_outside_change_known_and_erased_keys_erased() {
    let desk = Desk::new();
    desk.put("landing/1.csv", "id,city,seq\n1,Oslo,10\n2,Lima,10\n").run(LOAD);
    desk.run("update --set=city = 'Bern' --where=id = 1");
    desk.put("keys.csv", "id\n2\n").run("forget --keys-from=keys.csv --accept-outside-changes");
    desk.refuses("restore --version=1", &["erased keys", "--undo-forget"]);
    desk.run("restore --version=1 --undo-forget");
    desk.put("landing/2.csv", "id,city,seq\n2,Rome,20\n")
        .refuses(LOAD, &["--accept-outside-changes"]);
    desk.run(&format!("{LOAD} --accept-outside-changes"));
    assert_eq!(history_rows(&desk), ["1,Bern,10,", "2,Lima,10,20", "2,Rome,20,"]);
}

#[test]
fn a_file_without_a_row_count_is_not_given_row_ids_that_overlap() {
    let desk = Desk::new();
    desk.write("id\n1\n2\n", "");
    let first = desk.table().join(format!("_delta_log/{:020}.json", 0));
    let commit = std::fs::read_to_string(&first).unwrap();
    std::fs::write(&first, commit.replace(r#""stats":"#, r#""unknown":"#)).unwrap();
    std::fs::remove_file(first.with_extension("crc")).unwrap();
    desk.write("id\n3\n", " --mode=overwrite");
    desk.run("alter --set=delta.enableRowTracking=true");
    desk.refuses("restore --version=0", &["DELTA_ROW_ID_ASSIGNMENT_WITHOUT_STATS"]);
}
