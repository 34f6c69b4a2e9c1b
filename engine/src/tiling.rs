//! Divides the space of the clustering columns into tiles with about equal numbers of rows, so that a file
//! made from one tile has a narrow range in each of those columns.
//!
//! The method is sort-tile-recursive: the first column is cut into slabs, each slab is cut by the second
//! column, and so on. With two columns, a value of either lies in about √n of the n tiles, which no
//! space-filling curve beats, and tiles never overlap.

use std::sync::Arc;

use arrow::array::{Int32Array, UInt32Array};
use arrow::row::Rows;

use crate::Result;
use crate::batch::{Batch, keys};
use crate::exec::ByBatch;
use crate::expr::Expr;

const SAMPLES_PER_TILE: u64 = 1000;
const MAX_SAMPLES: u64 = 1 << 20;
/// Values are ordered by only this many leading bytes, since statistics too keep only the start of a string.
const KEY_BYTES: usize = 80;

/// A row's value in each of the columns, as bytes that compare as the values do.
type Point = Vec<Box<[u8]>>;

/// A sample of rows from across the input, from which a [`Tiling`] is computed.
pub struct Sample {
    tiles: usize,
    /// On average, one row in this many is sampled.
    stride: u64,
    /// The number of rows to skip before the next sampled row.
    gap: u64,
    points: Vec<Point>,
}

/// A tree of bounds, with one level for each clustering column, that assigns each row to a tile.
#[derive(Debug, Default)]
pub struct Tiling {
    /// The inclusive lower bound of each part except the first.
    bounds: Vec<Box<[u8]>>,
    /// The subtrees, each of which is cut by the next column. A leaf has none, and is one tile.
    parts: Vec<Tiling>,
    tile: i32,
}

impl Sample {
    /// Starts a sample for about `tiles` tiles. `rows` estimates the number of input rows, and sets the
    /// sampling rate.
    pub fn new(tiles: usize, rows: u64) -> Self {
        let wanted = (tiles as u64).saturating_mul(SAMPLES_PER_TILE).clamp(1, MAX_SAMPLES);
        Self { tiles, stride: (rows / wanted).max(1), gap: 0, points: Vec::new() }
    }

    /// Samples rows from `batch`, which must have only the clustering columns.
    pub fn add(&mut self, batch: &Batch) -> Result<()> {
        let (mut rows, mut row) = (Vec::new(), self.gap);
        while row < batch.rows as u64 {
            rows.push(row as u32);
            // Varying the gaps keeps the sample from falling into step with periodic data.
            let scattered =
                ((self.points.len() + rows.len()) as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
            row += 1 + scattered % (2 * self.stride - 1);
        }
        self.gap = row - batch.rows as u64;
        let (count, columns) = (rows.len(), encode(&batch.take(&UInt32Array::from(rows))?)?);
        let point = |row| columns.iter().map(|column| key(column, row).into()).collect();
        self.points.extend((0..count).map(point));
        Ok(())
    }

    /// Computes the tiling, with tiles numbered from 0. An empty sample yields a single tile.
    pub fn tiling(&mut self) -> Tiling {
        Tiling::cut(&mut self.points, 0, self.tiles, &mut 0)
    }
}

impl Tiling {
    /// Cuts `points` into about `tiles` tiles, by the columns from `column` on. Equal values stay together.
    fn cut(points: &mut [Point], column: usize, tiles: usize, next_tile: &mut i32) -> Self {
        let columns_left = points.first().map_or(0, |point| point.len() - column);
        if tiles <= 1 || columns_left == 0 {
            *next_tile += 1;
            return Self { tile: *next_tile - 1, ..Self::default() };
        }
        points.sort_unstable_by(|a, b| a[column].cmp(&b[column]));
        let slabs = (tiles as f64).powf(1.0 / columns_left as f64).round() as usize;
        let (mut tiling, mut start, count) = (Self::default(), 0, points.len());
        let tiles_before = |point: usize| (point * tiles + count / 2) / count;
        for slab in 1..=slabs {
            let Some(last) = (slab * tiles / slabs * count / tiles).checked_sub(1) else {
                continue;
            };
            let end = points.partition_point(|point| point[column] <= points[last][column]);
            if end > start {
                tiling.bounds.extend(points.get(end).map(|next| next[column].clone()));
                let share = tiles_before(end) - tiles_before(start);
                // The slab is sorted by the next column in a copy, since later cuts still search this order.
                tiling.parts.push(Self::cut(
                    &mut points[start..end].to_vec(),
                    column + 1,
                    share,
                    next_tile,
                ));
                start = end;
            }
        }
        tiling
    }

    fn tile_of(&self, columns: &[Rows], row: usize) -> i32 {
        let mut tiling = self;
        for column in columns {
            let index = tiling.bounds.partition_point(|bound| **bound <= *key(column, row));
            tiling = tiling.parts.get(index).unwrap_or(tiling);
        }
        tiling.tile
    }
}

/// The operator that appends an INT column with each row's tile number.
pub(crate) struct Tile {
    pub columns: Arc<[Expr]>,
    pub tiling: Arc<Tiling>,
}

impl ByBatch for Tile {
    fn apply(&mut self, mut batch: Batch) -> Result<Option<Batch>> {
        let columns =
            self.columns.iter().map(|column| column.evaluate(&batch)).collect::<Result<_>>()?;
        let columns = encode(&Batch { columns, rows: batch.rows })?;
        let tiles = (0..batch.rows).map(|row| self.tiling.tile_of(&columns, row));
        batch.columns.push(Arc::new(Int32Array::from_iter_values(tiles)));
        Ok(Some(batch))
    }
}

fn encode(batch: &Batch) -> Result<Vec<Rows>> {
    batch.columns.iter().map(|column| keys::encode(std::slice::from_ref(column))).collect()
}

fn key(column: &Rows, row: usize) -> &[u8] {
    let bytes = column.row(row).data();
    &bytes[..bytes.len().min(KEY_BYTES)]
}
