//! Serializes rows and row positions as messages, for a host that shuffles them between machines.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{AsArray, BinaryViewArray, Int32Array, UInt32Array};
use arrow::datatypes::Int64Type;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use foldhash::quality::FixedState;
use roaring::RoaringTreemap;

use super::{ByBatch, Context, FileRows, RowIndexes};
use crate::batch::{Batch, keys};
use crate::{Error, Result};

/// Rows are buffered up to this many bytes, so that each partition's message is not tiny.
const GATHERED_BYTES: usize = 8 << 20;
/// The first byte of a message of positions. A message of rows starts with 0xFF, as every Arrow IPC stream does.
const POSITIONS: u8 = b'P';

/// How an exchange chooses a row's partition: by the hash of its keys, or by its file.
#[derive(Debug, Clone)]
pub enum Routing {
    /// Rows that are equal in these columns go to one partition.
    ByKey(Vec<usize>),
    /// The first column is a file id, and each row goes to the same partition as that file's positions.
    ByFile,
}

/// A decoded message from another task: a batch of rows, or the positions of some rows in one file.
pub enum Message {
    Rows(Option<Batch>),
    Positions(FileRows, RoaringTreemap),
}

/// How a stage's output is divided among the partitions of a shuffle.
#[derive(Debug, Clone)]
pub struct ExchangePlan {
    pub routing: Routing,
    /// The number of partitions. If it is 0, only the `copied` columns are sent.
    pub partitions: usize,
    /// Unless this is empty, these columns of every row are also sent to one extra partition, numbered
    /// `partitions`.
    pub copied: Vec<usize>,
}

/// The operator that partitions and serializes rows. Its output has the layout of [`messages`].
pub(crate) struct Exchange {
    pub plan: ExchangePlan,
    pub held: Vec<Batch>,
    pub held_bytes: usize,
    pub context: Arc<Context>,
}

/// Returns a batch with one row for each message: its partition number as an INT, and its bytes.
pub fn messages(messages: &[(usize, Vec<u8>)]) -> Batch {
    let partitions =
        Int32Array::from_iter_values(messages.iter().map(|(partition, _)| *partition as i32));
    let bytes = BinaryViewArray::from_iter_values(messages.iter().map(|(_, bytes)| bytes));
    Batch { columns: vec![Arc::new(partitions), Arc::new(bytes)], rows: messages.len() }
}

/// Decodes a message that [`encode`] wrote. Returns `None` if the stream has no batch.
pub fn received(message: &[u8]) -> Result<Option<Batch>> {
    Ok(StreamReader::try_new(message, None)?.next().transpose()?.map(Batch::from))
}

/// Serializes rows as an Arrow IPC stream, which [`received`] reads.
pub fn encode(rows: &Batch) -> Result<Vec<u8>> {
    let rows = rows.compacted()?.unnamed()?;
    let mut writer = StreamWriter::try_new(Vec::new(), rows.schema_ref())?;
    writer.write(&rows)?;
    Ok(writer.into_inner()?)
}

/// Serializes each file's positions as a message, paired with the partition of the task that reads that file.
pub fn position_messages(
    positions: RowIndexes,
    partitions: usize,
) -> Result<Vec<(usize, Vec<u8>)>> {
    let message = |(FileRows { file, are_updates }, mut rows): (FileRows, RoaringTreemap)| {
        let mut bytes = vec![POSITIONS];
        bytes.extend((file * 2 + usize::from(are_updates)).to_le_bytes());
        rows.optimize();
        rows.serialize_into(&mut bytes)?;
        Ok((file % partitions.max(1), bytes))
    };
    positions.into_iter().map(message).collect()
}

impl Message {
    /// Decodes a message that [`encode`] or [`position_messages`] wrote.
    pub fn read(message: &[u8]) -> Result<Self> {
        let Some(message) = message.strip_prefix(&[POSITIONS]) else {
            return received(message).map(Self::Rows);
        };
        let (tag, rows) = message
            .split_first_chunk()
            .ok_or_else(|| Error::Internal("a message is cut".into()))?;
        let tag = usize::from_le_bytes(*tag);
        let file = FileRows { file: tag / 2, are_updates: tag % 2 == 1 };
        Ok(Self::Positions(file, RoaringTreemap::deserialize_from(rows)?))
    }
}

impl Routing {
    /// Returns a number for each row. That number modulo the partition count is the row's partition.
    fn numbers(&self, batch: &Batch) -> Result<Vec<u64>> {
        Ok(match self {
            Self::ByKey(keys) => {
                let keys = keys::encode(&batch.select(keys))?;
                keys.iter().map(|key| FixedState::default().hash_one(key.data())).collect()
            }
            Self::ByFile => {
                let files = batch.columns[0].as_primitive::<Int64Type>().values();
                files.iter().map(|&file| file as u64).collect()
            }
        })
    }
}

impl ByBatch for Exchange {
    fn apply(&mut self, batch: Batch) -> Result<Option<Batch>> {
        let batch = batch.compacted()?;
        self.held_bytes += batch.memory_bytes();
        self.held.push(batch);
        if self.held_bytes < GATHERED_BYTES { Ok(None) } else { self.finish() }
    }

    fn finish(&mut self) -> Result<Option<Batch>> {
        self.held_bytes = 0;
        let Some(batch) = Batch::concat(&std::mem::take(&mut self.held))? else { return Ok(None) };
        let (ExchangePlan { routing, partitions, copied }, mut sent) = (&self.plan, Vec::new());
        self.context.report(|outcome| outcome.totals.sent_rows += batch.rows as u64);
        if *partitions == 1 {
            sent.push((0, encode(&batch)?));
        } else if *partitions > 1 {
            let mut rows = vec![Vec::new(); *partitions];
            for (number, row) in routing.numbers(&batch)?.into_iter().zip(0u32..) {
                rows[(number % *partitions as u64) as usize].push(row);
            }
            for (partition, rows) in
                rows.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty())
            {
                sent.push((partition, encode(&batch.take(&UInt32Array::from(rows))?)?));
            }
        }
        if !copied.is_empty() {
            sent.push((*partitions, encode(&batch.keeping(&copied.iter().copied().collect()))?));
        }
        Ok(Some(messages(&sent)))
    }
}
