//! Runs the manual's examples. A block of text after a block of commands is their last lines of output.

use std::path::Path;
use std::process::Command;

use crate::support::project;
use crate::support::tables::Scratch;

#[test]
fn the_examples_print_what_the_manual_shows() {
    let scratch = Scratch::empty();
    let programs = Path::new(env!("CARGO_BIN_EXE_weir")).parent().unwrap();
    for page in [
        "start",
        "writing",
        "altering",
        "cli",
        "updates",
        "merge",
        "autocdc",
        "changes",
        "pipelines",
        "skew",
    ] {
        let text = std::fs::read_to_string(project(&format!("docs/{page}.md"))).unwrap();
        let mut printed = String::new();
        for (language, block) in
            text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
        {
            if language == "sh" {
                let script = format!(
                    "PATH=\"$0:$PATH\"\n{}",
                    block.replace("/tmp", scratch.path().to_str().unwrap())
                );
                let output = Command::new("sh")
                    .args(["-ec", &script])
                    .arg(programs)
                    .current_dir(project(""))
                    .output()
                    .unwrap();
                assert!(
                    output.status.success(),
                    "{block}{}",
                    String::from_utf8_lossy(&output.stderr)
                );
                printed = String::from_utf8(output.stdout).unwrap();
            } else if language == "text" {
                let mut found: Vec<_> = printed.lines().rev().take(block.lines().count()).collect();
                let mut shown: Vec<_> = block.lines().collect();
                [&mut found, &mut shown].into_iter().for_each(|lines| lines.sort());
                assert_eq!(found, shown, "{page}");
            }
        }
    }
}
