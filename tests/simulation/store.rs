//! The store and the clock as one simulated process sees them.

use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, MutexGuard};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use rand::prelude::*;
use weir_engine::exec::WallClock;
use weir_engine::storage::{FileWriter, InDoubt, Listed, PendingRead, ReadableFile, Storage, Tree};
use weir_table::Session;

use super::scenario::{DAY, Job};
use super::world::{Object, State, World};

const TEN_MINUTES: i64 = 600_000;
const CLOCK_ERRORS: [i64; 6] = [0, 0, TEN_MINUTES, -TEN_MINUTES, 50 * DAY, -50 * DAY];
const STALL_RATE: f64 = 0.01;
/// For the few calls on which the most depends: a commit's put, and a bulk delete.
const CRITICAL_STALL_RATE: f64 = 0.25;
const CRITICAL_FAULT_FACTOR: f64 = 10.0;

#[derive(Clone)]
pub struct Process {
    world: Arc<World>,
    /// The process's number and its job's. `None` for an observer, which never waits or fails.
    actor: Option<(usize, usize)>,
    clock_error: i64,
    had_fault: Arc<AtomicBool>,
    /// Once it is cut off, all of its calls fail.
    is_cut_off: Arc<AtomicBool>,
}

impl Process {
    pub fn observer(world: &Arc<World>) -> Self {
        let (had_fault, is_cut_off) = Default::default();
        Self { world: world.clone(), actor: None, clock_error: 0, had_fault, is_cut_off }
    }

    pub fn start(world: &Arc<World>, number: usize, job: &Job) -> Self {
        let mut state = world.lock();
        let actor = Some((number, state.ledger.start_job(job)));
        let clock_error = *CLOCK_ERRORS.choose(&mut state.rng).unwrap();
        Self { actor, clock_error, ..Self::observer(world) }
    }

    pub fn session(&self) -> Session {
        let mut session = Session::new(Arc::new(self.clone()), 1.try_into().ok(), Some(1 << 30));
        Arc::get_mut(&mut session.context).unwrap().clock = Arc::new(self.clone());
        session
    }

    pub fn job(&self) -> usize {
        self.actor.unwrap().1
    }

    pub fn had_fault(&self) -> bool {
        self.had_fault.load(Ordering::Relaxed)
    }

    pub fn put(&self, location: &str, bytes: Vec<u8>) {
        self.world.lock().put(location, bytes.into(), None);
    }

    pub fn put_foreign(&self, location: &str, bytes: Vec<u8>) {
        self.put(location, bytes);
        self.world.lock().ledger.foreign.insert(location.into());
    }

    pub fn link(&self, link: &str, target: &str) {
        self.world.lock().objects.links.insert(link.into(), target.into());
    }

    /// Starts a call, in this process's turn. Returns whether it is to fail.
    fn call(&self, is_critical: bool) -> (MutexGuard<'_, State>, bool) {
        let Some((number, job)) = self.actor else { return (self.world.lock(), false) };
        self.world.step(number, if is_critical { CRITICAL_STALL_RATE } else { STALL_RATE });
        let mut state = self.world.lock();
        let rate = state.fault_rate * if is_critical { CRITICAL_FAULT_FACTOR } else { 1.0 };
        if state.rng.random_bool(rate) {
            state.ledger.story.push(format!("a call of job {job} fails"));
            self.had_fault.store(true, Ordering::Relaxed);
            self.is_cut_off.fetch_or(state.rng.random_ratio(1, 5), Ordering::Relaxed);
            return (state, true);
        }
        (state, self.is_cut_off.load(Ordering::Relaxed))
    }

    fn read(&self) -> io::Result<MutexGuard<'_, State>> {
        let (state, fails) = self.call(false);
        if fails { Err(fault()) } else { Ok(state) }
    }

    fn own_job(&self) -> Option<usize> {
        self.actor.map(|(_, job)| job)
    }
}

fn fault() -> io::Error {
    io::Error::other("a simulated fault")
}

fn listed(location: String, object: &Object) -> Listed {
    let modified = SystemTime::UNIX_EPOCH + Duration::from_millis(object.modified as u64);
    Listed { location, size: object.bytes.len() as u64, modified }
}

fn is_under(location: &str, folder: &str) -> bool {
    let rest = location.strip_prefix(folder.trim_end_matches('/'));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl WallClock for Process {
    fn now_millis(&self) -> i64 {
        self.world.lock().now + self.clock_error
    }

    fn sleep(&self, duration: Duration) {
        self.world.lock().now += duration.as_millis() as i64;
    }
}

impl Storage for Process {
    fn open(&self, location: &str) -> io::Result<Arc<dyn ReadableFile>> {
        Ok(Arc::new(Opened(self.read()?.objects.get(location).ok_or(ErrorKind::NotFound)?)))
    }

    fn create_new(&self, location: &str) -> io::Result<Box<dyn FileWriter>> {
        let (process, location) = (self.clone(), location.into());
        Ok(Box::new(Upload { process, location, bytes: Vec::new(), replaces: false }))
    }

    fn replace(&self, location: &str) -> io::Result<Box<dyn FileWriter>> {
        let (process, location) = (self.clone(), location.into());
        Ok(Box::new(Upload { process, location, bytes: Vec::new(), replaces: true }))
    }

    /// As on a disk, a file is listed under each link that leads to it too.
    fn list_after(&self, folder: &str, after: &str) -> io::Result<Vec<Listed>> {
        let (objects, mut files) = (&self.read()?.objects, Vec::new());
        for (location, object) in &objects.files {
            let links = objects.links.iter().filter(|(_, target)| is_under(location, target));
            let aliases = links.map(|(link, target)| location.replacen(target, link, 1));
            let names = aliases.chain([location.clone()]);
            let names = names.filter(|name| is_under(name, folder) && **name > *after);
            files.extend(names.map(|name| listed(name, object)));
        }
        files.sort_by(|a, b| a.location.cmp(&b.location));
        Ok(files)
    }

    fn walk(&self, folder: &str) -> io::Result<Tree> {
        let objects = &self.read()?.objects;
        let mut files = Vec::from_iter(objects.files.iter().filter(|(at, _)| is_under(at, folder)));
        files.sort_by_key(|(at, object)| {
            at.contains("/_delta_log/0").then_some(*at).ok_or(object.serial)
        });
        Ok(Tree {
            files: files.into_iter().map(|(at, object)| listed(at.clone(), object)).collect(),
            links: objects.links.keys().filter(|link| is_under(link, folder)).cloned().collect(),
            ..Tree::default()
        })
    }

    fn real_location(&self, location: &str) -> io::Result<String> {
        let (state, fails) = self.call(true);
        let real = state.objects.resolve(location);
        match state.objects.files.contains_key(&real) && location.starts_with('/') {
            _ if fails => Err(fault()),
            true => Ok(real),
            false => Err(ErrorKind::NotFound.into()),
        }
    }

    fn delete(&self, location: &str) -> io::Result<()> {
        let existed = self.read()?.delete(location, self.own_job());
        if existed { Ok(()) } else { Err(ErrorKind::NotFound.into()) }
    }

    /// The files go in any order, and others' calls come between them.
    fn delete_all(&self, locations: &[String]) -> io::Result<()> {
        let mut locations = locations.to_vec();
        locations.shuffle(&mut self.world.lock().rng);
        for (done, location) in locations.iter().enumerate() {
            let (mut state, fails) = self.call(done == 0);
            if fails {
                return Err(fault());
            }
            state.delete(location, self.own_job());
        }
        Ok(())
    }
}

struct Opened(Bytes);

impl ReadableFile for Opened {
    fn size(&self) -> u64 {
        self.0.len() as u64
    }

    fn preferred_read_size(&self) -> u64 {
        1 << 16
    }

    fn submit(&self, range: Range<u64>) -> Box<dyn PendingRead> {
        Box::new(Self(self.0.slice(range.start as usize..range.end as usize)))
    }
}

impl PendingRead for Opened {
    fn wait(self: Box<Self>) -> io::Result<Bytes> {
        Ok(self.0)
    }
}

struct Upload {
    process: Process,
    location: String,
    bytes: Vec<u8>,
    replaces: bool,
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl FileWriter for Upload {
    /// A put that fails may have been dropped, may have landed, or may land later.
    fn finish(self: Box<Self>) -> io::Result<()> {
        let Self { process, location, bytes, replaces } = *self;
        let is_commit = process.world.lock().ledger.version_at(&location).is_some();
        let (mut state, fails) = process.call(is_commit);
        let is_free = replaces || state.objects.get(&location).is_none();
        let fate = if fails { state.rng.random_range(0..4) } else { 0 };
        match fate {
            0 | 1 if is_free => state.put(&location, bytes.into(), process.own_job()),
            2 => state.delayed_puts.push((location, bytes.into(), process.own_job())),
            _ => {}
        }
        match (fails, fate) {
            (false, _) if is_free => Ok(()),
            (false, _) => Err(ErrorKind::AlreadyExists.into()),
            (true, 0) => Err(fault()),
            (true, _) => Err(io::Error::other(InDoubt("no answer came".into()))),
        }
    }
}
