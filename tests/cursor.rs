//! Reads of changes that go on from the last one.

use std::fs;
use std::io::Read;
use std::process::Stdio;

use crate::support::tables::Scratch;
use crate::support::weir;
use crate::support::writing::{CHANGE_FEED, ROW_TRACKING, VECTORS, delete};

#[test]
fn a_cursor_gives_each_change_once_and_moves_only_past_stored_rows() {
    for reader in ["tracked", "feed"] {
        let (table, folder) =
            (Scratch::two_regions(&[VECTORS, ROW_TRACKING, CHANGE_FEED]), Scratch::empty());
        let cursor = folder.join("cursor.json");
        let read = |table| {
            weir("changes", table).args(&[
                "--cursor",
                cursor.to_str().unwrap(),
                "--reader",
                reader,
                "--columns=id,_change_type,_commit_version",
            ])
        };
        table.run(delete("id > 1"));
        assert_eq!(read(&table).rows().rows, ["0 'insert' 3", "1 'insert' 3"]);
        assert_eq!(read(&table).text(), "id,_change_type,_commit_version\n");

        table.run(delete("id = 0"));
        table.append(50..51, "east");
        read(&table).args(&["--output=/dev/full", "--format=csv"]).fails(1, &["No space left"]);
        read(&table).args(&["--output", cursor.to_str().unwrap()]).fails(2, &["same file"]);
        read(&table).args(&["--explain"]).text();
        assert!(!read(&table).args(&["--limit=1"]).output().status.success());
        assert_eq!(read(&table).rows().rows, ["0 'delete' 4", "50 'insert' 5"]);
        assert_eq!(
            fs::read_to_string(&cursor).unwrap(),
            "{\"format\":1,\"tableId\":\"accounts\",\"version\":5}\n"
        );

        let (other, shorter) =
            (Scratch::create_numbered(), Scratch::two_regions(&[ROW_TRACKING, CHANGE_FEED]));
        read(&other).fails(1, &["another table"]);
        read(&shorter).fails(1, &["version 5"]);
        fs::write(&cursor, "").unwrap();
        read(&table).fails(1, &["cursor.json", "no cursor"]);
    }
}

#[test]
fn a_cursor_stays_if_the_reader_of_a_pipe_leaves_rows_unread() {
    let (table, folder) = (Scratch::two_regions(&[ROW_TRACKING]), Scratch::empty());
    let cursor = folder.join("cursor.json");
    let read = || weir("changes", &table).args(&["--cursor", cursor.to_str().unwrap()]);

    // All the rows fit in the pipe's buffer, so no write fails.
    let mut child = read().0.stdout(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    assert!(child.wait().unwrap().success());
    assert!(!cursor.exists());

    assert_eq!(read().rows().rows.len(), weir("scan", &table).rows().rows.len());
    assert!(cursor.exists());
}

#[test]
fn a_new_cursor_cannot_replace_the_output_under_another_spelling() {
    let desk = crate::support::desk::Desk::new();
    desk.write("id\n1\n", " --property=delta.enableRowTracking=true");
    desk.command("changes --from-version=0 --cursor=out.csv --output=t/../out.csv")
        .fails(2, &["same file"]);
}
