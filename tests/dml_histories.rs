//! Random histories of appends, updates and deletes, against a list of rows in memory.

use rand::prelude::*;

use crate::support::changes::stored_changes;
use crate::support::tables::Scratch;
use crate::support::weir;
use crate::support::writing::{CHANGE_FEED, ROW_TRACKING, TIMESTAMPS, VECTORS, delete, update};

const HISTORIES: u64 = 16;
const STEPS: i64 = 14;
const REGIONS: [&str; 3] = ["east", "a b/%", "é"];

#[derive(Clone)]
pub struct Account {
    id: i64,
    balance: Option<i64>,
    note: String,
    region: Option<&'static str>,
    row_id: i64,
    version: u64,
}

impl Account {
    fn text(&self) -> String {
        let quoted = |text: &str| format!("'{}'", text.as_bytes().escape_ascii());
        let balance = self.balance.map_or("NULL".into(), |balance| balance.to_string());
        format!(
            "{} {balance} {} {}",
            self.id,
            quoted(&self.note),
            self.region.map_or("NULL".into(), quoted)
        )
    }
}

type Condition = (String, Box<dyn Fn(&Account) -> bool>);
type Assignment = (String, Box<dyn Fn(&mut Account)>);

pub fn condition(rng: &mut StdRng) -> Condition {
    let (n, region) = (rng.random_range(2..9), *REGIONS.choose(rng).unwrap());
    match rng.random_range(0..6) {
        0 => (format!("region = '{region}'"), Box::new(move |row| row.region == Some(region))),
        1 => (
            format!("region <> '{region}' AND id % {n} = 0"),
            Box::new(move |row| row.region.is_some_and(|own| own != region) && row.id % n == 0),
        ),
        2 => (
            format!("balance < {n}"),
            Box::new(move |row| row.balance.is_some_and(|balance| balance < n)),
        ),
        3 => (
            format!("id BETWEEN {n}0 AND {n}00"),
            Box::new(move |row| (n * 10..=n * 100).contains(&row.id)),
        ),
        4 => (
            "balance IS NULL OR note LIKE '%7!'".into(),
            Box::new(|row| row.balance.is_none() || row.note.ends_with("7!")),
        ),
        _ => (format!("id % {n} = 1"), Box::new(move |row| row.id % n == 1)),
    }
}

pub fn assignment(rng: &mut StdRng) -> Assignment {
    let region = *REGIONS.choose(rng).unwrap();
    match rng.random_range(0..5) {
        0 => ("note = note || '!'".into(), Box::new(|row| row.note.push('!'))),
        1 => (
            "balance = nullif(id % 3, 0)".into(),
            Box::new(|row| row.balance = Some(row.id % 3).filter(|&rest| rest != 0)),
        ),
        2 => (
            format!("region = if(id % 2 = 0, '{region}', '')"),
            Box::new(move |row| row.region = (row.id % 2 == 0).then_some(region)),
        ),
        _ => (
            "balance = balance + 3".into(),
            Box::new(|row| row.balance = row.balance.map(|balance| balance + 3)),
        ),
    }
}

fn run_history(seed: u64) {
    let rng = &mut StdRng::seed_from_u64(seed);
    let options = [VECTORS, CHANGE_FEED, ROW_TRACKING, TIMESTAMPS, ("delta.targetFileSize", "300")];
    let mut properties: Vec<_> = options.into_iter().filter(|_| rng.random()).collect();
    properties.push(("delta.checkpointInterval", "4"));
    let (table, mut rows) = (Scratch::accounts(&properties), Vec::<Account>::new());
    for step in 0..STEPS {
        let (condition, matches) = condition(rng);
        let context = format!("seed {seed}, step {step}, {condition}");
        if step < 2 || rng.random_ratio(1, 5) {
            let (ids, region) =
                (step * 100..step * 100 + rng.random_range(1..100), *REGIONS.choose(rng).unwrap());
            let version = table.append(ids.clone(), region);
            let first = table.actions(version)[1]["add"]["baseRowId"].as_i64().unwrap();
            assert!(rows.iter().all(|row| row.row_id < first), "{context}");
            rows.extend(ids.zip(first..).map(|(id, row_id)| Account {
                id,
                balance: Some(0),
                note: id.to_string(),
                region: Some(region),
                row_id,
                version,
            }));
            continue;
        }
        let change = rng.random_ratio(3, 4).then(|| assignment(rng));
        let written = table
            .run(change.as_ref().map_or(delete(&condition), |(set, _)| update(set, &condition)));
        let (mut matched, mut feed): (Vec<_>, _) =
            (rows.extract_if(.., |row| matches(row)).collect(), Vec::new());
        assert_eq!(
            (written.metrics[0].1, written.version.is_some()),
            (matched.len() as u64, !matched.is_empty()),
            "{context}"
        );
        assert_eq!(written.warning, None);
        let version = written.version.unwrap_or(0);
        for mut row in matched.drain(..) {
            let Some((_, assign)) = &change else {
                feed.push(format!("{} 'delete' {version}", row.text()));
                continue;
            };
            feed.push(format!("{} 'update_preimage' {version}", row.text()));
            assign(&mut row);
            feed.push(format!("{} 'update_postimage' {version}", row.text()));
            rows.push(Account { version, ..row });
        }
        if properties.contains(&CHANGE_FEED) && !feed.is_empty() {
            feed.sort();
            assert_eq!(stored_changes(&table, version).rows, feed, "{context}");
        }
        let tracked = properties.contains(&ROW_TRACKING);
        let columns = if tracked {
            "id,balance,note,region,_metadata.row_id,_metadata.row_commit_version"
        } else {
            "id,balance,note,region"
        };
        let text = |row: &Account| {
            if tracked {
                format!("{} {} {}", row.text(), row.row_id, row.version)
            } else {
                row.text()
            }
        };
        let mut expected: Vec<_> = rows.iter().map(text).collect();
        expected.sort();
        assert_eq!(
            weir("scan", &table).args(&["--columns", columns]).rows().rows,
            expected,
            "{context}"
        );
    }
}

#[test]
fn histories_give_the_models_rows_ids_and_changes() {
    (0..HISTORIES).for_each(run_history);
}
