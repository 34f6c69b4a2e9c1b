use std::collections::BTreeSet;

use arrow::array::{ArrayRef, AsArray, BinaryViewArray, Int64Array, new_null_array};
use arrow::datatypes::{DataType, Int64Type};
use rand::prelude::*;

use super::*;
use crate::exec::{Counter, MemoryBudget};
use crate::storage::LocalStorage;

type Row = (Option<Vec<u8>>, i64);

fn batch(rows: &[Row]) -> Batch {
    let keys = BinaryViewArray::from_iter(rows.iter().map(|row| row.0.as_deref()));
    let numbers = Int64Array::from_iter_values(rows.iter().map(|row| row.1));
    Batch { columns: vec![Arc::new(keys), Arc::new(numbers)], rows: rows.len() }
}

fn drain(mut source: Box<dyn Source>) -> Vec<Row> {
    let mut rows = Vec::new();
    while let Step::Batch(batch) = source.next().unwrap() {
        let keys = batch.columns[0].as_binary_view().iter().map(|key| key.map(Vec::from));
        rows.extend(
            keys.zip(batch.columns[1].as_primitive::<Int64Type>().values().iter().copied()),
        );
    }
    rows
}

fn context(memory: usize, batch_rows: usize) -> Arc<Context> {
    let mut context = Context::new(Arc::new(LocalStorage));
    (context.memory, context.unbudgeted_bytes, context.batch_rows) =
        (MemoryBudget::new(memory), 0, batch_rows);
    context.into()
}

#[test]
fn receivers_get_every_row_in_key_order_and_share_no_key() {
    for seed in 0..150 {
        let mut random = StdRng::seed_from_u64(seed);
        let memory = *[0, 6000, usize::MAX].choose(&mut random).unwrap();
        let (context, senders) =
            (context(memory, random.random_range(1..40)), random.random_range(1..4));
        // Keys may differ only past the prefix, or past the start that a piece keeps.
        let stem = vec![b'k'; *[0, 20, 300].choose(&mut random).unwrap()];
        let distinct = random.random_range(1..200u32);
        let mut row = |number| {
            let key = random.random_range(0..distinct);
            ((key > 0).then(|| [&stem[..], key.to_string().as_bytes()].concat()), number)
        };
        let mut rows: Vec<Row> = (0..seed as i64 * 3).map(&mut row).collect();
        if seed % 4 == 0 {
            rows.sort();
        }

        let runs = SortedRuns::new(vec![0], senders, &context);
        let mut sending: Vec<_> = (0..senders).map(|_| runs.sender()).collect();
        for chunk in rows.chunks(random.random_range(1..12)) {
            sending.choose_mut(&mut random).unwrap().apply(batch(chunk)).unwrap();
        }
        sending.iter_mut().for_each(|sender| drop(sender.finish().unwrap()));
        let count = random.random_range(1..6);
        let parts: Vec<_> = runs.finish().receivers(count).into_iter().map(drain).collect();

        assert!(parts.len() <= count, "seed {seed}");
        let keys = |rows: &[Row]| BTreeSet::from_iter(rows.iter().map(|row| row.0.clone())).len();
        assert_eq!(parts.iter().map(|part| keys(part)).sum::<usize>(), keys(&rows), "seed {seed}");
        let mut found = parts.concat();
        assert!(found.is_sorted_by_key(|row| &row.0), "seed {seed}");
        if senders > 1 {
            found.sort();
        }
        rows.sort();
        assert_eq!(found, rows, "seed {seed}");
        assert_eq!(context.memory.available(), memory, "seed {seed}");
    }
}

#[test]
fn ranges_have_about_as_many_rows_each() {
    for memory in [100_000, usize::MAX] {
        let context = context(memory, 50);
        let mut rows: Vec<Row> =
            (0..20_000).map(|key: i64| (Some(key.to_be_bytes().into()), key)).collect();
        rows.shuffle(&mut StdRng::seed_from_u64(1));
        let runs = SortedRuns::new(vec![0], 1, &context);
        let mut sender = runs.sender();
        rows.chunks(100).for_each(|chunk| drop(sender.apply(batch(chunk)).unwrap()));
        sender.finish().unwrap();
        let sizes =
            Vec::from_iter(runs.finish().receivers(4).into_iter().map(|rows| drain(rows).len()));
        assert!(
            sizes.len() == 4 && sizes.iter().all(|size| size.abs_diff(5000) < 1000),
            "{sizes:?}"
        );
        assert_eq!(context.metrics.get(Counter::BytesSpilled) > 0, memory < usize::MAX);
    }
}

#[test]
fn a_column_of_nulls_is_not_spilled_and_comes_back_with_its_type() {
    let (context, rows) = (context(0, 4096), 4000);
    let keys: ArrayRef = Arc::new(Int64Array::from_iter_values(0..rows as i64));
    let columns = vec![keys, new_null_array(&DataType::Decimal128(38, 2), rows)];
    let mut sort = Sort::new(vec![0], &context);
    sort.add_input(Batch { columns: columns.clone(), rows }).unwrap();
    sort.finish().unwrap();
    let Step::Batch(sorted) = sort.next_output().unwrap() else { panic!("no rows") };
    assert_eq!(sorted.columns, columns);
    let spilled = context.metrics.get(Counter::BytesSpilled) as usize;
    assert!((8 * rows..9 * rows).contains(&spilled), "{spilled}");
}

#[test]
fn rows_are_freed_as_they_are_read_while_their_memory_stays_reserved() {
    let (context, rows) = (context(1 << 30, 500), 2000);
    let keys = Arc::new(Int64Array::from_iter_values((0..rows as i64).rev()));
    let mut sort = Sort::new(vec![0], &context);
    sort.add_input(Batch { columns: vec![keys], rows }).unwrap();
    sort.finish().unwrap();
    let mut next = || match sort.next_output().unwrap() {
        Step::Batch(sorted) => sorted.columns[0].to_data().buffers()[0].clone(),
        _ => panic!("no rows"),
    };
    let (first, _second) = (next(), next());
    assert_eq!(first.strong_count(), 1);
    assert!(context.memory.available() < 1 << 30);
}
