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
        "start", "writing", "sources", "altering", "cli", "updates", "merge", "autocdc", "events",
        "changes", "erasing", "upkeep", "moving", "skew",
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

/// The names that a page's headings get in links.
fn anchors(page: &str) -> Vec<String> {
    let headings = page.lines().filter_map(|line| {
        line.trim_start_matches('#').strip_prefix(' ').filter(|_| line.starts_with('#'))
    });
    let is_kept = |letter: &char| letter.is_alphanumeric() || " -_".contains(*letter);
    headings
        .map(|title| {
            title.to_lowercase().chars().filter(is_kept).collect::<String>().replace(' ', "-")
        })
        .collect()
}

#[test]
fn every_link_in_the_manual_leads_to_a_page_and_a_heading() {
    let pages =
        ["", "docs"].into_iter().flat_map(|folder| std::fs::read_dir(project(folder)).unwrap());
    let pages = pages
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|own| own == "md"));
    for page in pages {
        let text = std::fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target =
                if file.is_empty() { page.clone() } else { page.parent().unwrap().join(file) };
            let has_heading = || {
                anchors(&std::fs::read_to_string(&target).unwrap()).iter().any(|own| own == anchor)
            };
            assert!(
                target.exists() && (anchor.is_empty() || has_heading()),
                "{}: {link}",
                page.display()
            );
        }
    }
}
