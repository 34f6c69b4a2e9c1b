//! Stores the long strings of a piece of a MERGE's source. A string that repeats is usually stored once.

use arrow::array::{BinaryViewArray, ByteView, MAX_INLINE_VIEW_LEN};
use arrow::buffer::Buffer;

const RECENT_STRINGS: usize = 64;

/// A buffer of the strings that are too long for their views. A column of a few categories then takes no memory here,
/// and its rows share views, which a writer's dictionary recognizes without reading the strings.
pub(super) struct LongStrings {
    bytes: Vec<u8>,
    /// For each column, the views of its recent strings, each in the slot that its length and prefix choose.
    recent: Vec<[ByteView; RECENT_STRINGS]>,
}

impl LongStrings {
    /// Makes room for `bytes` of the strings of some `columns`. They must total less than 2 GiB.
    pub fn new(columns: usize, bytes: usize) -> Self {
        let recent = vec![[ByteView::default(); RECENT_STRINGS]; columns];
        Self { bytes: Vec::with_capacity(bytes), recent }
    }

    /// Adds the long strings of `array`, which is part of `column`, and returns its views, changed to point into this buffer.
    pub fn add(&mut self, column: usize, array: &BinaryViewArray) -> Buffer {
        if array.data_buffers().is_empty() {
            return array.views().inner().clone();
        }
        let moved = |(row, &view): (usize, &u128)| match view as u32 {
            ..=MAX_INLINE_VIEW_LEN => view,
            _ => self.add_one(column, view.into(), array.value(row)).as_u128(),
        };
        Vec::from_iter(array.views().iter().enumerate().map(moved)).into()
    }

    #[inline]
    fn add_one(&mut self, column: usize, view: ByteView, string: &[u8]) -> ByteView {
        const GOLDEN_RATIO: u32 = 0x9E37_79B9;
        let hash = view.prefix.wrapping_add(view.length).wrapping_mul(GOLDEN_RATIO);
        let recent = &mut self.recent[column][(hash >> (32 - RECENT_STRINGS.ilog2())) as usize];
        let is_stored = (recent.length, recent.prefix) == (view.length, view.prefix)
            && self.bytes[recent.offset as usize..].starts_with(string);
        if !is_stored {
            *recent = view.with_buffer_index(0).with_offset(self.bytes.len() as u32);
            self.bytes.extend_from_slice(string);
        }
        *recent
    }

    pub fn finish(mut self) -> Buffer {
        self.bytes.shrink_to_fit();
        self.bytes.into()
    }
}

#[test]
fn a_repeated_string_is_stored_once_and_a_similar_one_apart() {
    let [first, similar, other] = ["deliver in person", "deliver in parcel", "take back return"];
    let strings = [first, "short", other, first, other, similar];
    let (array, mut stored) = (BinaryViewArray::from_iter_values(strings), LongStrings::new(1, 0));

    let views = stored.add(0, &array);
    let bytes = stored.finish();

    assert_eq!(bytes.as_slice(), [first, other, similar].concat().as_bytes());
    assert_eq!(BinaryViewArray::try_new(views.into(), vec![bytes], None).unwrap(), array);
}
