//! Manages the files of an AutoCDC target's hidden state: reads their manifest, stores a new manifest, and
//! finds the files that are no longer needed.

use std::collections::HashSet;
use std::io::Write;

use serde::Deserialize;
use weir_engine::FileRole;
use weir_engine::storage::{Listed, Storage, is_draft};
use weir_planner::actions::Add;
use weir_planner::autocdc::{
    AutoCdcOptions, Existing, HiddenState, LaterCommit, Manifest, Record, STATE_FOLDER,
};
use weir_planner::{Error, Result, TableState};

use crate::actions::read_all;
use crate::location::Root;
use crate::manifest::{files_of, find_manifest, manifest_location};
use crate::outside::LaterCommits;

/// The parts of a host's Delta snapshot that AutoCDC needs to open a target.
#[derive(Deserialize)]
pub struct Snapshot {
    pub version: u64,
    pub state: TableState,
    /// The configuration of AutoCDC's domain metadata, which is the target's [`Record`] as JSON.
    pub domain: Option<String>,
    pub files: Vec<Add>,
}

/// Opens an existing target, and reads its hidden state. `batch` is an application id and a batch id. If that
/// application has already applied this batch or a later one, returns its last batch id as the inner `Err`.
pub fn open(
    Snapshot { version, state, domain, files }: Snapshot,
    arguments: &AutoCdcOptions,
    batch: Option<(&str, i64)>,
    root: &Root,
    storage: &dyn Storage,
) -> Result<Result<Existing, i64>> {
    let record = Record::parse(domain.as_deref(), &state, arguments.full_refresh)?;
    if let Some(last) = record.as_ref().zip(batch).and_then(|(own, batch)| own.has_applied(batch)) {
        return Ok(Err(last));
    }
    let files = files.into_iter().map(|add| root.locate(add)).collect::<Result<_, _>>()?;
    read(Existing::new(version, state, files, record), arguments, root, storage).map(Ok)
}

/// Completes `target` with the hidden state that its record names, and with any change by another writer.
fn read(
    mut target: Existing,
    arguments: &AutoCdcOptions,
    root: &Root,
    storage: &dyn Storage,
) -> Result<Existing> {
    let unrecorded = |target: Existing| Existing {
        record: None,
        changed_files: 0..target.files.len(),
        ..target
    };
    let Some(record) = target.record.clone() else { return Ok(unrecorded(target)) };
    let manifest = match find_manifest(&record, root, storage) {
        Ok(Some(manifest)) => manifest,
        // A full refresh is the remedy for a missing or damaged manifest, so it must not fail on one.
        Ok(None) | Err(Error::Engine(weir_engine::Error::Spark { .. }))
            if arguments.full_refresh =>
        {
            return Ok(target);
        }
        // A copy of the table may have left out the state folder. Treat its rows like those of a clone.
        Ok(None) if arguments.accept_outside_changes => return Ok(unrecorded(target)),
        Ok(None) => return Err(Manifest::missing(&manifest_location(&record, root))),
        Err(error) => return Err(error),
    };
    let (state_files, log) = (files_of(&manifest, root)?, LaterCommits { root, storage });
    let commits = log.since(&record, target.version)?;
    target.logged_sequence_by =
        commits.iter().rev().find_map(LaterCommit::sequence_by).map(Into::into);
    if arguments.full_refresh {
        return Ok(Existing { barrier_files: state_files, ..target });
    }
    (target.manifest, target.state_files) = (manifest, state_files);
    target.outside_change = commits.iter().rev().find_map(LaterCommit::outside_change);
    if target.outside_change.is_some() && arguments.accept_outside_changes {
        log.accept(&mut target, commits)?;
    }
    Ok(target)
}

/// Writes the manifest under the name that `record` has for it.
pub(crate) fn store_manifest(
    manifest: &Manifest,
    record: &Record,
    root: &Root,
    storage: &dyn Storage,
) -> Result<()> {
    let json = serde_json::to_vec(manifest).map_err(weir_engine::Error::corrupt)?;
    write_new(&manifest_location(record, root), &json, storage)
}

/// Writes a whole new file. Errors name the file.
pub(crate) fn write_new(location: &str, bytes: &[u8], storage: &dyn Storage) -> Result<()> {
    let write = || {
        let mut file = storage.create_new(location)?;
        file.write_all(bytes)?;
        file.finish()
    };
    Ok(write()
        .map_err(|error| weir_engine::Error::Io(error).in_file(FileRole::Output, location))?)
}

/// Returns the state files to delete once the batch has committed: those that its manifest does not name,
/// that are older than `retention` at `now` (both in milliseconds), and that no RESTORE needs.
///
/// Call it before the commit. Any concurrent writer that owns one of these files then started before that
/// commit, and so must conflict with it, whatever the clocks say.
pub(crate) fn spare_files(
    batch: &HiddenState,
    now: i64,
    retention: i64,
    root: &Root,
    storage: &dyn Storage,
) -> Result<Vec<String>> {
    let (folder, needed) = (root.folder(STATE_FOLDER), batch.manifest.needed_names(&batch.record)?);
    let before = now.saturating_sub(retention);
    let is_spare = |file: &Listed| {
        folder.relative(&file.location) == Some(file.name())
            && !needed.contains(file.name())
            && file.millis() < before
            && is_own_name(file.name())
    };
    let files = storage.list(&folder.join(""));
    let files = files.map_err(|error| {
        weir_engine::Error::Io(error).in_file(FileRole::Output, folder.as_str())
    })?;
    let restorable = match retention {
        0 => HashSet::new(),
        _ => restorable_names(&files, before, root, storage)?,
    };
    let spare =
        files.into_iter().filter(|file| is_spare(file) && !restorable.contains(file.name()));
    Ok(spare.map(|file| file.location).collect())
}

/// Returns the names of the old state files that a RESTORE to a retained version needs. They are the files of
/// the manifest that was current at `before`, in milliseconds since 1970. Any later manifest names only those
/// and newer files.
pub fn restorable_names(
    files: &[Listed],
    before: i64,
    root: &Root,
    storage: &dyn Storage,
) -> Result<HashSet<String>> {
    let folder = root.folder(STATE_FOLDER);
    let manifests = files.iter().filter(|file| {
        folder.relative(&file.location).is_some_and(|name| name.starts_with("manifest-"))
    });
    let (old, recent): (Vec<_>, Vec<_>) = manifests.partition(|file| file.millis() < before);
    let Some(last) =
        old.into_iter().max_by_key(|file| file.modified).filter(|_| !recent.is_empty())
    else {
        return Ok(HashSet::new());
    };
    match read_all(storage, &last.location) {
        // A damaged manifest can restore nothing.
        Ok(json) => Ok(Manifest::parse(&json, &last.location)
            .and_then(|own| own.names(last.name()))
            .unwrap_or_default()),
        Err(error) if error.is_not_found() => Ok(HashSet::new()),
        Err(error) => Err(error.in_file(FileRole::Data, &last.location).into()),
    }
}

/// Whether `name` has the form of a file that a batch writes in the state folder, including a temporary file.
pub fn is_own_name(name: &str) -> bool {
    let forms = [("part-", ".parquet"), ("deletion_vector_", ".bin"), ("manifest-", ".json")];
    forms.iter().any(|(start, end)| name.starts_with(start) && name.ends_with(end))
        || is_draft(name)
}

/// Returns the locations of the manifest that `record` names and of the files that it lists. Fails if the
/// manifest is gone.
pub fn needed_files(record: &Record, root: &Root, storage: &dyn Storage) -> Result<Vec<String>> {
    let manifest = find_manifest(record, root, storage)?;
    let manifest = manifest.ok_or_else(|| Manifest::missing(&manifest_location(record, root)))?;
    let folder = root.folder(STATE_FOLDER);
    Ok(manifest.needed_names(record)?.iter().map(|name| folder.join(name)).collect())
}
