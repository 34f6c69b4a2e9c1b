//! Cuts the space of a few columns into tiles of about as many rows each, so that a file made of one
//! tile has a narrow range in every one of those columns.
//!
//! The first column is cut into slabs, each slab is cut by the second, and so on (sort-tile-recursive).
//! A value of one of two columns then lies in about √n of n tiles, which no space-filling curve beats,
//! and tiles never overlap.

use std::sync::Arc;

use arrow::array::{Int32Array, UInt32Array};
use arrow::row::Rows;

use crate::Result;
use crate::batch::{Batch, keys};
use crate::exec::ByBatch;
use crate::expr::Expr;

const SAMPLES_PER_TILE: u64 = 1000;
const MAX_SAMPLES: u64 = 1 << 20;
/// Only this much of a value orders it, as only the start of a string is in the statistics.
const KEY_BYTES: usize = 80;

/// A row's value in each of the columns, as bytes that compare as the values do.
type Point = Vec<Box<[u8]>>;

/// Rows from all over the input, from which the tiles are drawn.
pub struct Sample {
    tiles: usize,
    /// One row in this many is taken.
    stride: u64,
    /// How many rows to pass over before the next.
    gap: u64,
    points: Vec<Point>,
}

/// A tree of bounds, with one level for each clustering column, that assigns each row to a tile.
#[derive(Debug, Default)]
pub struct Tiling {
    /// The least value of each part but the first.
    bounds: Vec<Box<[u8]>>,
    /// They are cut by the next column. A tile has none.
    parts: Vec<Tiling>,
    tile: i32,
}

impl Sample {
    /// `rows` is about how many the input has.
    pub fn new(tiles: usize, rows: u64) -> Self {
        let wanted = (tiles as u64).saturating_mul(SAMPLES_PER_TILE).clamp(1, MAX_SAMPLES);
        Self { tiles, stride: (rows / wanted).max(1), gap: 0, points: Vec::new() }
    }

    /// `batch` has just the columns to cut by.
    pub fn add(&mut self, batch: &Batch) -> Result<()> {
        let (mut rows, mut row) = (Vec::new(), self.gap);
        while row < batch.rows as u64 {
            rows.push(row as u32);
            // Gaps of many lengths keep the sample out of step with periodic data.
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

    pub fn tiling(&mut self) -> Tiling {
        Tiling::cut(&mut self.points, 0, self.tiles, &mut 0)
    }
}

impl Tiling {
    /// Cuts `points` into about `tiles` by the columns from `column` on. Equal values stay together.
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
            let place = tiling.bounds.partition_point(|bound| **bound <= *key(column, row));
            tiling = tiling.parts.get(place).unwrap_or(tiling);
        }
        tiling.tile
    }
}

/// Adds a column with each row's tile.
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
