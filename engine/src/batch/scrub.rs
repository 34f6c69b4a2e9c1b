//! Removes from an array every byte that is not part of its values.
//!
//! Decoded arrays share memory with rows that were deleted or filtered out. Views point into whole pages
//! and dictionaries, the slot of a NULL may hold any dictionary entry, and a sliced list keeps all
//! of its elements.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray, StructArray, make_array,
};
use arrow::buffer::{MutableBuffer, NullBuffer, OffsetBuffer};
use arrow::compute::filter;
use arrow::datatypes::DataType as ArrowType;

use super::nested;
use crate::Result;
use crate::bits::Bits;

/// Returns an equal array whose buffers hold no bytes of other rows. `parent` is the null buffer of
/// the enclosing struct, if any, and its NULL rows become NULL here too.
pub fn scrub(array: &ArrayRef, parent: Option<&NullBuffer>) -> Result<ArrayRef> {
    let nulls = NullBuffer::union(array.nulls(), parent).filter(|nulls| nulls.null_count() > 0);
    Ok(match (array.data_type(), nulls) {
        (ArrowType::BinaryView, nulls) => {
            Arc::new(without_null_bytes(array.as_binary_view(), nulls.as_ref()).gc())
        }
        (ArrowType::Struct(fields), nulls) => {
            let children = array.as_struct().columns().iter();
            let children = children.map(|child| scrub(child, nulls.as_ref()));
            let children = children.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(
                fields.clone(),
                children,
                nulls,
                array.len(),
            )?)
        }
        (ArrowType::List(_), nulls) => {
            let lists = array.as_list::<i32>();
            let used = Used::of(lists.offsets(), lists.values().len(), nulls.as_ref());
            nested::lists(&used.offsets, used.scrub(lists.values())?, nulls.as_ref())?
        }
        (ArrowType::Map(..), nulls) => {
            let maps = array.as_map();
            let used = Used::of(maps.offsets(), maps.keys().len(), nulls.as_ref());
            let (keys, values) = (used.scrub(maps.keys())?, used.scrub(maps.values())?);
            nested::maps(&used.offsets, keys, values, nulls.as_ref())?
        }
        (ArrowType::Boolean, Some(nulls)) => {
            Arc::new(BooleanArray::new(array.as_boolean().values() & nulls.inner(), Some(nulls)))
        }
        (data_type, Some(nulls)) if let Some(width) = data_type.primitive_width() => {
            let (data, mut values) = (array.to_data(), MutableBuffer::new(array.len() * width));
            values.extend_from_slice(
                &data.buffers()[0][data.offset() * width..][..data.len() * width],
            );
            (!nulls.inner()).set_indices().for_each(|row| values[row * width..][..width].fill(0));
            let data = data.into_builder().offset(0).buffers(vec![values.into()]);
            make_array(data.nulls(Some(nulls)).build()?)
        }
        _ => array.clone(),
    })
}

/// The elements that belong to lists or maps that are not NULL.
struct Used {
    offsets: OffsetBuffer<i32>,
    /// Marks the elements in use. `None` means that all are.
    elements: Option<BooleanArray>,
}

impl Used {
    fn of(offsets: &OffsetBuffer<i32>, elements: usize, nulls: Option<&NullBuffer>) -> Self {
        let is_valid = |row| nulls.is_none_or(|nulls| nulls.is_valid(row));
        let lengths = || offsets.lengths().enumerate().map(|(row, length)| (is_valid(row), length));
        let kept = || lengths().map(|(is_valid, length)| if is_valid { length } else { 0 });
        if kept().sum::<usize>() == elements {
            return Self { offsets: offsets.clone(), elements: None };
        }
        let mut used = Bits::filled(false, offsets[0] as usize);
        lengths().for_each(|(is_valid, length)| used.push_run(is_valid, length));
        used.push_run(false, elements - used.len());
        Self {
            offsets: OffsetBuffer::from_lengths(kept()),
            elements: Some(BooleanArray::new(used.into(), None)),
        }
    }

    fn scrub(&self, elements: &ArrayRef) -> Result<ArrayRef> {
        match &self.elements {
            Some(used) => scrub(&filter(elements, used)?, None),
            None => scrub(elements, None),
        }
    }
}

/// Returns the array with `nulls` as its null buffer, and with an empty view in each NULL row.
pub fn without_null_bytes(array: &BinaryViewArray, nulls: Option<&NullBuffer>) -> BinaryViewArray {
    let Some(nulls) = nulls else { return array.clone() };
    let views = array.views().iter().zip(nulls).map(|(&view, valid)| if valid { view } else { 0 });
    let buffers = array.data_buffers().to_vec();
    // SAFETY: each view is empty, or comes from a valid array over the same buffers.
    unsafe { BinaryViewArray::new_unchecked(views.collect(), buffers.into(), Some(nulls.clone())) }
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayData, Int64Array};

    use super::*;
    use crate::types::{DataType, Field};

    const SECRET: &[u8; 8] = b"a secret";

    fn has_secret(data: &ArrayData) -> bool {
        data.buffers().iter().any(|buffer| memchr::memmem::find(buffer, SECRET).is_some())
            || data.child_data().iter().any(has_secret)
    }

    /// Three values each, of which the first and the last are secret.
    fn leaves() -> [ArrayRef; 3] {
        let (number, long) = (i64::from_le_bytes(*SECRET), SECRET.repeat(3));
        [
            Arc::new(Int64Array::from(vec![number, 7, number])),
            Arc::new(BinaryViewArray::from_iter_values([&SECRET[..], b"short", SECRET])),
            Arc::new(BinaryViewArray::from_iter_values([
                &long[..],
                b"too long to be inline",
                &long,
            ])),
        ]
    }

    #[track_caller]
    fn assert_scrubs(array: &ArrayRef) {
        let scrubbed = scrub(array, None).unwrap();
        assert!(has_secret(&array.to_data()) && !has_secret(&scrubbed.to_data()), "{array:?}");
        assert_eq!(&scrubbed, array);
    }

    #[test]
    fn nothing_stays_under_a_null() {
        let nulls = NullBuffer::from(vec![false, true, false]);
        let offsets = OffsetBuffer::from_lengths([1; 3]);
        for leaf in leaves() {
            let fields = [Field::new("a", DataType::Binary)];
            let masked = leaf.to_data().into_builder().nulls(Some(nulls.clone()));
            assert_scrubs(&make_array(masked.build().unwrap()));
            assert_scrubs(&nested::structs(&fields, vec![leaf.clone()], Some(&nulls), 3).unwrap());
            assert_scrubs(&nested::lists(&offsets, leaf.clone(), Some(&nulls)).unwrap());
            assert_scrubs(&nested::maps(&offsets, leaf.clone(), leaf, Some(&nulls)).unwrap());
        }
    }

    #[test]
    fn no_element_stays_outside_the_offsets() {
        let offsets = OffsetBuffer::from_lengths([1; 3]);
        for leaf in leaves() {
            let lists = nested::lists(&offsets, leaf.clone(), None).unwrap();
            assert_scrubs(&lists.slice(1, 1));
            assert_scrubs(&nested::maps(&offsets, leaf, lists, None).unwrap().slice(1, 1));
        }
    }
}
