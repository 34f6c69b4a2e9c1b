//! Row-level concurrency: a transaction may follow a commit that changed none of the rows that it depends on.
//!
//! The host tests the rows that the winner added and removed against the command's own condition. If none
//! meets it, the command would have done the same after the winner. Where both gave one file a deletion
//! vector, the two are then united.

use std::collections::{BTreeMap, HashMap};

use roaring::RoaringTreemap;
use weir_engine::dv::Descriptor;
use weir_engine::edit::TouchedFile;

use super::{ReadSet, Transaction, now_millis};
use crate::actions::{Action, Add, Remove, Vector};
use crate::statistics::LogStatistics;
use crate::{DataFile, Result};

/// What the planner needs to know of a table's folder.
pub trait TableFolder {
    fn locate(&self, add: Add) -> Result<DataFile>;

    fn read_vector(&self, vector: &Descriptor) -> Result<RoaringTreemap>;
}

/// How a transaction can follow a winner, provided that none of the `changed` rows is one that it depends on.
#[derive(Default)]
pub struct RowRebase {
    /// The rows that the winner added or removed, as the live rows of these files.
    pub changed: Vec<DataFile>,
    shared: Vec<ContestedFile>,
}

/// A file from which both delete rows.
struct ContestedFile {
    /// As the transaction's actions spell it.
    own_path: String,
    /// As the winner left it.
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
    /// For a command whose source is the table itself.
    pub fn read_everything(&mut self) {
        self.reads = ReadSet::Everything;
    }

    /// `None` if no test of rows could let it follow.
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
                // A file that the command did not read has none of its rows.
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

    /// The united vectors are inline, until the host stores them.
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

    /// The inline vectors of the files that it adds.
    pub fn inline_vectors(&mut self) -> impl Iterator<Item = &mut Descriptor> {
        let adds = self.actions.iter_mut().flat_map(|action| &mut action.add);
        let vectors = adds.flat_map(|add| &mut add.deletion_vector).map(|Vector(vector)| vector);
        vectors.filter(|vector| matches!(vector.place(), Ok(None)))
    }
}

/// `None` if a file is added twice or removed twice. One file can have several spellings.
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
