//! A seeded simulation: several processes create, write, merge into, alter, restore, optimize and vacuum one table, over storage that
//! fails, delays, reorders and loses answers, with long pauses and clocks that disagree.
//!
//! The processes run Weir's real commands on threads, but only one at a time, and the seed chooses
//! who goes on at each call to storage. The [`ledger`] judges every commit and every delete as it
//! happens. After each command, Weir reads the retained versions, and their rows must be the model's. The model
//! applies whole jobs in the order of their commits, so it also checks that racing jobs have a serial order.
//!
//! `WEIR_SIMULATION_SEEDS=A..B` runs other seeds. A failure prints its seed and what led to it.

mod ledger;
mod scenario;
mod store;
mod world;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use rand::prelude::*;
use weir_table::{Error, WriteCommand, Written};

use crate::support::tables::Scratch;
use ledger::Ending;
use scenario::{Job, Scenario};
use store::Process;
use world::World;

/// They have rare races: a stalled writer, a file that lands late, and log cleanup under a commit, a restore or a vacuum.
const RARE_SEEDS: [u64; 8] = [414, 858, 1327, 3466, 1766, 59595, 66416, 77577];
const SHOWN_FAILURES: usize = 5;

type Choose = fn(&mut StdRng, &Scratch) -> Scenario;

/// Returns what happened, in order, or the first broken promise with that story.
fn simulate(seed: u64, choose: Choose, folder: &Scratch) -> Result<Vec<String>, String> {
    let mut rng = StdRng::seed_from_u64(seed);
    let scenario = choose(&mut rng, folder);
    let world = Arc::new(World::new(rng, &scenario));
    scenario.set_up(&Process::observer(&world));
    std::thread::scope(|threads| {
        for (number, jobs) in scenario.processes.iter().enumerate() {
            let (world, scenario) = (&world, &scenario);
            threads.spawn(move || {
                world.wait_for_turn(number);
                let work = || jobs.iter().for_each(|job| run(job, number, scenario, world));
                if catch_unwind(AssertUnwindSafe(work)).is_err() {
                    world.lock().ledger.fail("a process panicked".into());
                }
                world.leave(number);
            });
        }
    });
    world.lock().land_delayed_puts();
    check_rows(&scenario, &world);
    let ledger = &world.lock().ledger;
    match &ledger.failure {
        Some(failure) => Err(format!("{failure}\n{scenario:?}\n{}", ledger.story.join("\n"))),
        None => Ok(ledger.story.clone()),
    }
}

fn run(job: &Job, number: usize, scenario: &Scenario, world: &Arc<World>) {
    let process = Process::start(world, number, job);
    let result = WriteCommand::plan(&scenario.root, &job.request(&process), &process.session())
        .and_then(WriteCommand::run);
    let ending = ending_of(&result, process.had_fault(), |error| scenario.explains(job, error));
    world.finish_job(process.job(), ending);
    check_rows(scenario, world);
}

fn ending_of(
    result: &weir_table::Result<Written>,
    had_fault: bool,
    is_explained: impl Fn(&Error) -> bool,
) -> Ending {
    match result {
        Ok(written) => Ending::Done(written.version),
        Err(Error::Conflict(_)) => Ending::Lost,
        Err(Error::UnknownOutcome { .. } | Error::Unfinished { .. }) => Ending::Unknown,
        Err(error) if had_fault || is_explained(error) => Ending::Failed,
        Err(error) => Ending::Unexplained(error.to_string()),
    }
}

fn check_rows(scenario: &Scenario, world: &Arc<World>) {
    let expected = world.lock().ledger.versions_to_read();
    for (version, rows) in expected {
        let found = scenario.read(version, &Process::observer(world));
        if found.as_ref() != Ok(&rows) {
            let failure = format!("version {version:?} reads as {found:?}, and not as {rows:?}");
            return world.lock().ledger.fail(failure);
        }
    }
}

/// A local table needs a real folder, although its files are all in the simulated store.
fn table_folder() -> Scratch {
    let folder = Scratch::empty();
    std::fs::create_dir(folder.join("_delta_log")).unwrap();
    folder
}

fn check_seeds(usual: Range<u64>, rare: &[u64], choose: Choose) {
    let seeds = std::env::var("WEIR_SIMULATION_SEEDS").map_or(usual, |seeds| {
        let (first, end) = seeds.split_once("..").unwrap();
        first.parse().unwrap()..end.parse().unwrap()
    });
    let folder = table_folder();
    let failure = |seed| Some(format!("seed {seed}: {}", simulate(seed, choose, &folder).err()?));
    let failures = seeds.chain(rare.iter().copied()).filter_map(failure).take(SHOWN_FAILURES);
    let failures = Vec::from_iter(failures);
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn no_commit_and_no_retained_file_is_lost() {
    check_seeds(0..300, &RARE_SEEDS, Scenario::choose);
}

#[test]
fn racing_merges_updates_and_deletes_have_a_serial_order() {
    check_seeds(0..100, &[], Scenario::choose_races);
}

#[test]
fn a_seed_tells_the_same_story_each_time() {
    let folder = table_folder();
    for seed in 0..15 {
        let [first, second] = [(); 2].map(|()| simulate(seed, Scenario::choose, &folder));
        assert_eq!(first, second, "seed {seed}");
    }
}
