pub mod changes;
pub mod desk;
pub mod dimension;
pub mod faults;
pub mod hooks;
pub mod recorder;
pub mod rows;
pub mod tables;
pub mod writing;

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Arc;

use serde_json::Value;
use weir_engine::exec::MemoryBudget;
use weir_engine::storage::LocalStorage;
use weir_planner::{CountRequest, Request};
use weir_table::{Query, Session, Table};

use rows::Rows;

pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// A path in the shared test data, or `None` when that is absent and the test must be skipped.
pub fn shared(path: &str) -> Option<PathBuf> {
    let folder = std::env::var_os("WEIR_TEST_DATA").map_or(project("../shared"), PathBuf::from);
    if folder.join("corpus").is_dir() && folder.join("oracle").is_dir() {
        return Some(folder.join(path));
    }
    let absent = format!("no corpus and oracle in {}; set WEIR_TEST_DATA", folder.display());
    assert!(std::env::var_os("CI").is_none(), "{absent}");
    // Past the harness, which would hide what a passing test prints.
    let line = format!("SKIPPED {}: {absent}\n", std::thread::current().name().unwrap());
    std::io::stderr().write_all(line.as_bytes()).unwrap();
    None
}

pub fn json_lines(path: &Path) -> Vec<Value> {
    std::fs::read_to_string(path)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

pub fn session(threads: usize) -> Session {
    Session::new(Arc::new(LocalStorage), threads.try_into().ok(), None)
}

/// Its batches are tiny, and it has no memory, so whatever can spill does.
pub fn starved_session() -> Session {
    let mut session = session(2);
    let context = Arc::get_mut(&mut session.context).unwrap();
    (context.memory, context.unbudgeted_bytes, context.batch_rows) = (MemoryBudget::new(0), 0, 3);
    session
}

/// `weir count`, without a process.
pub fn count(table: &Table, condition: &str, time_zone: &str) -> Result<u64, String> {
    let command = weir_planner::Command::Count(CountRequest { condition: Some(condition.into()) });
    let request = Request { time_zone: Some(time_zone.into()), ..Request::new(command) };
    Query::plan(table, &request).and_then(|query| query.count()).map_err(|error| error.to_string())
}

/// Fails with all of `failures`, so that one run shows the whole picture.
#[track_caller]
pub fn assert_none(failures: impl IntoIterator<Item = String>) {
    let failures: Vec<_> = failures.into_iter().collect();
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
}

pub fn ensure(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise()) }
}

/// A run of the `weir` program.
pub struct Weir(pub Command);

pub fn weir(command: &str, table: impl AsRef<OsStr>) -> Weir {
    let mut process = Command::new(env!("CARGO_BIN_EXE_weir"));
    process.arg(command).arg(table).env_remove("RUST_BACKTRACE").env_remove("WEIR_SIMD");
    Weir(process)
}

impl Weir {
    pub fn args(mut self, args: &[&str]) -> Self {
        self.0.args(args);
        self
    }

    pub fn simd(mut self, level: &str) -> Self {
        self.0.env("WEIR_SIMD", level);
        self
    }

    pub fn output(mut self) -> Output {
        self.0.output().unwrap()
    }

    #[track_caller]
    pub fn text(self) -> String {
        String::from_utf8(self.succeed().stdout).unwrap()
    }

    pub fn try_rows(self) -> Result<Rows, String> {
        let output = self.args(&["--format", "arrow"]).output();
        match output.status.success() {
            true => Ok(Rows::from_stream(&output.stdout)),
            false => Err(String::from_utf8_lossy(&output.stderr).into()),
        }
    }

    #[track_caller]
    pub fn rows(self) -> Rows {
        self.try_rows().unwrap()
    }

    #[track_caller]
    pub fn metrics(self) -> Value {
        serde_json::from_slice(&self.args(&["--metrics"]).succeed().stderr).unwrap()
    }

    /// Checks the exit status, and that the message has each of `words` and tells of no panic.
    #[track_caller]
    pub fn fails(self, status: i32, words: &[&str]) {
        let output = self.output();
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{message}");
        assert!(!message.contains("panicked") && !message.contains("internal error"), "{message}");
        words.iter().for_each(|word| assert!(message.contains(word), "no `{word}` in: {message}"));
    }

    #[track_caller]
    fn succeed(self) -> Output {
        let output = self.output();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output
    }
}
