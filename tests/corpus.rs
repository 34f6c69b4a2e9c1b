//! Public tables and Parquet files, against the rows that Spark read from them.

use std::path::Path;

use crate::support::rows::Rows;
use crate::support::{assert_none, shared, weir};

fn check(corpus: &Path, entry: &str, simd: &str) -> Option<String> {
    let expected = corpus.join(format!("expected/{entry}.arrow"));
    let found = weir("scan", corpus.join(entry)).simd(simd).try_rows();
    let counted = |rows: &Rows| {
        let count = weir("count", corpus.join(entry)).text();
        (count.trim() != rows.rows.len().to_string()).then(|| format!("counted {count}"))
    };
    let failure = match found {
        Ok(rows) if expected.exists() => {
            rows.difference(&Rows::from_file(&expected)).or_else(|| counted(&rows))
        }
        // Spark cannot export these, so only the log can vouch for them.
        Ok(rows) => counted(&rows),
        Err(message) => Some(message),
    };
    failure.map(|failure| format!("{entry}: {failure}"))
}

fn check_all(simd: &str) {
    let Some(corpus) = shared("corpus") else { return };
    let manifest = std::fs::read_to_string(corpus.join("MANIFEST.tsv")).unwrap();
    let entries: Vec<_> =
        manifest.lines().skip(1).map(|line| line.split('\t').next().unwrap()).collect();
    assert!(!entries.is_empty());
    assert_none(entries.into_iter().filter_map(|entry| check(&corpus, entry, simd)));
}

#[test]
fn every_entry_gives_sparks_rows() {
    check_all("");
}

#[test]
fn every_entry_gives_sparks_rows_with_the_scalar_kernels() {
    check_all("scalar");
}
