//! Fuzz targets for Weir's own parsers. Any input may be refused, and none may panic.

use std::fmt::Debug;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use weir_engine::batch::Exporter;
use weir_engine::bits::Bits;
use weir_engine::dv::{DeletionVector, Descriptor};
use weir_engine::exec::Context;
use weir_engine::file::ParquetFile;
use weir_engine::kernels::{PlainStrings, Runs, Simd};
use weir_engine::scan::Split;
use weir_engine::storage::{FileWriter, PendingRead, ReadableFile, Storage};
use weir_engine::task::{Feed, Task};
use weir_planner::{Command, Plan, Request, ScanRequest, TableSchema};

type Target = fn(&[u8]);

pub const TARGETS: [(&str, Target); 5] = [
    ("vector", deletion_vector),
    ("kernels", kernels),
    ("parquet", parquet_file),
    ("request", request),
    ("expression", expression),
];

/// A few bytes can stand for billions of rows, which would only slow the search.
const MOST_ROWS: u64 = 100_000;
const COLUMNS: &str = "i int, l bigint, d decimal(12,2), f double, s string, b binary, day date, \
    t timestamp, p struct<x: int, y: array<string>>, m map<string, int>";

/// The input is a cardinality, and then a payload, a file of them, or an inline one.
fn deletion_vector(input: &[u8]) {
    let Some((&cardinality, rest)) = input.split_first() else { return };
    let bytes = Bytes::copy_from_slice(rest);
    if let Ok(vector) = DeletionVector::parse(bytes.clone(), cardinality.into()) {
        let rows = vector.to_set();
        assert_eq!(rows.len(), u64::from(cardinality));
        assert_eq!(vector.members(0..MOST_ROWS).kept() as u64, rows.rank(MOST_ROWS - 1));
    }
    for (kind, size) in [("p", rest.len().saturating_sub(9)), ("u", 34), ("i", rest.len() / 5 * 4)]
    {
        let descriptor = Descriptor {
            storage_type: kind.into(),
            path_or_inline: String::from_utf8_lossy(rest).into(),
            offset: Some(1),
            size_in_bytes: size as i64,
            cardinality: cardinality.into(),
        };
        drop(descriptor.load(&InMemory(bytes.clone()), |_| Ok(String::new())));
    }
}

/// Each kernel that parses, against its twin. The input is a width, a mask's pattern, and a page.
fn kernels(input: &[u8]) {
    let Some((&[width, pattern, count], page)) = input.split_first_chunk() else { return };
    let count = usize::from(count) * 5;
    let keeps = |row: usize| match pattern {
        ..128 => pattern >> (row % 7) & 1 == 1,
        // So few rows are kept that the kernels fetch them one by one.
        _ => row % usize::from(pattern) < 3,
    };
    let keep: Bits = (0..count).map(keeps).collect();
    let keep = (pattern < 192).then(|| keep.as_slice());
    let [portable, avx2, avx512] = Simd::levels().map(|(_, simd)| {
        let (mut indices, mut views, mut plain) = (Vec::new(), Vec::new(), vec![0; count * 16]);
        let unpacked = Runs::new(Bytes::copy_from_slice(page), width)
            .and_then(|mut runs| simd.unpack(&mut runs, count, keep, &mut indices));
        let mut strings = PlainStrings::new(page, 0, 0);
        let viewed =
            simd.views(&mut strings, count / 16, keep.map(|k| k.slice(0..count / 16)), &mut views);
        // With a true length in front, the fuzzer need not guess one. The output has no slack for
        // an overrun to hide in.
        let header =
            [plain.len() as u8 | 128, (plain.len() >> 7) as u8 | 128, (plain.len() >> 14) as u8];
        let length = simd.snappy(&[&header, page].concat(), &mut plain);
        let moved = [4, 8, 16].map(|width| {
            let keep = keep?.slice(0..count.min(page.len() / width));
            let mut kept = Default::default();
            simd.compact(width, &page[..keep.len() * width], keep, &mut kept);
            Some(simd.spread(width, &kept, keep).to_vec())
        });
        let (indices, views) = (unpacked.ok().map(|()| indices), viewed.ok().map(|()| views));
        let entries = page.as_chunks().0.iter().map(|&entry| u128::from_le_bytes(entry));
        let entries = Vec::from_iter(entries.take(pattern.into()));
        let longs = Vec::from_iter(entries.iter().map(|&entry| entry as i64));
        let ints = Vec::from_iter(entries.iter().map(|&entry| entry as u32));
        let gathered = indices.as_ref().map(|own| {
            (simd.gather(&entries, own), simd.gather(&longs, own), simd.gather(&ints, own))
        });
        let is_ascii = views.as_ref().map(|views| simd.inline_is_ascii(views));
        (indices, gathered, simd.widen(&longs), views, is_ascii, length.map(|_| plain), moved)
    });
    assert_eq!([&avx2, &avx512], [&portable; 2]);
    let [portable, best] =
        [Simd::SCALAR, Simd::best()].map(|simd| nested_kernels(simd, width, count, page));
    assert_eq!(best, portable);
}

/// What the kernels for levels, for text and for the other encodings make of a page.
fn nested_kernels(
    simd: Simd,
    width: u8,
    count: usize,
    page: &[u8],
) -> impl PartialEq + Debug + use<> {
    let (mut levels, mut ranks, mut views) = (Vec::new(), Vec::new(), Vec::new());
    let unpacked = Runs::new(Bytes::copy_from_slice(page), width % 9)
        .and_then(|mut runs| simd.unpack_levels(&mut runs, count, &mut levels));
    levels.truncate(if unpacked.is_ok() { count } else { 0 });
    let [counted, positions] = [1, width].map(|least| simd.at_least(page, least));
    simd.ranks(counted.as_slice(), positions.as_slice(), u32::MAX - 9, &mut ranks);
    let lengths = Vec::from_iter(levels.iter().map(|&level| u32::from(level)));
    let mut strings = PlainStrings::new(page, usize::from(width % 7).min(page.len()), 0);
    let viewed = simd.views_of_lengths(&mut strings, &lengths, None, &mut views);
    let joined = [4, 8].map(|width| {
        let mut values = vec![0; page.len() / width * width];
        simd.join_streams(width, &page[..values.len()], 0, &mut values);
        values
    });
    (
        levels,
        ranks,
        viewed.ok().map(|()| views),
        joined,
        simd.find_all(page, [0, 1, width, b',', 255]),
    )
}

fn parquet_file(input: &[u8]) {
    let context = Arc::new(Context::new(Arc::new(InMemory(Bytes::copy_from_slice(input)))));
    let scan = || -> weir_planner::Result<()> {
        let file = ParquetFile::open("", &context)?;
        let request = Request::new(Command::Scan(ScanRequest::default()));
        let plan = Plan::new(&request, &TableSchema::of_fields(file.inferred_fields()))?;
        let (row_filters, constants) = (Vec::new(), Vec::new());
        let split = Split {
            location: String::new(),
            bytes: 0..u64::MAX,
            row_filters,
            constants,
            siblings: Vec::new(),
        };
        let splits =
            Feed::Splits(Box::new([Ok(split)].into_iter().take((file.rows() < MOST_ROWS).into())));
        let mut task = Task::new(&plan.stage, splits, context.clone())?;
        let mut exporter = Exporter::new(plan.output());
        while let Some(batch) = task.next_batch()? {
            exporter.export(&batch)?;
        }
        Ok(())
    };
    drop(scan());
}

fn request(input: &[u8]) {
    Request::from_json(input).iter().for_each(plan);
}

fn expression(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    drop(TableSchema::of_ddl(&text));
    let scan = ScanRequest { condition: Some(text.into()), ..ScanRequest::default() };
    plan(&Request::new(Command::Scan(scan)));
}

fn plan(request: &Request) {
    drop(TableSchema::of_ddl(COLUMNS).and_then(|schema| Plan::new(request, &schema)));
}

/// Storage in which every file has these bytes.
struct InMemory(Bytes);

impl Storage for InMemory {
    fn open(&self, _: &str) -> io::Result<Arc<dyn ReadableFile>> {
        Ok(Arc::new(Self(self.0.clone())))
    }

    fn create_new(&self, _: &str) -> io::Result<Box<dyn FileWriter>> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

impl ReadableFile for InMemory {
    fn size(&self) -> u64 {
        self.0.len() as u64
    }

    fn preferred_read_size(&self) -> u64 {
        512
    }

    /// A copy, so that a sanitizer sees a read past the range.
    fn submit(&self, range: Range<u64>) -> Box<dyn PendingRead> {
        Box::new(Self(Bytes::copy_from_slice(&self.0[range.start as usize..range.end as usize])))
    }
}

impl PendingRead for InMemory {
    fn wait(self: Box<Self>) -> io::Result<Bytes> {
        Ok(self.0)
    }
}
