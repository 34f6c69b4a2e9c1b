//! Failures, signals and rivals. Whatever happens, a table is at its old version or at its new one.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use weir_table::Error;

use crate::support::faults::Faulty;
use crate::support::tables::Scratch;
use crate::support::writing::{CHANGE_FEED, ROW_TRACKING, VECTORS, delete, update};
use crate::support::{count, weir};

#[test]
fn each_write_fails_in_turn() {
    let checkpoint = ("delta.checkpointInterval", "3");
    for (properties, request) in [
        (&[VECTORS, CHANGE_FEED, checkpoint][..], update("balance = 1", "id % 2 = 0")),
        (&[ROW_TRACKING], update("balance = 1", "id % 2 = 0")),
        (&[CHANGE_FEED], delete("id % 2 = 0")),
    ] {
        let original = Scratch::two_regions(properties);
        let (old, done) = (weir("scan", &original).rows(), Scratch::copy_of(original.path()));
        done.run(request.clone());
        let new = weir("scan", &done).rows();
        for lasting in [false, true] {
            let mut unknown = 0;
            for step in 0.. {
                let (table, storage) =
                    (Scratch::copy_of(original.path()), Faulty::new(step, lasting));
                let (files, result) = (
                    table.listing(),
                    table.plan(request.clone(), &storage.session()).unwrap().run(),
                );
                let (rows, context) =
                    (weir("scan", &table).rows(), format!("step {step} of {request}: {result:?}"));
                match &result {
                    Ok(_) => assert_eq!(rows, new, "{context}"),
                    Err(Error::UnknownOutcome { .. }) => {
                        assert!(rows == old || rows == new, "{context}");
                        unknown += 1;
                    }
                    Err(error) => {
                        assert_eq!(rows, old, "{context}");
                        assert!(lasting || table.listing() == files, "{context}");
                        assert!(error.to_string().contains("no storage space"), "{context}");
                    }
                }
                if !storage.has_failed() {
                    assert!(step > 10 && result.is_ok());
                    break;
                }
            }
            // Only the two steps that finish the commit can leave doubt, and only if the log cannot be read.
            assert_eq!(unknown, if lasting { 2 } else { 0 });
        }
    }
}

#[test]
fn a_full_disk_commits_nothing() {
    let table = Scratch::two_regions(&[VECTORS]);
    let (files, mut command) = (table.listing(), Command::new("sh"));
    command
        .args([
            "-c",
            r#"ulimit -f 1; exec "$0" update "$1" --set 'balance = 1'"#,
            env!("CARGO_BIN_EXE_weir"),
        ])
        .arg(&table);
    crate::support::Weir(command).fails(1, &["output file", "File too large"]);
    assert_eq!(table.listing(), files);
}

#[test]
fn a_signal_at_any_moment_leaves_one_version_or_the_other() {
    const ROWS: u64 = 30_000;
    let table = Scratch::accounts(&[CHANGE_FEED, ("delta.checkpointInterval", "1")]);
    table.append(0..ROWS as i64, "east");
    let start = || {
        weir("update", &table)
            .args(&["--set", "balance = balance + 1"])
            .0
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let started = Instant::now();
    assert!(start().wait().unwrap().success());
    let whole_run = started.elapsed();
    for (moment, signal) in (0..16).zip(["-KILL", "-INT"].iter().cycle()) {
        let (before, child) = (table.open().version().unwrap(), start());
        std::thread::sleep(Duration::min(whole_run, Duration::from_secs(2)) * moment / 14);
        Command::new("kill").args([signal, &*child.id().to_string()]).status().unwrap();
        let (output, now) = (child.wait_with_output().unwrap(), table.open());
        let version = now.version().unwrap();
        match output.status.code() {
            Some(0) => assert_eq!(version, before + 1),
            Some(status) => assert_eq!(
                (status, version, &*output.stderr),
                (1, before, &b"weir: cancelled\n"[..])
            ),
            None => assert!(version - before <= 1),
        }
        assert_eq!(count(&now, &format!("balance = {version} - 1"), "UTC"), Ok(ROWS));
        assert_eq!(count(&now, "id >= 0", "UTC"), Ok(ROWS));
    }
}

/// Two processes share each region, so some commits follow their rivals and some lose to them.
#[test]
fn racing_processes_lose_no_change_and_double_no_row() {
    for properties in [&[VECTORS, ROW_TRACKING][..], &[ROW_TRACKING]] {
        let table = Scratch::two_regions(properties);
        let racers = [("east", 1), ("east", 2), ("west", 21), ("west", 22)];
        let race = |(region, id): (&str, i64)| {
            let condition = format!("region = '{region}' AND id IN ({id}, 5, 25)");
            let attempt = |_| {
                weir("update", &table)
                    .args(&["--set", "balance = balance + 1", "--where", &condition])
                    .output()
            };
            let outputs: Vec<_> = (0..8).map(attempt).collect();
            assert!(
                outputs.iter().all(|output| matches!(output.status.code(), Some(0 | 3))),
                "{outputs:?}"
            );
            outputs.iter().filter(|output| output.status.success()).count() as u64
        };
        let wins = std::thread::scope(|scope| {
            racers.map(|racer| scope.spawn(move || race(racer))).map(|racer| racer.join().unwrap())
        });
        let now = table.open();
        assert_eq!(now.version(), Some(2 + wins.iter().sum::<u64>()));
        let balances = [
            (1, wins[0]),
            (2, wins[1]),
            (21, wins[2]),
            (22, wins[3]),
            (5, wins[0] + wins[1]),
            (25, wins[2] + wins[3]),
        ];
        for (id, balance) in balances {
            assert_eq!(count(&now, &format!("id = {id} AND balance = {balance}"), "UTC"), Ok(1));
        }
        assert_eq!(
            [count(&now, "id >= 0", "UTC"), count(&now, "_metadata.row_id = id", "UTC")],
            [Ok(40), Ok(40)]
        );
    }
}
