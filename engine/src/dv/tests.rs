use rand::prelude::*;

use super::*;
use crate::storage::LocalStorage;

const PORTABLE: &str =
    "d1d33964 0100000000000000 00000000 3a300000 01000000 0000 0200 10000000 0100 0500 2c01";
const FILE: &str = "01 00000024 d1d33964 0100000000000000 00000000 3a300000 01000000 0000 0100 10000000 0000 0900 2a671846";

fn hex(text: &str) -> Vec<u8> {
    let digits = text.replace(' ', "");
    (0..digits.len())
        .step_by(2)
        .map(|i| u8::from_str_radix(&digits[i..i + 2], 16).unwrap())
        .collect()
}

fn descriptor(storage_type: &str, text: &str, size_in_bytes: i64, cardinality: i64) -> Descriptor {
    let (storage_type, path_or_inline) = (storage_type.into(), text.into());
    Descriptor { storage_type, path_or_inline, offset: None, size_in_bytes, cardinality }
}

/// Loads the rows that `descriptor` names, from a file of these bytes.
fn load(descriptor: &Descriptor, file: &[u8]) -> Result<Vec<u64>> {
    let stored = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&stored, file).unwrap();
    let vector = descriptor.load(&LocalStorage, |_| Ok(stored.path().display().to_string()))?;
    Ok(vector.to_set().iter().collect())
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T>, cause: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(cause), "{message}");
}

/// Returns a set with a random mix of array, bitset and run containers and gaps. With a suitable
/// `origin`, it spans two 32-bit buckets.
fn random_set(rng: &mut StdRng, origin: u64) -> RoaringTreemap {
    let mut set = RoaringTreemap::new();
    for base in (0..6).map(|container| origin + container * 65536) {
        match rng.random_range(0..4) {
            0 => {
                set.extend((0..rng.random_range(1..300)).map(|_| base + rng.random_range(0..65536)))
            }
            1 => set.extend((0..9000).map(|_| base + rng.random_range(0..65536))),
            2 => (0..rng.random_range(1..9)).for_each(|_| {
                let start = base + rng.random_range(0..65536);
                set.insert_range(start..start + rng.random_range(1..20000));
            }),
            _ => {}
        }
    }
    set
}

#[test]
fn inline_vectors_decode_in_both_formats() {
    let portable = descriptor("i", "^Bg9^0rr910000000000iXQKl0rr91000625c8Xg0rro6ecb.J", 38, 3);
    let legacy = descriptor("i", "^9>0=0rr91761smiXQKl0rr91000625c8Xg0rro6ecb.J", 34, 3);
    assert_eq!(load(&portable, &[]).unwrap(), [1, 5, 300]);
    assert_eq!(load(&legacy, &[]).unwrap(), [1, 5, 300]);
}

#[test]
fn writing_gives_the_bytes_that_spark_writes() {
    assert_eq!(encode([1, 5, 300].into_iter().collect()).unwrap(), hex(PORTABLE));
    assert!(
        encode((100..200).collect())
            .unwrap()
            .ends_with(&hex("3b300000 01 0000 6300 0100 6400 6300"))
    );
    let mut file = FileEncoder::default();
    assert_eq!(file.append(&encode([0, 9].into_iter().collect()).unwrap()).unwrap(), 1);
    assert_eq!(file.finish(), hex(FILE));
}

#[test]
fn descriptors_name_their_files() {
    let relative = descriptor("u", "ab^-aqEH.-t@S}K{vb[*k^", 1, 1);
    let path = "ab/deletion_vector_d2c639aa-8816-431a-aaf6-d3fe2512ff61.bin";
    assert_eq!(relative.vector_path().unwrap(), Some(VectorPath::InTable(path.into())));
    assert_eq!(
        descriptor("p", "s3://b/a%20b", 1, 1).vector_path().unwrap(),
        Some(VectorPath::Uri("s3://b/a%20b"))
    );
    assert_fails(descriptor("r", "x", 1, 1).vector_path(), "storage type 'r'");
    for text in ["short", "éééééééééééx", "~~~~~~~~~~~~~~~~~~~~", "####################"]
    {
        assert_fails(descriptor("u", text, 1, 1).vector_path(), "does not name");
    }
}

#[test]
fn files_are_read_at_the_offset_or_after_the_version_byte() {
    assert_eq!(load(&descriptor("p", "x", 36, 2), &hex(FILE)).unwrap(), [0, 9]);
    let mut file = FileEncoder::default();
    file.append(b"another entry").unwrap();
    let offset = Some(file.append(&hex(PORTABLE)).unwrap() as i64);
    let second = Descriptor { offset, ..descriptor("p", "x", 38, 3) };
    assert_eq!(load(&second, &file.finish()).unwrap(), [1, 5, 300]);
}

#[test]
fn a_descriptor_that_says_zero_is_checked_too() {
    assert_fails(load(&descriptor("p", "x", 36, 0), &hex(FILE)), "holds 2 rows");
    let legacy = "^9>0=0rr91761smiXQKl0rr91000625c8Xg0rro6ecb.J";
    for size in [34, 0] {
        assert_fails(load(&descriptor("i", legacy, size, 0), &[]), "holds 3 rows");
    }
}

#[test]
fn the_z85_crates_padding_gives_the_rows_that_were_encoded() {
    for rows in [vec![3], vec![1, 5, 300], (100..200).collect(), (7..99).chain([70_000]).collect()]
    {
        let payload = encode(rows.iter().copied().collect()).unwrap();
        let text = z85::encode(&payload);
        assert!(text[text.len() - 5..].starts_with('#'), "{text}");
        let padded = descriptor("i", &text, payload.len() as i64, rows.len() as i64);
        assert_eq!(load(&padded, &[]).unwrap(), rows);
    }
}

#[test]
fn an_empty_vector_keeps_all_rows_or_none() {
    let vector = descriptor("i", "", 0, 0).load(&LocalStorage, |_| panic!("located")).unwrap();
    let filter = |drop| RowFilter { drop, rows: vector.clone() };
    assert_eq!(filter(FilterType::IfContained).mask(5..9), Mask::All { rows: 4 });
    assert_eq!(filter(FilterType::IfNotContained).mask(5..9), Mask::None { rows: 4 });
}

#[test]
fn damaged_entries_are_refused() {
    let (good, file) = (descriptor("p", "x", 36, 2), hex(FILE));
    let mut flipped = file.clone();
    flipped[39] ^= 1;
    assert_fails(load(&good, &flipped), "checksum");
    assert_fails(load(&good, &file[..44]), "has 44 bytes");
    assert_fails(load(&descriptor("p", "x", 35, 2), &file), "size 36");
    assert_fails(load(&descriptor("p", "x", 512 << 20, 2), &file), "has 45 bytes");
    assert_fails(load(&descriptor("p", "x", i64::MAX, 2), &file), "512 MiB");
    assert_fails(load(&descriptor("p", "x", -1, 2), &file), "size is -1");
    assert_fails(load(&descriptor("p", "x", 36, 3), &file), "holds 2 rows");
    let big_endian = descriptor("i", "wi5b=000010000siXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L", 40, 6);
    assert_fails(load(&big_endian, &[]), "magic number");
}

#[test]
fn damaged_payloads_are_refused() {
    let parse = |text: &str, cardinality| DeletionVector::parse(hex(text).into(), cardinality);
    let bucket = "3a300000 01000000 0000 0000 10000000 0100";
    assert_fails(
        parse(&format!("d1d33964 0200000000000000 01000000 {bucket} 01000000 {bucket}"), 2),
        "keys",
    );
    assert_fails(parse(&format!("d1d33964 0100000000000000 00000080 {bucket}"), 1), "keys");
    assert_fails(parse("d1d33964 ffffffffffffffff", 1), "cut short");
    assert_fails(parse("d1d33964 0100000000000000 00000000 3a300000 ffffffff", 1), "cut short");
    assert_fails(parse(&PORTABLE.replace("0100 0500", "0500 0100"), 3), "out of order");
    let run_past_end = "d1d33964 0100000000000000 00000000 3b300000 01 0000 6300 0100 f0ff 6300";
    assert_fails(parse(run_past_end, 100), "out of order");
    for length in 0..38 {
        assert_fails(
            DeletionVector::parse(hex(PORTABLE)[..length].to_vec().into(), 3),
            "cut short",
        );
    }
}

#[test]
fn empty_buckets_are_legal() {
    let parse = |text: &str| DeletionVector::parse(hex(text).into(), 0).unwrap().to_set();
    assert!(parse("d1d33964 0000000000000000").is_empty());
    assert!(parse("d1d33964 0100000000000000 07000000 3a300000 00000000").is_empty());
}

#[test]
fn masks_agree_with_roaring() {
    for seed in 0..30 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let origin = if seed % 2 == 0 { 0 } else { (1 << 32) - 3 * 65536 };
        let set = random_set(rng, origin);
        let vector = DeletionVector::from_set(&set).unwrap();
        assert_eq!(vector.to_set(), set, "seed {seed}");
        for _ in 0..6 {
            let start = origin + rng.random_range(0..400_000);
            let rows = start..start + (rng.random_range(0..140_000) >> rng.random_range(0..12)) + 1;
            for (drop, kept) in
                [(FilterType::IfContained, false), (FilterType::IfNotContained, true)]
            {
                let expected =
                    Mask::from_bits(rows.clone().map(|row| set.contains(row) == kept).collect());
                let mask = RowFilter { drop, rows: vector.clone() }.mask(rows.clone());
                assert!(mask == expected, "seed {seed}, rows {rows:?}");
            }
        }
        let (last, filter) =
            (set.max().unwrap(), RowFilter { drop: FilterType::IfContained, rows: vector });
        assert!(filter.check_within(last + 1).is_ok());
        assert_fails(filter.check_within(last), &format!("names row {last}"));
    }
}

#[test]
fn a_changed_payload_is_refused_or_read_as_roaring_reads_it() {
    let rng = &mut StdRng::seed_from_u64(7);
    let set: RoaringTreemap = (10..500).chain([70_000, 70_002, 1 << 33]).collect();
    let payload = encode(set.clone()).unwrap();
    for _ in 0..2000 {
        let mut changed = payload.clone();
        changed[rng.random_range(4..payload.len())] = rng.random();
        if let Ok(vector) = DeletionVector::parse(changed.clone().into(), set.len()) {
            assert_eq!(vector.to_set(), RoaringTreemap::deserialize_from(&changed[4..]).unwrap());
        }
    }
}
