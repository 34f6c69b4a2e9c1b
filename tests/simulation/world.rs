//! What the simulated processes share: the stored files, the time, and whose turn it is.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use rand::prelude::*;

use super::ledger::{Ending, Ledger};
use super::scenario::{DAY, HOUR, Scenario};

/// In 2026, in milliseconds since 1970.
const START_TIME: i64 = 1_770_000_000_000;

pub struct World {
    state: Mutex<State>,
    turn_changed: Condvar,
}

pub struct State {
    pub rng: StdRng,
    pub objects: Objects,
    pub ledger: Ledger,
    /// The store's time, in milliseconds since 1970.
    pub now: i64,
    /// The chance that a call to storage fails.
    pub fault_rate: f64,
    /// Puts whose senders gave up on them, with the job of each.
    pub delayed_puts: Vec<(String, Bytes, Option<usize>)>,
    /// An object store keeps a file's time to the second.
    time_unit: i64,
    switch_rate: f64,
    turn: usize,
    /// For each process that has not left, how many of the others' jobs it still waits for.
    stalls: BTreeMap<usize, u32>,
}

#[derive(Default)]
pub struct Objects {
    pub files: BTreeMap<String, Object>,
    /// From a link or a mount to where it leads.
    pub links: BTreeMap<String, String>,
    puts: u64,
}

pub struct Object {
    pub bytes: Bytes,
    pub modified: i64,
    /// Its place in the order of all puts. Names are random, so their order is not the seed's.
    pub serial: u64,
}

impl Objects {
    pub fn resolve(&self, location: &str) -> String {
        let through = |(link, target): (&String, &String)| {
            let rest = location.strip_prefix(link)?;
            (rest.is_empty() || rest.starts_with('/')).then(|| format!("{target}{rest}"))
        };
        self.links.iter().find_map(through).unwrap_or(location.into())
    }

    pub fn get(&self, location: &str) -> Option<Bytes> {
        Some(self.files.get(&self.resolve(location))?.bytes.clone())
    }
}

impl World {
    pub fn new(mut rng: StdRng, scenario: &Scenario) -> Self {
        let state = State {
            objects: Objects::default(),
            ledger: Ledger::new(scenario),
            now: START_TIME,
            fault_rate: *[0.0, 0.003, 0.02].choose(&mut rng).unwrap(),
            delayed_puts: Vec::new(),
            time_unit: if scenario.root.contains("://") { 1000 } else { 1 },
            switch_rate: *[0.0, 0.02, 0.2].choose(&mut rng).unwrap(),
            turn: 0,
            stalls: (0..scenario.processes.len()).map(|process| (process, 0)).collect(),
            rng,
        };
        Self { state: Mutex::new(state), turn_changed: Condvar::new() }
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn wait_for_turn(&self, process: usize) {
        drop(self.turn_changed.wait_while(self.lock(), |state| state.turn != process));
    }

    /// Comes before each call to storage. With the chance `stall_rate`, the process stops for some of
    /// the others' jobs, or for weeks.
    pub fn step(&self, process: usize, stall_rate: f64) {
        let mut state = self.lock();
        let State { rng, switch_rate, .. } = &mut *state;
        let (stalls, switches) = (rng.random_bool(stall_rate), rng.random_bool(*switch_rate));
        state.now += state.rng.random_range(1..20);
        if !state.delayed_puts.is_empty() && state.rng.random_ratio(1, 30) {
            state.land_delayed_puts();
        }
        if stalls {
            let jobs = state.rng.random_range(1..=5);
            state.stalls.insert(process, jobs);
            state.ledger.story.push(format!("process {process} stalls for {jobs} jobs"));
            state.let_time_pass();
        }
        if stalls || switches {
            self.pass_turn(state);
            self.wait_for_turn(process);
        }
    }

    pub fn finish_job(&self, job: usize, ending: Ending) {
        let mut state = self.lock();
        state.ledger.finish_job(job, ending);
        state.stalls.values_mut().for_each(|jobs| *jobs = jobs.saturating_sub(1));
        state.let_time_pass();
    }

    pub fn leave(&self, process: usize) {
        let mut state = self.lock();
        state.stalls.remove(&process);
        self.pass_turn(state);
    }

    fn pass_turn(&self, mut state: MutexGuard<'_, State>) {
        let State { rng, stalls, turn, .. } = &mut *state;
        let least = stalls.values().min().copied();
        let ready = stalls.iter_mut().filter(|(_, jobs)| Some(**jobs) == least);
        if let Some((&next, jobs)) = ready.choose(rng) {
            (*turn, *jobs) = (next, 0);
        }
        self.turn_changed.notify_all();
    }
}

impl State {
    pub fn put(&mut self, location: &str, bytes: Bytes, job: Option<usize>) {
        let modified = self.now - self.now % self.time_unit;
        self.objects.puts += 1;
        let object = Object { bytes, modified, serial: self.objects.puts };
        self.objects.files.insert(location.into(), object);
        self.ledger.note_put(location, job, modified, &self.objects);
    }

    /// Returns whether there was such a file.
    pub fn delete(&mut self, location: &str, job: Option<usize>) -> bool {
        let location = self.objects.resolve(location);
        let existed = self.objects.files.remove(&location).is_some();
        if existed {
            self.ledger.note_delete(&location, job, self.now);
        }
        existed
    }

    pub fn land_delayed_puts(&mut self) {
        for (location, bytes, job) in std::mem::take(&mut self.delayed_puts) {
            if self.objects.get(&location).is_none() {
                self.put(&location, bytes, job);
            }
        }
    }

    fn let_time_pass(&mut self) {
        let pause = *[0, 0, 1500, 1500, 2 * HOUR, 8 * DAY, 40 * DAY].choose(&mut self.rng).unwrap();
        self.now += pause;
        self.ledger.story.extend((pause >= HOUR).then(|| format!("{} hours pass", pause / HOUR)));
    }
}
