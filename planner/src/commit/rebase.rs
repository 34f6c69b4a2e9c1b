//! Row-level concurrency: a transaction may follow a commit that changed none of the rows that it depends on.
//!
//! The host tests the rows that the winner added and removed against the command's own condition. If none matches, the
//! command would have had the same result after the winner. If both commits wrote a deletion vector for one file, the
//! transaction then writes their union.

use std::collections::{BTreeMap, HashMap};

use roaring::RoaringTreemap;
use weir_engine::dv::Descriptor;
use weir_engine::exec::TouchedFile;

use super::{ReadSet, Transaction, now_millis};
use crate::actions::{Action, Add, Remove, Vector};
use crate::statistics::LogStatistics;
use crate::{DataFile, Result};

/// The access to a table's folder that a rebase needs. The host implements it, since the planner does no I/O.
pub trait TableFolder {
    /// Resolves the path of an `add` action to the file's location.
    fn locate(&self, add: Add) -> Result<DataFile>;

    /// Loads a deletion vector, as the set of deleted row indexes.
    fn read_vector(&self, vector: &Descriptor) -> Result<RoaringTreemap>;
}

/// A plan for following a winning commit. It is valid only if the transaction depends on none of the `changed` rows.
#[derive(Default)]
pub struct RowRebase {
    /// Files whose live rows are the rows that the winner added or removed.
    pub changed: Vec<DataFile>,
    shared: Vec<ContestedFile>,
}

/// A file from which both the transaction and the winner delete rows.
struct ContestedFile {
    /// The file's path as the transaction's own actions spell it.
    own_path: String,
    /// The file with the winner's deletion vector.
    file: DataFile,
    physical_rows: u64,
    deleted: RoaringTreemap,
}

/// What one commit does to one file.
#[derive(Default)]
struct FileActions<'a> {
    remove: Option<&'a Remove>,
    add: Option<&'a Add>,
}

impl Transaction {
    /// Marks the transaction as having read the whole table, which also rules out a row-level rebase. A command whose
    /// source is the target table needs this.
    pub fn read_everything(&mut self) {
        self.reads = ReadSet::Everything;
    }

    /// Works out which rows `winner` changed, for the host to test. Returns `None` if the conflict stands whatever
    /// those rows are, as when the winner rewrote a file that this transaction also changes.
    pub fn plan_rebase(
        &self,
        winner: &[Action],
        folder: &dyn TableFolder,
    ) -> Result<Option<RowRebase>> {
        let (ReadSet::Files { files: read, .. }, Some(theirs), Some(ours)) =
            (&self.reads, by_location(winner, folder)?, by_location(&self.actions, folder)?)
        else {
            return Ok(None);
        };
        let read: HashMap<_, _> = read.values().map(|file| (&file.location, file)).collect();
        let deleted = |vector: &Option<Vector>| match vector {
            Some(Vector(vector)) => folder.read_vector(vector),
            None => Ok(RoaringTreemap::new()),
        };
        let mut rebase = RowRebase::default();
        for (location, actions) in theirs {
            match (actions.remove, actions.add, ours.get(&location)) {
                (Some(old), Some(new), own) => {
                    let (before, after) =
                        (deleted(&old.deletion_vector)?, deleted(&new.deletion_vector)?);
                    let only = Some(Descriptor::inline(&before ^ &after)?);
                    let whole = folder.locate(Add { deletion_vector: None, ..new.clone() })?;
                    rebase.changed.push(DataFile { only, ..whole });
                    let Some(own) = own else { continue };
                    let (Some(own_old), Some(own_new)) = (own.remove, own.add) else {
                        return Ok(None);
                    };
                    let rows = LogStatistics::of(own_new).num_records;
                    let Some(rows) =
                        rows.filter(|_| own_old.deletion_vector == old.deletion_vector)
                    else {
                        return Ok(None);
                    };
                    rebase.shared.push(ContestedFile {
                        own_path: own_new.path.clone(),
                        file: folder.locate(new.clone())?,
                        physical_rows: rows,
                        deleted: after | (deleted(&own_new.deletion_vector)? - before),
                    });
                }
                (_, _, Some(_)) => return Ok(None),
                (None, new, None) => {
                    rebase.changed.extend(new.map(|new| folder.locate(new.clone())).transpose()?);
                }
                // A removed file that the command did not read has no rows that the command depends on.
                (Some(old), None, None) => {
                    rebase.changed.extend(read.get(&location).map(|&file| {
                        let mut file = file.clone();
                        file.add.deletion_vector = old.deletion_vector.clone();
                        file
                    }))
                }
            }
        }
        Ok(Some(rebase))
    }

    /// Replaces the actions on files that both commits changed, using the union of the two deletion vectors. The new
    /// vectors are inline until the host stores them.
    pub fn rebase(&mut self, rebase: RowRebase) -> Result<()> {
        let shared: HashMap<_, _> = rebase.shared.iter().map(|own| (&own.own_path, own)).collect();
        self.actions.retain(|action| {
            let added = action.add.as_ref().map(|add| &add.path);
            let path = added.or(action.remove.as_ref().map(|remove| &remove.path));
            path.is_none_or(|path| !shared.contains_key(path))
        });
        for ContestedFile { file, physical_rows, deleted, .. } in rebase.shared {
            let has_rows = deleted.len() < physical_rows;
            let touched = TouchedFile {
                location: file.location.clone(),
                physical_rows,
                deletion_vector: has_rows.then(|| Descriptor::inline(deleted)).transpose()?,
                ..TouchedFile::default()
            };
            self.actions.extend(file.retirement(Some(&touched), now_millis()));
        }
        Ok(())
    }

    /// Returns the inline deletion vectors of the transaction's `add` actions, so that the host can store them.
    pub fn inline_vectors(&mut self) -> impl Iterator<Item = &mut Descriptor> {
        let adds = self.actions.iter_mut().flat_map(|action| &mut action.add);
        let vectors = adds.flat_map(|add| &mut add.deletion_vector).map(|Vector(vector)| vector);
        vectors.filter(|vector| matches!(vector.vector_path(), Ok(None)))
    }
}

/// Groups the actions by file location, since one file's path can have several spellings. `None` if a file is added
/// twice or removed twice.
fn by_location<'a>(
    actions: &'a [Action],
    folder: &dyn TableFolder,
) -> Result<Option<BTreeMap<String, FileActions<'a>>>> {
    let mut files = BTreeMap::<_, FileActions<'_>>::new();
    let locate = |path: &String| folder.locate(Add { path: path.clone(), ..Add::default() });
    for Action { add, remove, .. } in actions {
        if let Some(add) = add
            && files.entry(locate(&add.path)?.location).or_default().add.replace(add).is_some()
        {
            return Ok(None);
        }
        if let Some(old) = remove
            && files.entry(locate(&old.path)?.location).or_default().remove.replace(old).is_some()
        {
            return Ok(None);
        }
    }
    Ok(Some(files))
}
