//! A folder in which a user runs `weir` on a table named `t` and on the files beside it.

use std::path::PathBuf;

use serde_json::Value;

use super::tables::Scratch;
use super::{Weir, weir};

pub struct Desk(pub Scratch);

impl Desk {
    pub fn new() -> Self {
        Self(Scratch::empty())
    }

    pub fn table(&self) -> PathBuf {
        self.0.join("t")
    }

    pub fn put(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        let path = self.0.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
        self
    }

    /// `line` is the command and its options, with ` --` before each option.
    pub fn command(&self, line: &str) -> Weir {
        let mut parts = line.split(" --");
        let mut command = weir(parts.next().unwrap(), "t");
        command.0.current_dir(self.0.path()).args(parts.map(|option| format!("--{option}")));
        command
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        self.command(line).text()
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.run(&format!("{line} --json")).parse().unwrap()
    }

    /// Runs `write` with these CSV lines as its source.
    #[track_caller]
    pub fn write(&self, csv: &str, options: &str) -> String {
        self.put("rows.csv", csv).run(&format!("write --source=rows.csv{options}"))
    }

    /// Checks that the command fails with each of `words`, and leaves every file as it was.
    #[track_caller]
    pub fn refuses(&self, line: &str, words: &[&str]) {
        let before = self.0.listing();
        self.command(line).fails(1, words);
        assert_eq!(self.0.listing(), before, "{line}");
    }

    /// The table's rows as sorted lines of CSV.
    #[track_caller]
    pub fn rows(&self, options: &str) -> Vec<String> {
        let text = self.run(&format!("scan{options}"));
        let mut lines = Vec::from_iter(text.lines().skip(1).map(String::from));
        lines.sort();
        lines
    }

    /// The bodies of a commit's actions of one kind, such as `add`.
    pub fn actions(&self, version: u64, kind: &str) -> Vec<Value> {
        let lines = super::json_lines(&self.table().join(format!("_delta_log/{version:020}.json")));
        lines.iter().filter_map(|action| action.get(kind).cloned()).collect()
    }
}
