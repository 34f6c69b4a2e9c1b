//! Tests each kernel and its scalar twin against a simple model, on seeded random input.

use arrow::array::builder::make_view;
use rand::prelude::*;

use super::*;

/// Runs `check` with each instruction set, on the same inputs.
fn for_each_case(cases: u64, check: impl Fn(Simd, &mut StdRng)) {
    for seed in 0..cases {
        for (level, simd) in Simd::levels() {
            println!("seed {seed}, {level}");
            check(simd, &mut StdRng::seed_from_u64(seed));
        }
    }
}

/// Flags that start at a random bit of their storage.
struct Flags {
    values: Vec<bool>,
    bits: Bits,
}

impl Flags {
    fn random(rng: &mut StdRng, count: usize) -> Self {
        let density = *[0.0, 0.02, 0.5, 0.98, 1.0].choose(rng).unwrap();
        let run = *[1, 1, 100].choose(rng).unwrap();
        let runs = (0..).flat_map(|_| std::iter::repeat_n(rng.random_bool(density), run));
        let values: Vec<bool> = runs.take(count).collect();
        let lead = std::iter::repeat_n(true, rng.random_range(0..70));
        Self { bits: lead.chain(values.iter().copied()).chain([true; 9]).collect(), values }
    }

    fn slice(&self) -> BitSlice<'_> {
        let end = self.bits.len() - 9;
        self.bits.as_slice().slice(end - self.values.len()..end)
    }

    fn pick<T>(&self, items: impl IntoIterator<Item = T>) -> Vec<T> {
        items
            .into_iter()
            .zip(&self.values)
            .filter(|(_, keep)| **keep)
            .map(|(item, _)| item)
            .collect()
    }
}

fn random_bytes(rng: &mut StdRng, count: usize) -> Vec<u8> {
    (0..count).map(|_| rng.random()).collect()
}

/// Random runs of `width`-bit values, and the values.
fn random_runs(rng: &mut StdRng, width: usize) -> (Vec<u8>, Vec<u32>) {
    let (mut bytes, mut values) = (Vec::new(), Vec::new());
    for _ in 0..rng.random_range(1..8) {
        let (length, packed) = (rng.random_range(1..64usize), rng.random());
        let mut value = || (rng.random::<u64>() & crate::bits::low_bits(width)) as u32;
        bytes.push((length * 2 + usize::from(packed)) as u8);
        if packed {
            let run: Vec<u32> = (0..length * 8).map(|_| value()).collect();
            let bits: Vec<u8> =
                run.iter().flat_map(|v| (0..width).map(move |i| (v >> i & 1) as u8)).collect();
            bytes
                .extend(bits.chunks(8).map(|byte| byte.iter().rfold(0, |all, bit| all << 1 | bit)));
            values.extend(run);
        } else {
            let value = value();
            bytes.extend(&value.to_le_bytes()[..width.div_ceil(8)]);
            values.extend(std::iter::repeat_n(value, length));
        }
    }
    (bytes, values)
}

#[test]
fn unpack_keeps_the_wanted_indices() {
    for_each_case(400, |simd, rng| {
        let width = rng.random_range(0..=32);
        let (bytes, values) = random_runs(rng, width);
        let mut runs = Runs::new(bytes.into(), width as u8).unwrap();
        for piece in values.chunks(rng.random_range(1..700)) {
            let keep = rng.random_bool(0.8).then(|| Flags::random(rng, piece.len()));
            let mut out = vec![7];
            simd.unpack(&mut runs, piece.len(), keep.as_ref().map(Flags::slice), &mut out).unwrap();
            assert_eq!(out[1..], keep.map_or(piece.to_vec(), |keep| keep.pick(piece.to_vec())));
        }
        assert!(simd.unpack(&mut runs, 1, None, &mut Vec::new()).is_err());
    });
}

#[test]
fn bits_are_read_in_pieces_of_any_length() {
    for_each_case(100, |_, rng| {
        let (bytes, values) = random_runs(rng, 1);
        let mut runs = Runs::new(bytes.into(), 1).unwrap();
        for piece in values.chunks(rng.random_range(1..400)) {
            let expected = piece.iter().map(|&value| value == 1).collect();
            assert_eq!(runs.read_bits(piece.len()).unwrap(), expected);
        }
    });
}

#[test]
fn levels_become_bytes_and_are_compared() {
    for_each_case(200, |simd, rng| {
        let (width, mut levels) = (rng.random_range(1..=8), Vec::new());
        let (bytes, values) = random_runs(rng, width);
        let mut runs = Runs::new(bytes.into(), width as u8).unwrap();
        for piece in values.chunks(rng.random_range(1..700)) {
            simd.unpack_levels(&mut runs, piece.len(), &mut levels).unwrap();
            let (levels, least) = (&levels[..piece.len()], *piece.choose(rng).unwrap());
            assert!(levels.iter().map(|&level| u32::from(level)).eq(piece.iter().copied()));
            assert_eq!(
                simd.at_least(levels, least as u8),
                piece.iter().map(|&own| own >= least).collect()
            );
        }
        assert!(simd.unpack_levels(&mut runs, 1, &mut levels).is_err());
    });
}

#[test]
fn ranks_count_the_bits_before_each_position() {
    for_each_case(200, |simd, rng| {
        let count = rng.random_range(0..400);
        let (counted, indexes, mut out) =
            (Flags::random(rng, count), Flags::random(rng, count), vec![7]);
        simd.ranks(counted.slice(), indexes.slice(), 5, &mut out);
        let before =
            |index: usize| counted.values[..index].iter().filter(|&&own| own).count() as u32;
        assert_eq!(out[1..], indexes.pick((0..count).map(|index| 5 + before(index))));
    });
}

#[test]
fn a_flag_is_filled_forward_to_the_next_start() {
    for_each_case(200, |_, rng| {
        let (count, before) = (rng.random_range(0..400), rng.random());
        let (flags, starts) = (Flags::random(rng, count), Flags::random(rng, count));
        let expected =
            flags.values.iter().zip(&starts.values).scan(before, |last, (&flag, &is_start)| {
                *last = if is_start { flag } else { *last };
                Some(*last)
            });
        let at_starts = flags.slice().and(starts.slice());
        assert_eq!(at_starts.as_slice().fill_forward(starts.slice(), before), expected.collect());
    });
}

#[test]
fn byte_streams_are_joined() {
    for_each_case(200, |simd, rng| {
        let (width, count) = (*[4, 8, 5].choose(rng).unwrap(), rng.random_range(0..100));
        let (values, first) = (random_bytes(rng, count * width), rng.random_range(0..=count));
        let streams =
            (0..width).flat_map(|byte| values.chunks(width).map(move |value| value[byte]));
        let mut out = vec![0; rng.random_range(0..=count - first) * width];
        simd.join_streams(width, &Vec::from_iter(streams), first, &mut out);
        assert_eq!(out, values[first * width..][..out.len()]);
    });
}

#[test]
fn views_of_lengths_point_at_the_kept_strings() {
    for_each_case(200, |simd, rng| {
        let (position, longest) = (rng.random_range(0..9), *[0, 12, 14, 300].choose(rng).unwrap());
        let lengths: Vec<u32> =
            (0..rng.random_range(1..300)).map(|_| rng.random_range(0..=longest)).collect();
        let (mut page, mut views) = (random_bytes(rng, position), Vec::new());
        for &length in &lengths {
            let string = random_bytes(rng, length as usize);
            views.push(make_view(&string, 3, (page.len() - position) as u32));
            page.extend(string);
        }
        let (keep, mut out) = (Flags::random(rng, lengths.len()), Vec::new());
        let mut strings = PlainStrings::new(&page, position, 3);
        let mut late = PlainStrings { position: position + 1, ..strings };
        simd.views_of_lengths(&mut strings, &lengths, Some(keep.slice()), &mut out).unwrap();
        assert_eq!((out, strings.position), (keep.pick(views), page.len()));
        assert!(simd.views_of_lengths(&mut late, &lengths, None, &mut Vec::new()).is_err());
    });
}

#[test]
fn gather_looks_up_values_of_each_width_and_refuses_an_index_outside_the_dictionary() {
    fn check<T: Pod + PartialEq + std::fmt::Debug>(simd: Simd, rng: &mut StdRng) {
        let (most_entries, most_indices) = *[(69, 200), (17, 2500)].choose(rng).unwrap();
        let size = rng.random_range(1..=most_entries);
        let dictionary: Vec<T> =
            bytemuck::pod_collect_to_vec(&random_bytes(rng, size as usize * size_of::<T>()));
        let mut indices: Vec<u32> =
            (0..rng.random_range(0..most_indices)).map(|_| rng.random_range(0..size)).collect();
        let expected = indices.iter().map(|&index| dictionary[index as usize]).collect();
        assert_eq!(simd.gather(&dictionary, &indices), Some(expected));
        let outside = *[size, 1 << 30, u32::MAX].choose(rng).unwrap();
        indices.insert(rng.random_range(0..=indices.len()), outside);
        assert_eq!(simd.gather(&dictionary, &indices), None);
        assert_eq!(simd.gather::<T>(&[], &[]), Some(Vec::new()));
        assert_eq!(simd.gather::<T>(&[], &[0]), None);
    }
    for check in [check::<u8>, check::<u16>, check::<u32>, check::<u64>, check::<u128>] {
        for_each_case(200, check);
    }
}

#[test]
fn widened_numbers_keep_their_sign() {
    for_each_case(60, |simd, rng| {
        let mut values =
            [i64::MIN, -1, 0, i64::MAX, rng.random(), rng.random(), rng.random()].repeat(3);
        values.shuffle(rng);
        values.truncate(rng.random_range(0..=values.len()));
        assert_eq!(simd.widen(&values), Vec::from_iter(values.iter().map(|&value| value as i128)));
    });
}

#[test]
fn compact_drops_values_and_spread_puts_zeros_in_their_place() {
    for_each_case(400, |simd, rng| {
        let (width, count) = (*[4, 8, 12, 16, 5].choose(rng).unwrap(), rng.random_range(0..600));
        let (values, keep) = (random_bytes(rng, count * width), Flags::random(rng, count));
        let mut out = MutableBuffer::from_len_zeroed(width);
        simd.compact(width, &values, keep.slice(), &mut out);
        assert_eq!(out[width..], keep.pick(values.chunks(width)).concat());

        let zeroed = values
            .iter()
            .enumerate()
            .map(|(i, &byte)| if keep.values[i / width] { byte } else { 0 });
        assert_eq!(
            simd.spread(width, &out[width..], keep.slice()).as_slice(),
            zeroed.collect::<Vec<_>>()
        );
    });
}

#[test]
fn views_point_at_the_kept_strings() {
    for_each_case(200, |simd, rng| {
        let (mut page, mut views) = (Vec::new(), Vec::new());
        let longest = *[0, 12, 14, 300].choose(rng).unwrap();
        for _ in 0..rng.random_range(1..300) {
            let length = rng.random_range(0..=longest);
            let string = random_bytes(rng, length);
            page.extend((length as u32).to_le_bytes());
            views.push(make_view(&string, 3, page.len() as u32));
            page.extend(string);
        }
        let mut strings = PlainStrings::new(&page, 0, 3);
        let mut short = PlainStrings { page: &page[..page.len() - 1], ..strings };
        for piece in views.chunks(rng.random_range(1..200)) {
            let keep = rng.random_bool(0.8).then(|| Flags::random(rng, piece.len()));
            let mut out = vec![7];
            simd.views(&mut strings, piece.len(), keep.as_ref().map(Flags::slice), &mut out)
                .unwrap();
            assert_eq!(out[1..], keep.map_or(piece.to_vec(), |keep| keep.pick(piece.to_vec())));
        }
        assert_eq!(strings.position, page.len());
        assert!(simd.views(&mut short, views.len(), None, &mut Vec::new()).is_err());
    });
}

#[test]
fn one_high_bit_in_a_short_string_is_found() {
    for_each_case(200, |simd, rng| {
        let mut strings: Vec<_> =
            (0..rng.random_range(1..9)).map(|_| vec![b'a'; rng.random_range(1..20)]).collect();
        let views = |strings: &[Vec<u8>]| -> Vec<_> {
            strings.iter().map(|string| make_view(string, 0x80, 0x80)).collect()
        };
        assert!(simd.inline_is_ascii(&views(&strings)));
        let changed = strings.choose_mut(rng).unwrap();
        *changed.choose_mut(rng).unwrap() = 0x80;
        let is_long = changed.len() > 12;
        assert_eq!(simd.inline_is_ascii(&views(&strings)), is_long);
    });
}

#[test]
fn bits_are_extracted_and_deposited() {
    for_each_case(200, |simd, rng| {
        let count = rng.random_range(0..400);
        let (bits, keep) = (Flags::random(rng, count), Flags::random(rng, count));
        let (mut kept, mut placed) = (Bits::default(), Bits::default());
        simd.extract_bits(bits.slice(), keep.slice(), &mut kept);
        assert_eq!(kept, keep.pick(bits.values.clone()).into_iter().collect());
        assert_eq!(simd.count_ones(keep.slice()), kept.len());
        simd.deposit_bits(kept.as_slice(), keep.slice(), &mut placed);
        assert_eq!(placed, bits.values.iter().zip(&keep.values).map(|(a, b)| a & b).collect());
    });
}

#[test]
fn random_bytes_give_both_twins_the_same_outcome() {
    for seed in 0..2000 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (length, width, count) =
            (rng.random_range(0..200), rng.random_range(0..=32), rng.random_range(0..300));
        let bytes: Vec<u8> = (0..length)
            .map(|_| if rng.random_bool(seed as f64 / 2000.0) { rng.random() } else { 0 })
            .collect();
        let [scalar, avx2, avx512] = Simd::levels().map(|(_, simd)| {
            let (mut indices, mut views) = (Vec::new(), Vec::new());
            let mut runs = Runs::new(bytes.clone().into(), width).unwrap();
            let mut strings = PlainStrings::new(&bytes, 0, 0);
            (
                simd.unpack(&mut runs, count, None, &mut indices).ok().map(|()| indices),
                simd.views(&mut strings, count / 20, None, &mut views).ok().map(|()| views),
            )
        });
        assert_eq!([&avx2, &avx512], [&scalar; 2], "seed {seed}");
    }
}

/// Returns a Snappy stream with every kind of element, and its decompressed bytes.
fn random_snappy(rng: &mut StdRng) -> (Vec<u8>, Vec<u8>) {
    let (mut stream, mut plain) = (Vec::new(), Vec::<u8>::new());
    let longest = *[4usize, 16, 17, 64].choose(rng).unwrap();
    let farthest = *[1, 15, 70, 3000, 70_000].choose(rng).unwrap();
    for _ in 0..*[0, 3, 80, 3000].choose(rng).unwrap() {
        let mut length = rng.random_range(1..=longest);
        if plain.is_empty() || rng.random_bool(0.4) {
            length += if rng.random_bool(0.01) { 2000 } else { 0 };
            let extra =
                if length > 60 || rng.random_bool(0.01) { rng.random_range(2..=4) } else { 0 };
            stream.push(4 * if extra > 0 { 59 + extra } else { length - 1 } as u8);
            stream.extend(&(length - 1).to_le_bytes()[..extra]);
            plain.extend(random_bytes(rng, length));
            stream.extend(&plain[plain.len() - length..]);
            continue;
        }
        let distance = rng.random_range(1..=plain.len().min(farthest));
        let (tag, extra) = match (length, distance) {
            (4..12, ..2048) if rng.random() => (distance / 256 * 32 + (length - 4) * 4 + 1, 1),
            (_, ..65536) if rng.random_bool(0.98) => ((length - 1) * 4 + 2, 2),
            _ => ((length - 1) * 4 + 3, 4),
        };
        stream.push(tag as u8);
        stream.extend(&distance.to_le_bytes()[..extra]);
        (0..length).for_each(|_| plain.push(plain[plain.len() - distance]));
    }
    let size =
        [0, 7, 14].map(|shift| (plain.len() >> shift) as u8 | if shift < 14 { 128 } else { 0 });
    ([&size, &stream[..]].concat(), plain)
}

#[test]
fn snappy_gives_what_was_compressed() {
    for_each_case(300, |simd, rng| {
        let (stream, plain) = random_snappy(rng);
        let mut output = vec![0; plain.len()];
        assert_eq!(simd.snappy(&stream, &mut output), Some(plain.len()));
        assert_eq!(output, plain);
    });
}

/// Returns a page of one of the kinds of column that Snappy compresses differently.
fn random_page(rng: &mut StdRng) -> Vec<u8> {
    let (longest, step) = (*[6, 20, 40, 200].choose(rng).unwrap(), 1 << rng.random_range(0..20));
    let words = Vec::from_iter((0..200).map(|word| random_bytes(rng, 1 + word % longest)));
    let (kind, mut sum, mut page) = (rng.random_range(0..4), 0u64, Vec::new());
    let most_values = *[30, 300, 12_000].choose(rng).unwrap();
    for _ in 0..rng.random_range(0..most_values) {
        let number = rng.random_range(0..step);
        sum += number;
        match kind {
            0 => page.extend(words.choose(rng).unwrap()),
            1 => page.extend(number.to_le_bytes()),
            2 => page.extend(sum.to_le_bytes()),
            _ => page.extend(number.to_le_bytes().repeat(rng.random_range(1..=longest / 4))),
        }
    }
    page
}

#[test]
fn snappy_reads_what_a_real_compressor_writes_and_leaves_later_bytes_alone() {
    for_each_case(120, |simd, rng| {
        let page = random_page(rng);
        let stream = snap::raw::Encoder::new().compress_vec(&page).unwrap();
        let mut output = vec![7; page.len() + 100];
        assert_eq!(simd.snappy(&stream, &mut output), Some(page.len()));
        assert!(output == [page, vec![7; 100]].concat());
    });
}

#[test]
fn damaged_snappy_fares_as_in_the_portable_decoder() {
    for seed in 0..900 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (mut stream, plain) = random_snappy(rng);
        match rng.random_range(0..stream.len()) {
            index if seed % 4 == 0 => stream.truncate(index),
            index if seed % 4 == 1 => stream[index..].iter_mut().take(2).for_each(|byte| *byte = 0),
            index => stream[index] = rng.random(),
        }
        let [portable, avx2, avx512] = Simd::levels().map(|(_, simd)| {
            let mut output = vec![0; plain.len()];
            simd.snappy(&stream, &mut output).map(|length| output[..length].to_vec())
        });
        assert!(avx2 == portable && avx512 == portable, "seed {seed}");
    }
}

#[test]
fn a_snappy_copy_may_reach_the_first_byte_of_the_output_and_no_further() {
    let literals = |count: usize| (0..count).flat_map(|byte| [0, byte as u8]);
    for (before, (level, simd)) in (1..200).flat_map(|n| Simd::levels().map(|own| (n, own))) {
        for (distance, is_valid) in [(0, false), (1, true), (before, true), (before + 1, false)] {
            let length = before + 4 + 200;
            let mut stream = vec![length as u8 | 128, (length >> 7) as u8];
            stream.extend(literals(before).chain([1, distance as u8]).chain(literals(200)));
            let found = simd.snappy(&stream, &mut vec![0; length]);
            assert_eq!(found, is_valid.then_some(length), "{level}: {distance} after {before}");
        }
    }
}

#[test]
fn every_mark_is_found_however_dense_the_marks_are() {
    for_each_case(200, |simd, rng| {
        let (length, most) = (rng.random_range(0..400), rng.random_range(1..60));
        let bytes = Vec::from_iter((0..length).map(|_| 255 - rng.random_range(0..most)));
        let expected = (0..length).filter(|&index| bytes[index as usize] > 251);
        assert_eq!(simd.find_all(&bytes, [255, 254, 253, 252, 255]), Vec::from_iter(expected));
    });
}
