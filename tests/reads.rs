//! What a scan asks of storage, and when.

use std::sync::LazyLock;

use weir_planner::ScanRequest;

use crate::support::recorder::{Record, Recorder};
use crate::support::tables::{Scratch, layout, numbered};

const FILES: i64 = 4;
const FILE_ROWS: i64 = 100_000;
const ROWS: usize = (FILES * FILE_ROWS) as usize;

/// About 14 MB, in row groups of 25,000 rows and pages of 1,000.
fn large_table() -> Scratch {
    static FILE: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let scratch = Scratch::empty();
        scratch.data_file(
            "file",
            &numbered(0..FILE_ROWS),
            layout(25_000, 1000).set_dictionary_enabled(false),
        );
        std::fs::read(scratch.join("file")).unwrap()
    });
    let table = Scratch::create_numbered();
    let add = |number| table.add(&format!("{number}.parquet"), &FILE, FILE_ROWS as usize);
    table.commit(1, &(0..FILES).map(add).collect::<Vec<_>>());
    table
}

fn scan_where(table: &Scratch, condition: &str) -> (usize, Record) {
    Recorder::scan(
        table.path(),
        ScanRequest { condition: Some(condition.into()), ..Default::default() },
        1,
    )
}

#[test]
fn one_thread_has_reads_of_every_column_in_flight_and_reads_nothing_twice() {
    let table = large_table();
    let (rows, record) = Recorder::scan(table.path(), ScanRequest::default(), 1);
    assert_eq!(rows, ROWS);
    assert!(
        (6..=10).contains(&record.most_in_flight),
        "three to five blocks of each of two columns"
    );
    let size = table.join("0.parquet").metadata().unwrap().len();
    assert!(record.bytes() < FILES as u64 * size * 102 / 100);
}

#[test]
fn a_limit_stops_the_reads() {
    let table = large_table();
    let (_, whole) = Recorder::scan(table.path(), ScanRequest::default(), 2);
    let (rows, record) =
        Recorder::scan(table.path(), ScanRequest { limit: Some(5), ..Default::default() }, 2);
    assert_eq!((rows, record.in_flight), (5, 0));
    assert_eq!(record.opened, ["0.parquet"]);
    assert!(record.bytes() < whole.bytes() / 20, "{} of {}", record.bytes(), whole.bytes());

    let filtered =
        ScanRequest { limit: Some(5), condition: Some("id % 2 = 0".into()), ..Default::default() };
    let (rows, record) = Recorder::scan(table.path(), filtered, 1);
    assert_eq!((rows, record.in_flight), (5, 0));
    assert!(record.bytes() < whole.bytes() / 20, "{} of {}", record.bytes(), whole.bytes());
}

#[test]
fn workers_pause_for_a_slow_caller_and_stop_when_it_leaves() {
    let (table, recorder) = (large_table(), Recorder::default());
    let (mut stream, _) = recorder.start(table.path(), ScanRequest::default(), 3);
    stream.next().unwrap().unwrap();
    std::thread::sleep(std::time::Duration::from_millis(200));
    drop(stream);
    let (whole_rows, whole) = Recorder::scan(table.path(), ScanRequest::default(), 3);
    assert_eq!((whole_rows, recorder.record().in_flight), (ROWS, 0));
    assert!(recorder.record().bytes() < whole.bytes() / 4);
}

#[test]
fn a_cancelled_scan_fails_and_does_not_just_end() {
    let table = large_table();
    let (mut stream, session) = Recorder::default().start(table.path(), ScanRequest::default(), 2);
    stream.next().unwrap().unwrap();
    session.context.cancellation.cancel();
    assert!(matches!(stream.last(), Some(Err(weir_engine::Error::Cancelled))));
}

#[test]
fn other_columns_are_read_only_where_rows_survive() {
    let table = large_table();
    let (_, whole) = scan_where(&table, "true");
    let (rows, by_statistics) = scan_where(&table, "id = 30500");
    assert_eq!(rows, FILES as usize);
    assert!(by_statistics.bytes() < whole.bytes() / 25);
    // No statistics help here, so every id is read, but only one page of text in each file.
    let (rows, by_filter) = scan_where(&table, "id + 0 = 30500");
    assert_eq!(rows, FILES as usize);
    assert!(by_filter.bytes() < whole.bytes() * 3 / 10);
}

#[test]
fn deleted_row_groups_and_pages_are_not_read() {
    let table = Scratch::create_numbered();
    let add = table.data_file(
        "a.parquet",
        &numbered(0..FILE_ROWS),
        layout(25_000, 1000).set_dictionary_enabled(false),
    );
    let size = add["add"]["size"].as_u64().unwrap();
    table.commit(1, &[table.delete(add, 1, (0..60_000).chain(61_000..FILE_ROWS as u64))]);
    let (rows, record) = Recorder::scan(table.path(), ScanRequest::default(), 1);
    assert_eq!(rows, 1000);
    assert!(record.bytes() < size / 20, "{} of {size}", record.bytes());
}
