//! Cuts files into splits and shares them among tasks, for a host that has no scheduler of its own.

use std::collections::HashMap;
use std::ops::Range;

use crate::{Command, Plan, ScanRequest, Selection};

/// Several tasks for each thread, so that the threads finish together.
const TASKS_PER_THREAD: u64 = 4;
/// A table smaller than this is one task, and so comes out in file order.
const MIN_TASK_BYTES: u64 = 4 << 20;
/// Spark's row groups are this large, so smaller splits would mostly own none.
const MAX_TASK_BYTES: u64 = 128 << 20;
/// Each task of a write makes its own files, which should not be tiny.
const MIN_WRITE_BYTES: u64 = 8 << 20;
/// Opening a file costs about as much as reading this many bytes.
const OPEN_COST_BYTES: u64 = 32 << 10;
/// Caps the number of splits of a file, in case the log overstates its size.
const MAX_SPLITS_PER_FILE: u64 = 1024;
/// Up to this limit, one task finds the rows sooner than several could start, and opens no file needlessly.
const SMALL_LIMIT: u64 = 100_000;

/// A byte range of one of the selected files. It owns the row groups whose midpoints it holds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileSplit {
    /// The file's index in [`Selection::files`].
    pub file: usize,
    pub bytes: Range<u64>,
}

impl FileSplit {
    /// Returns a split that covers the whole file, whatever its size.
    pub fn whole(file: usize) -> Self {
        Self { file, bytes: 0..u64::MAX }
    }
}

impl Plan {
    /// Cuts the selected files into splits and groups them into tasks, in the order of each file's first read. `threads` must be at least 1.
    pub fn tasks(&self, selection: &Selection, threads: usize) -> Vec<Vec<FileSplit>> {
        if matches!(self.command, Command::Write(_)) {
            return even_tasks(
                selection,
                (selection.bytes() / MIN_WRITE_BYTES).clamp(1, threads as u64),
            );
        }
        let small_limit =
            matches!(self.command, Command::Scan(ScanRequest { limit: Some(..=SMALL_LIMIT), .. }));
        let reads = reads(selection);
        let size_of = |read: &[usize]| selection.files[read[0]].add.size;
        let costs = reads.iter().map(|read| size_of(read).saturating_add(OPEN_COST_BYTES));
        let total = costs.fold(0, u64::saturating_add);
        let target = if threads == 1 || (small_limit && self.scan.row_filter.is_none()) {
            u64::MAX
        } else {
            (total / (threads as u64 * TASKS_PER_THREAD)).clamp(MIN_TASK_BYTES, MAX_TASK_BYTES)
        };
        // A changed file gets one deletion vector or one replacement, so a single task must read all of it.
        let most_pieces = if self.command.writes() { 1 } else { MAX_SPLITS_PER_FILE };
        let (mut tasks, mut room) = (Vec::<Vec<FileSplit>>::new(), 0);
        for read in &reads {
            let size = size_of(read);
            let pieces = (size.saturating_add(target / 2) / target).clamp(1, most_pieces);
            let length = size / pieces;
            for piece in 1..=pieces {
                // The last split is unbounded, so that no rows are lost if the log understates the size.
                let end = if piece < pieces { piece * length } else { u64::MAX };
                let splits =
                    read.iter().map(|&file| FileSplit { file, bytes: (piece - 1) * length..end });
                match tasks.last_mut() {
                    Some(task) if length / 2 < room => task.extend(splits),
                    _ => {
                        tasks.push(splits.collect());
                        room = target;
                    }
                }
                room = room.saturating_sub(length.saturating_add(OPEN_COST_BYTES));
            }
        }
        tasks
    }
}

impl Selection {
    /// Returns a split for each whole file, for a single task. Those that one pass can read are adjacent.
    pub fn whole_splits(&self) -> Vec<FileSplit> {
        reads(self).into_iter().flatten().map(FileSplit::whole).collect()
    }
}

/// Groups the indexes of the files that one pass can read: those that list some rows of the same data file, as the
/// changes of several commits do. Every other file is alone.
fn reads(selection: &Selection) -> Vec<Vec<usize>> {
    let (mut reads, mut numbers) = (Vec::<Vec<usize>>::new(), HashMap::new());
    for (index, file) in selection.files.iter().enumerate() {
        let number = match file.only {
            Some(_) => *numbers.entry(&file.location).or_insert(reads.len()),
            None => reads.len(),
        };
        match reads.get_mut(number) {
            Some(read) => read.push(index),
            None => reads.push(vec![index]),
        }
    }
    reads
}

/// Cuts the files into `count` tasks of equal size. Each task gets adjacent rows, so that a sorted source yields files
/// whose ranges do not overlap.
fn even_tasks(selection: &Selection, count: u64) -> Vec<Vec<FileSplit>> {
    let share = selection.bytes().div_ceil(count).max(1);
    let (mut tasks, mut start) = (vec![Vec::new(); count as usize], 0u64);
    for (file, size) in selection.files.iter().map(|file| file.add.size).enumerate() {
        let end = start.saturating_add(size);
        let [first, last] =
            [start, end.saturating_sub(1).max(start)].map(|byte| (byte / share).min(count - 1));
        for task in first..=last {
            // The last split is unbounded, so that no rows are lost if the file's size is understated.
            let until = if task < last { (task + 1) * share - start } else { u64::MAX };
            tasks[task as usize]
                .push(FileSplit { file, bytes: (task * share).saturating_sub(start)..until });
        }
        start = end;
    }
    tasks
}
