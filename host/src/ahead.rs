//! Tells storage which files come next, so that a slow store fetches many at once.

use std::sync::Arc;

use weir_engine::storage::Storage;

const MOST_AHEAD: usize = 16;

/// Iterates over `items`, and prefetches the files that `locations` returns for the upcoming ones. The
/// look-ahead grows as items are taken, because a caller may stop after the first few.
pub fn prefetching<T>(
    items: Vec<T>,
    storage: Arc<dyn Storage>,
    locations: impl Fn(&T) -> Vec<String>,
) -> impl Iterator<Item = T> {
    let (mut rest, mut taken, mut announced) = (items.into_iter(), 0, 0usize);
    std::iter::from_fn(move || {
        let item = rest.next()?;
        if taken == 0 {
            locations(&item).iter().for_each(|file| storage.prefetch(file));
        }
        (taken, announced) = (taken + 1, announced.saturating_sub(1));
        let ahead = &rest.as_slice()[..rest.len().min(taken).min(MOST_AHEAD)];
        ahead.iter().skip(announced).flat_map(&locations).for_each(|file| storage.prefetch(&file));
        announced = ahead.len();
        Some(item)
    })
}
