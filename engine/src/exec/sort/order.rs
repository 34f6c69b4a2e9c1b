//! Sorts encoded keys, most significant bits first.
//!
//! Each round packs a row's next differing bits and its index into one word, and sorts those words, which is several
//! times as fast as comparing keys. Rows that still tie get another round, on the bytes that follow.

use arrow::row::Rows;

use crate::batch::keys::prefix;

/// Up to this many tied rows are sorted by comparing their keys.
const FEW_ROWS: usize = 12;
const PREFIX_BITS: u32 = u128::BITS;

/// Returns the indexes of `keys` in key order. Rows with equal keys keep their order. There must be fewer than 2^32.
pub fn sorted_order(keys: &Rows) -> Vec<u32> {
    let rows = keys.num_rows();
    let row_mask = (rows as u64).next_power_of_two() - 1;
    let key_of = |word: &u64| keys.row((word & row_mask) as usize).data();
    let mut words = Vec::from_iter(0..rows as u64);
    // Each range of `words` that is still to be sorted, with the number of leading bytes that its keys share.
    let mut unsorted = vec![(0..rows, 0)];
    while let Some((range, shared)) = unsorted.pop() {
        let (mut start, group) = (range.start, &mut words[range]);
        let rest = |word: &u64| key_of(word).get(shared..).unwrap_or_default();
        if group.len() <= FEW_ROWS {
            group.sort_by_key(rest);
            continue;
        }
        // No encoded key is the start of a longer one, so if one has ended, all in the group are equal.
        if rest(&group[0]).is_empty() {
            continue;
        }
        let first = prefix(rest(&group[0]));
        let differing = group.iter().fold(0, |bits, word| bits | prefix(rest(word)) ^ first);
        let skipped = differing.leading_zeros();
        if skipped < PREFIX_BITS {
            for word in group.iter_mut() {
                let bits = (prefix(rest(word)) << skipped >> u64::BITS) as u64;
                *word = bits & !row_mask | *word & row_mask;
            }
            group.sort_unstable();
        }
        let compared = (skipped + row_mask.count_zeros()).min(PREFIX_BITS) as usize / 8;
        for tied in group.chunk_by(|a, b| a ^ b <= row_mask) {
            if tied.len() > 1 {
                unsorted.push((start..start + tied.len(), shared + compared));
            }
            start += tied.len();
        }
    }
    words.into_iter().map(|word| (word & row_mask) as u32).collect()
}

#[test]
fn the_order_is_that_of_a_stable_sort_by_comparison() {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, BinaryViewArray, Int64Array};
    use rand::prelude::*;

    for seed in 0..300 {
        let random = &mut StdRng::seed_from_u64(seed);
        let rows = random.random_range(0..1500);
        let column = |random: &mut StdRng| -> ArrayRef {
            let (values, shift) = (1 << random.random_range(0..10), random.random_range(0..56));
            let numbers = Vec::from_iter((0..rows).map(|_| random.random_range(-1..values)));
            let numbers = numbers.into_iter().map(|own: i64| (own != 3).then_some(own));
            let text = |own: i64| format!("{:x<shift$}{own}{}", "", "\0".repeat(own as usize % 5));
            match random.random_bool(0.5) {
                true => Arc::new(Int64Array::from_iter(numbers.map(|own| Some(own? << shift)))),
                false => Arc::new(BinaryViewArray::from_iter(numbers.map(|own| own.map(text)))),
            }
        };
        let columns = Vec::from_iter((0..=seed % 3).map(|_| column(random)));
        let keys = crate::batch::keys::encode(&columns).unwrap();

        let mut expected = Vec::from_iter(0..rows);
        expected.sort_by_key(|&row| keys.row(row as usize));
        assert_eq!(sorted_order(&keys), expected, "seed {seed}");
    }
}
