//! Takes an AutoCDC target's hidden state back to an earlier version, for a RESTORE.
//!
//! The old files are copied to new names, because a batch that has just committed may be deleting them as
//! unneeded. The copies belong to this command, so no other writer touches them.

use std::io::Write;

use uuid::Uuid;
use weir_engine::FileRole;
use weir_engine::dv::VectorPath;
use weir_engine::storage::{Storage, read_through};
use weir_planner::Result;
use weir_planner::actions::{Action, Vector};
use weir_planner::autocdc::{LaterCommit, Manifest, Record, STATE_FOLDER};

use crate::hidden::store_manifest;
use crate::location::Root;
use crate::manifest::find_manifest;
use crate::outside::LaterCommits;

/// Copies the hidden state of `earlier`, the record at `version`, and stores a new manifest for it. `latest`
/// is the table's current version. Returns `None` if that state has been deleted.
///
/// Otherwise returns the action that restores the record, and whether the state matches the rows of
/// `version`. It does unless another writer had changed those rows.
pub fn rewind(
    earlier: &Record,
    [version, latest]: [u64; 2],
    root: &Root,
    storage: &dyn Storage,
) -> Result<Option<(Action, bool)>> {
    let Some(mut manifest) = find_manifest(earlier, root, storage)? else { return Ok(None) };
    match copy_files(&mut manifest, &root.folder(STATE_FOLDER), storage) {
        Err(error) if error.is_not_found() => return Ok(None),
        copied => copied?,
    }
    let record = earlier.restored(Manifest::new_name(), latest);
    store_manifest(&manifest, &record, root, storage)?;
    let later = LaterCommits { root, storage }.since(earlier, version)?;
    Ok(Some((record.action(), later.iter().find_map(LaterCommit::outside_change).is_none())))
}

fn copy_files(
    manifest: &mut Manifest,
    folder: &Root,
    storage: &dyn Storage,
) -> weir_engine::Result<()> {
    for file in &mut manifest.files {
        let name = format!("part-00000-{}.parquet", Uuid::new_v4());
        copy(&folder.resolve(&file.path)?, &folder.join(&name), storage)?;
        file.path = name;
        if let Some(Vector(vector)) = &mut file.deletion_vector
            && let Some(vector_path) = vector.vector_path()?
        {
            let (old, copied) =
                (folder.deletion_vector(vector_path)?, vector.in_file(Uuid::new_v4()));
            if let Some(new @ VectorPath::InTable(_)) = copied.vector_path()? {
                copy(&old, &folder.deletion_vector(new)?, storage)?;
            }
            *vector = copied;
        }
    }
    Ok(())
}

fn copy(from: &str, to: &str, storage: &dyn Storage) -> weir_engine::Result<()> {
    let failure =
        |role, location| move |error| weir_engine::Error::Io(error).in_file(role, location);
    let (unread, unwritten) = (failure(FileRole::Data, from), failure(FileRole::Output, to));
    let old = storage.open(from).map_err(unread)?;
    let mut new = storage.create_new(to).map_err(unwritten)?;
    for bytes in read_through(&*old) {
        new.write_all(&bytes.map_err(unread)?).map_err(unwritten)?;
    }
    new.finish().map_err(unwritten)
}
