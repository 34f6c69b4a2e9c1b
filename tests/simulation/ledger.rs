//! The true history of the table, kept apart from Weir, and the promises that are checked against it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use weir_engine::dv::{Descriptor, VectorPath};

use super::scenario::{HOUR, Job, Rows, Scenario};
use super::world::Objects;

pub struct Ledger {
    root: String,
    versions: Vec<Version>,
    /// The model at the latest version.
    rows: Rows,
    sequences: BTreeMap<i64, i64>,
    /// The latest version's data files, each with the file of its deletion vector.
    live: BTreeMap<String, Option<String>>,
    /// The files of the latest version's hidden state, and those that are no table's.
    hidden: BTreeSet<String>,
    pub foreign: BTreeSet<String>,
    jobs: Vec<(Job, Option<Ending>)>,
    /// A version that was replaced at or before this time is past the retention of some VACUUM.
    released: i64,
    /// The versions before this one have been read since the last delete.
    read_up_to: usize,
    pub story: Vec<String>,
    pub failure: Option<String>,
}

struct Version {
    job: Option<usize>,
    committed_at: i64,
    rows: Rows,
    sequences: BTreeMap<i64, i64>,
    files: BTreeSet<String>,
    /// As in Delta, their retention runs from the commit, even if it is the latest.
    change_files: Vec<String>,
}

/// What a job told its user.
#[derive(Debug, Clone, PartialEq)]
pub enum Ending {
    Done(Option<u64>),
    Lost,
    Failed,
    Unknown,
    Unexplained(String),
}

impl Ledger {
    pub fn new(scenario: &Scenario) -> Self {
        Self {
            root: scenario.root.clone(),
            versions: Vec::new(),
            rows: scenario.first_rows(),
            sequences: BTreeMap::new(),
            live: BTreeMap::new(),
            hidden: BTreeSet::new(),
            foreign: BTreeSet::new(),
            jobs: Vec::new(),
            released: i64::MIN,
            read_up_to: 0,
            story: Vec::new(),
            failure: None,
        }
    }

    pub fn fail(&mut self, failure: String) {
        self.story.push(format!("FAILURE: {failure}"));
        self.failure.get_or_insert(failure);
    }

    /// Returns the job's number.
    pub fn start_job(&mut self, job: &Job) -> usize {
        self.story.push(format!("job {} starts: {job:?}", self.jobs.len()));
        self.jobs.push((job.clone(), None));
        self.jobs.len() - 1
    }

    pub fn finish_job(&mut self, job: usize, ending: Ending) {
        self.story.push(format!("job {job} ends: {ending:?}"));
        let committed = self.versions.iter().position(|version| version.job == Some(job));
        let is_true = match &ending {
            Ending::Done(reported) => *reported == committed.map(|version| version as u64),
            Ending::Lost | Ending::Failed => committed.is_none(),
            Ending::Unknown => true,
            Ending::Unexplained(_) => false,
        };
        if !is_true {
            self.fail(format!("job {job} reports {ending:?}, and its commit is {committed:?}"));
        }
        self.jobs[job].1 = Some(ending);
    }

    /// The version whose commit would be at `location`.
    pub fn version_at(&self, location: &str) -> Option<usize> {
        let name = location.strip_prefix(&self.root)?.strip_prefix("/_delta_log/")?;
        name.strip_suffix(".json")?.parse().ok()
    }

    pub fn note_put(&mut self, location: &str, job: Option<usize>, now: i64, objects: &Objects) {
        let Some(version) = self.version_at(location) else { return };
        if version != self.versions.len() {
            return self.story.push(format!("job {job:?} fills the hole at version {version}"));
        }
        self.story.push(format!("job {job:?} commits version {version}"));
        if let Some((number, (job, ending))) = job.map(|number| (number, self.jobs[number].clone()))
        {
            let is_repeated = self.versions.iter().any(|version| version.job == Some(number));
            if is_repeated || ending.is_some_and(|ending| ending != Ending::Unknown) {
                self.fail(format!("job {number} commits again, or after it has ended"));
            }
            if let Job::Restore { version } = job {
                let Version { rows, sequences, .. } = &self.versions[version];
                (self.rows, self.sequences) = (rows.clone(), sequences.clone());
            }
            job.apply(&mut self.rows, &mut self.sequences);
        }
        let change_files = self.replay(&objects.get(location).unwrap(), objects);
        let vectors = self.live.values().flatten();
        let files: BTreeSet<_> = self.live.keys().chain(vectors).cloned().collect();
        let mut needed = files.iter().chain(&change_files).chain(&self.hidden);
        if let Some(lost) = needed.find(|file| objects.get(file).is_none()) {
            self.fail(format!("version {version} needs {lost}, which is gone"));
        }
        self.versions.push(Version {
            job,
            committed_at: now,
            rows: self.rows.clone(),
            sequences: self.sequences.clone(),
            files,
            change_files,
        });
    }

    pub fn note_delete(&mut self, location: &str, job: Option<usize>, now: i64) {
        if let Some((Job::Vacuum { hours }, _)) = job.map(|job| &self.jobs[job]) {
            self.released = self.released.max(now - i64::from(*hours) * HOUR);
            self.read_up_to *= usize::from(!location.contains("/_delta_log/0"));
        }
        if let Some(version) = self.version_at(location) {
            self.story.push(format!("job {job:?} deletes the commit of version {version}"));
        }
        let mut recent =
            self.versions.iter().filter(|version| version.committed_at > self.released);
        if self.hidden.contains(location)
            || recent.any(|version| version.change_files.iter().any(|file| file == location))
            || self.foreign.contains(location)
            || self.retained().any(|version| self.versions[version].files.contains(location))
        {
            self.fail(format!("job {job:?} deletes {location}, which is needed"));
        }
    }

    /// The retained versions whose log has changed since they were read. `None` is the latest.
    pub fn versions_to_read(&mut self) -> Vec<(Option<u64>, Rows)> {
        let unread = std::mem::replace(&mut self.read_up_to, self.versions.len());
        let expected = |version: usize| {
            let is_latest = version + 1 == self.versions.len();
            ((!is_latest).then_some(version as u64), self.versions[version].rows.clone())
        };
        self.retained().filter(|&version| version >= unread).map(expected).collect()
    }

    fn retained(&self) -> impl Iterator<Item = usize> {
        (0..self.versions.len()).filter(|version| {
            self.versions.get(version + 1).is_none_or(|next| next.committed_at > self.released)
        })
    }

    /// Applies a commit to the lists of files, and returns its change files.
    fn replay(&mut self, commit: &[u8], objects: &Objects) -> Vec<String> {
        let actions = serde_json::Deserializer::from_slice(commit).into_iter();
        let actions: Vec<Value> = actions.map(Result::unwrap).collect();
        let of_kind =
            |kind: &'static str| actions.iter().filter_map(move |action| action.get(kind));
        let files_of = |folder: &str, file: &Value| {
            let path = file["path"].as_str().unwrap();
            let path = if path.contains(":/") { path.into() } else { format!("{folder}/{path}") };
            let vector = serde_json::from_value::<Descriptor>(file["deletionVector"].clone()).ok();
            let vector = vector.and_then(|vector| match vector.vector_path().unwrap()? {
                VectorPath::InTable(name) => Some(format!("{folder}/{name}")),
                VectorPath::Uri(_) => None,
            });
            (objects.resolve(&path), vector)
        };
        of_kind("remove").for_each(|file| _ = self.live.remove(&files_of(&self.root, file).0));
        self.live.extend(of_kind("add").map(|file| files_of(&self.root, file)));
        for domain in of_kind("domainMetadata").filter(|domain| domain["domain"] == "weir.autocdc")
        {
            let record: Value = domain["configuration"].as_str().unwrap().parse().unwrap();
            let folder = format!("{}/_weir_autocdc", self.root);
            let location = format!("{folder}/{}", record["manifest"].as_str().unwrap());
            let manifest = objects.get(&location).unwrap_or_default();
            let manifest: Value = serde_json::from_slice(&manifest).unwrap_or_default();
            let files = manifest["files"].as_array().into_iter().flatten();
            let files = files.map(|file| files_of(&folder, file));
            let files = files.flat_map(|(file, vector)| vector.into_iter().chain([file]));
            self.hidden = files.chain([location]).filter(|_| domain["removed"] != true).collect();
        }
        of_kind("cdc").map(|file| files_of(&self.root, file).0).collect()
    }
}
