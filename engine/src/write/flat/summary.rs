//! The counts and exact bounds of a page or of a chunk.

/// A value in a form that sorts as its column does.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bound {
    /// An integer, a boolean as 0 or 1, or a floating-point number after `FlatType::flip_order`.
    Number(i128),
    Bytes(Vec<u8>),
}

/// The least value and the greatest.
pub type Bounds = [Bound; 2];

/// The statistics of some values: their counts, their size and their bounds.
#[derive(Debug, Clone, Default)]
pub struct ValueSummary {
    pub rows: usize,
    pub nulls: usize,
    pub nans: usize,
    /// The total length of the strings.
    pub string_bytes: usize,
    /// The bounds of the values that are not NaN.
    bounds: Option<Bounds>,
    nan_bounds: Option<Bounds>,
}

impl ValueSummary {
    /// Widens the bounds to cover `bounds`. The counts do not change.
    pub fn include(&mut self, bounds: Bounds) {
        widen(&mut self.bounds, Some(bounds));
    }

    /// Widens the bounds to cover two strings, and copies a string only if it becomes a bound.
    pub fn include_bytes(&mut self, min: &[u8], max: &[u8]) {
        let Some([Bound::Bytes(least), Bound::Bytes(greatest)]) = &mut self.bounds else {
            return self.include([min, max].map(|bound| Bound::Bytes(bound.into())));
        };
        if min < least.as_slice() {
            min.clone_into(least);
        }
        if max > greatest.as_slice() {
            max.clone_into(greatest);
        }
    }

    /// Counts a NaN. NaNs have bounds of their own, because Parquet's bounds leave them out and Delta's do not.
    pub fn include_nan(&mut self, nan: Bound) {
        self.nans += 1;
        widen(&mut self.nan_bounds, Some([nan.clone(), nan]));
    }

    /// Adds the counts of `other`, and widens the bounds to cover its bounds.
    pub fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.nulls += other.nulls;
        self.nans += other.nans;
        self.string_bytes += other.string_bytes;
        widen(&mut self.bounds, other.bounds);
        widen(&mut self.nan_bounds, other.nan_bounds);
    }

    /// Returns the bounds for Parquet's statistics, which leave out NaNs unless there is no other value.
    pub fn parquet_bounds(&self) -> Option<&Bounds> {
        self.bounds.as_ref().or(self.nan_bounds.as_ref())
    }

    /// Returns the bounds of all values, including NaNs, for Delta's statistics. `None` if there are only NULLs.
    pub fn into_bounds_with_nans(mut self) -> Option<Bounds> {
        widen(&mut self.bounds, self.nan_bounds);
        self.bounds
    }

    /// The heap memory of the bounds, which only strings have.
    pub fn memory_bytes(&self) -> usize {
        match &self.bounds {
            Some([Bound::Bytes(min), Bound::Bytes(max)]) => min.capacity() + max.capacity(),
            _ => 0,
        }
    }
}

fn widen(bounds: &mut Option<Bounds>, other: Option<Bounds>) {
    *bounds = match (bounds.take(), other) {
        (Some([min, max]), Some([low, high])) => Some([min.min(low), max.max(high)]),
        (bounds, other) => bounds.or(other),
    };
}
