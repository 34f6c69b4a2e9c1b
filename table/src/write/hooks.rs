//! The post-commit hooks that a table's properties enable: symlink manifests and auto compaction.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write as _};
use std::sync::Arc;
use std::time::Instant;

use weir_engine::FileRole;
use weir_engine::storage::Storage;
use weir_engine::write::hive_folder;
use weir_host::location::Root;
use weir_planner::actions::Values;
use weir_planner::{Command, Hooks, OptimizeRequest, Request, Transaction};

use super::drafts::Drafts;
use super::{WriteCommand, Written, optimize};
use crate::{AsOf, Result, Session, Table};

const MANIFEST_FOLDER: &str = "_symlink_format_manifest";
const MANIFEST: &str = "manifest";
/// The most rounds of writing manifests. A round can overwrite a concurrent writer's newer manifest, so rounds repeat
/// until the table's version stops changing.
const MANIFEST_ROUNDS: usize = 5;

/// Calls `commit`, and then runs the table's hooks. A hook that fails leaves a warning.
pub(super) fn after(
    transaction: Transaction,
    root: &Root,
    time_zone: Option<String>,
    session: &Session,
    commit: impl FnOnce(Transaction) -> Result<Written>,
) -> Result<Written> {
    let hooks = Hooks::of(&transaction);
    let mut written = commit(transaction)?;
    let mut warnings = Vec::from_iter(written.warning.take());
    if let Some(Err(error)) = hooks.manifests.map(|of| refresh_manifests(root, &of, session)) {
        warnings.push(format!("the commit is done, but the symlink manifests are stale: {error}"));
    }
    if !hooks.compaction.is_empty() {
        match compact(root, &hooks.compaction, time_zone, session) {
            Ok(compacted) => warnings.extend(compacted.warning),
            Err(error) => {
                warnings.push(format!("the commit is done, but auto compaction failed: {error}"));
            }
        }
    }
    Ok(Written { warning: (!warnings.is_empty()).then(|| warnings.join("; ")), ..written })
}

fn compact(
    root: &Root,
    partitions: &BTreeSet<Values>,
    time_zone: Option<String>,
    session: &Session,
) -> Result<Written> {
    let (started, command) = (Instant::now(), Command::Optimize(OptimizeRequest::default()));
    let request = Request { time_zone, ..Request::new(command) };
    let drafts = Arc::new(Drafts::new(session.context.storage.clone(), false));
    let drafting = session.with_storage(drafts.clone());
    let planned = optimize::plan_automatic(root.as_str(), &request, partitions, drafting)?;
    let (session, location) = (session.clone(), root.as_str().into());
    WriteCommand { planned, drafts, session, location, request, started }.run()
}

fn refresh_manifests(root: &Root, changed: &BTreeSet<Values>, session: &Session) -> Result<()> {
    let mut listed = None;
    for _ in 0..MANIFEST_ROUNDS {
        let table = Table::open(root.as_str(), AsOf::Latest, session)?;
        if table.version() == listed {
            return Ok(());
        }
        // After a rival's commit, any manifest that the last round wrote or deleted may be wrong.
        write_manifests(&table, listed.is_none().then_some(changed))?;
        listed = table.version();
    }
    Err(weir_engine::Error::from(io::Error::other("other writers keep changing the table")).into())
}

/// Writes the missing manifests and those of the `changed` partitions, or of all partitions for `None`. Deletes the
/// manifests of partitions that have no files.
fn write_manifests(table: &Table, changed: Option<&BTreeSet<Values>>) -> Result<()> {
    let (storage, top) = (&*table.session.context.storage, table.root.folder(MANIFEST_FOLDER));
    let columns = table.delta()?.state()?.metadata.partition_columns;
    let location = |values: &Values| {
        let folder =
            |column: &String| hive_folder(column, values.get(column).and_then(Option::as_deref));
        top.join(&columns.iter().map(folder).chain([MANIFEST.into()]).collect::<Vec<_>>().join("/"))
    };
    let mut manifests = BTreeMap::<String, String>::new();
    if columns.is_empty() {
        manifests.insert(top.join(MANIFEST), String::new());
    }
    for file in table.files(false)? {
        if file.add.deletion_vector.is_some() {
            let what = format!("listing {}, which has a deletion vector", file.add.path);
            return Err(weir_engine::Error::Unsupported(what).into());
        }
        let scheme = if file.location.starts_with('/') { "file:" } else { "" };
        *manifests.entry(location(&file.add.partition_values)).or_default() +=
            &format!("{scheme}{}\n", file.location);
    }

    let failed = |error, path: &str| weir_engine::Error::Io(error).in_file(FileRole::Output, path);
    let found = match storage.list(&top.join("")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        found => found.map_err(|error| failed(error, top.as_str()))?,
    };
    let found: BTreeSet<_> = found
        .into_iter()
        .filter(|file| file.name() == MANIFEST)
        .map(|file| file.location)
        .collect();
    let changed: Option<BTreeSet<_>> =
        changed.map(|changed| changed.iter().map(location).collect());
    for (path, text) in &manifests {
        if !found.contains(path) || changed.as_ref().is_none_or(|changed| changed.contains(path)) {
            replace(storage, path, text).map_err(|error| failed(error, path))?;
        }
    }
    for path in found.iter().filter(|path| !manifests.contains_key(*path)) {
        let stale = [path.clone(), hadoop_checksum(path)];
        storage.delete_all(&stale).map_err(|error| failed(error, path))?;
        // A failure here is harmless: a reader finds no rows in a folder with no manifest.
        drop(storage.delete_empty_folder(path.trim_end_matches(MANIFEST).trim_end_matches('/')));
    }
    Ok(())
}

fn replace(storage: &dyn Storage, manifest: &str, text: &str) -> io::Result<()> {
    // Hadoop would check the new manifest against the old one's checksum.
    if manifest.starts_with('/') {
        storage.delete_all(&[hadoop_checksum(manifest)])?;
    }
    let mut file = match storage.replace(manifest) {
        // Only `create_new` creates missing parent folders.
        Err(error) if error.kind() == io::ErrorKind::NotFound => storage.create_new(manifest),
        file => file,
    }?;
    file.write_all(text.as_bytes())?;
    file.finish()
}

fn hadoop_checksum(manifest: &str) -> String {
    format!("{}.{MANIFEST}.crc", manifest.trim_end_matches(MANIFEST))
}
