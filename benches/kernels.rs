//! Mask expansion and each kernel, at both levels, across the densities and shapes of masks.

#![expect(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

use std::hint::black_box;
use std::time::Duration;

use arrow::buffer::MutableBuffer;
use bytes::Bytes;
use criterion::{Bencher, Criterion, Throughput, criterion_group, criterion_main};
use rand::prelude::*;
use weir_engine::bits::{BitSlice, Bits};
use weir_engine::dv::DeletionVector;
use weir_engine::kernels::{PlainStrings, Runs, Simd};

/// A page of Spark's has up to 20,000 rows.
const PAGE_ROWS: usize = 16_384;
const GROUP_ROWS: usize = 1 << 20;

#[derive(Debug, Clone, Copy)]
enum MaskShape {
    Scattered,
    Runs,
    /// Mostly short stretches, and a few very long ones.
    PowerLaw,
}

/// Each mask with its name. The number is the percentage of set bits.
fn masks(rows: usize) -> impl Iterator<Item = (String, Bits)> {
    let shapes = [MaskShape::Scattered, MaskShape::Runs, MaskShape::PowerLaw].into_iter();
    shapes.flat_map(|shape| [1, 50, 80, 99].map(|percent| (shape, percent))).map(
        move |(shape, percent)| {
            let (mut rng, mut bits) = (StdRng::seed_from_u64(1), Bits::default());
            while bits.len() < rows {
                let length = match shape {
                    MaskShape::Scattered => 1,
                    MaskShape::Runs => rng.random_range(1..200),
                    MaskShape::PowerLaw => (1.0 / rng.random_range(0.001..1.0)) as usize,
                };
                bits.push_run(rng.random_ratio(percent, 100), length.min(rows - bits.len()));
            }
            (format!("{shape:?}/{percent}"), bits)
        },
    )
}

/// Runs `bench` for each level and each mask over a page.
fn sweep(criterion: &mut Criterion, name: &str, bench: impl Fn(&mut Bencher, Simd, BitSlice<'_>)) {
    let mut group = criterion.benchmark_group(name);
    group.throughput(Throughput::Elements(PAGE_ROWS as u64));
    let mut levels = Vec::from(Simd::levels());
    levels.dedup_by_key(|(_, simd)| *simd);
    for (mask_name, mask) in masks(PAGE_ROWS) {
        for &(level, simd) in &levels {
            group.bench_function(format!("{mask_name}/{level}"), |bencher| {
                bench(bencher, simd, mask.as_slice())
            });
        }
    }
}

fn random_bytes(count: usize) -> Vec<u8> {
    StdRng::seed_from_u64(2).random_iter().take(count).collect()
}

fn mask_expansion(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("expand");
    group.throughput(Throughput::Elements(GROUP_ROWS as u64));
    for (name, deleted) in masks(GROUP_ROWS) {
        let set: roaring::RoaringTreemap =
            deleted.as_slice().ones().map(|row| row as u64).collect();
        let vector = DeletionVector::from_set(&set).unwrap();
        // A row group seldom starts on a word of the bitmap.
        let rows = 13..GROUP_ROWS as u64;
        group.bench_function(format!("{name}/containers"), |bencher| {
            bencher.iter(|| vector.members(rows.clone()))
        });
        group.bench_function(format!("{name}/roaring"), |bencher| {
            bencher.iter(|| {
                let mut words = vec![0u64; GROUP_ROWS / 64];
                set.iter().for_each(|row| words[row as usize / 64] |= 1 << (row % 64));
                words
            });
        });
    }
}

fn dictionary_pages(criterion: &mut Criterion) {
    for width in [3, 12] {
        // Spark packs at most 504 values in a run.
        let run = [&[63 << 1 | 1], &*random_bytes(63 * width)].concat();
        let page = Bytes::from(run.repeat(PAGE_ROWS.div_ceil(504)));
        sweep(criterion, &format!("unpack/{width} bits"), |bencher, simd, keep| {
            let mut out = Vec::new();
            bencher.iter(|| {
                out.clear();
                simd.unpack(
                    &mut Runs::new(page.clone(), width as u8).unwrap(),
                    PAGE_ROWS,
                    Some(keep),
                    black_box(&mut out),
                )
            });
        });
    }
    gather::<u32>(criterion);
    gather::<u64>(criterion);
    gather::<u128>(criterion);
}

fn gather<T: bytemuck::Pod + From<u32>>(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group(format!("gather/{} bytes", size_of::<T>()));
    group.throughput(Throughput::Elements(PAGE_ROWS as u64));
    for entries in [8, 2500, 100_000] {
        let dictionary: Vec<T> = (0..entries).map(T::from).collect();
        let indices: Vec<u32> = StdRng::seed_from_u64(3)
            .random_iter()
            .map(|index: u32| index % entries)
            .take(PAGE_ROWS)
            .collect();
        for (level, simd) in Simd::levels() {
            group.bench_function(format!("{entries} entries/{level}"), |bencher| {
                bencher.iter(|| simd.gather(&dictionary, &indices))
            });
        }
    }
}

fn plain_pages(criterion: &mut Criterion) {
    for width in [4, 8, 16] {
        let values = random_bytes(PAGE_ROWS * width);
        sweep(criterion, &format!("compact/{width} bytes"), |bencher, simd, keep| {
            let mut out = MutableBuffer::default();
            bencher.iter(|| {
                out.clear();
                simd.compact(width, &values, keep, black_box(&mut out));
            });
        });
        sweep(criterion, &format!("spread/{width} bytes"), |bencher, simd, valid| {
            let dense = &values[..valid.count_ones() * width];
            bencher.iter(|| simd.spread(width, dense, valid));
        });
    }
    let string =
        |length: u8| [&u32::from(length).to_le_bytes(), &*vec![b'x'; length.into()]].concat();
    let page: Vec<u8> =
        random_bytes(PAGE_ROWS).into_iter().flat_map(|byte| string(byte % 40)).collect();
    let mut views = Vec::new();
    Simd::SCALAR.views(&mut PlainStrings::new(&page, 0, 0), PAGE_ROWS, None, &mut views).unwrap();
    for (level, simd) in Simd::levels() {
        criterion.bench_function(&format!("inline_is_ascii/{level}"), |bencher| {
            bencher.iter(|| simd.inline_is_ascii(black_box(&views)))
        });
    }
    sweep(criterion, "views", |bencher, simd, keep| {
        let mut out = Vec::new();
        bencher.iter(|| {
            out.clear();
            simd.views(
                &mut PlainStrings::new(&page, 0, 0),
                PAGE_ROWS,
                Some(keep),
                black_box(&mut out),
            )
        });
    });
}

/// Pages that Snappy turns into a literal and a copy for each value. In ascending numbers, each copy's source was just
/// written. In tokens, each literal is long.
fn snappy(criterion: &mut Criterion) {
    let random = random_bytes(PAGE_ROWS * 2);
    let small = random.chunks(2).flat_map(|low| [low[0], low[1], 0, 0, 0, 0, 0, 0]);
    let ascending = (0..PAGE_ROWS as u64).flat_map(u64::to_le_bytes);
    let tokens =
        random.chunks(80).flat_map(|token| [br#"{"event":"login","token":""#, token].concat());
    for (name, page) in [
        ("small", Vec::from_iter(small)),
        ("ascending", ascending.collect()),
        ("tokens", tokens.collect()),
    ] {
        let stored = snap::raw::Encoder::new().compress_vec(&page).unwrap();
        for (level, simd) in Simd::levels() {
            let mut out = vec![0; page.len()];
            criterion.bench_function(&format!("snappy/{name}/{level}"), |bencher| {
                bencher.iter(|| simd.snappy(black_box(&stored), &mut out))
            });
        }
    }
}

fn null_bits(criterion: &mut Criterion) {
    let bits: Bits = random_bytes(PAGE_ROWS).into_iter().map(|byte| byte > 76).collect();
    type Kernel = fn(Simd, BitSlice<'_>, BitSlice<'_>, &mut Bits);
    for (name, kernel) in
        [("extract_bits", Simd::extract_bits as Kernel), ("deposit_bits", Simd::deposit_bits)]
    {
        sweep(criterion, name, |bencher, simd, mask| {
            let mut out = Bits::default();
            bencher.iter(|| {
                out.clear();
                kernel(simd, bits.as_slice(), mask, black_box(&mut out));
            });
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(20).nresamples(2000).warm_up_time(Duration::from_millis(50)).measurement_time(Duration::from_millis(150));
    targets = mask_expansion, dictionary_pages, plain_pages, snappy, null_bits
}
criterion_main!(benches);
