//! Tells `NativeVector` where a batch's buffers are, so that the JVM reads them without a copy.
//!
//! Each array takes four slots, parents before their children:
//!
//! | Slot | Holds |
//! |---|---|
//! | 0 | The address of the validity bits, or 0 when no row is NULL |
//! | 1 | The first row's place among those bits |
//! | 2 | The address of the values, the views or the offsets, at the first row |
//! | 3 | For booleans, the first row's bit. For views, the address of their buffers' addresses |

use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType;
use weir_engine::batch::Batch;
use weir_engine::{Error, Result};

/// The addresses of a batch's buffers, in the order in which `NativeVector` reads them.
#[derive(Default)]
pub struct BufferAddresses {
    slots: Vec<i64>,
    /// What the slots of view arrays point to.
    buffer_tables: Vec<Vec<i64>>,
}

impl BufferAddresses {
    /// Replaces the slots with those of `batch`. The addresses are valid only while the batch is alive.
    pub fn describe(&mut self, batch: &Batch) -> Result<()> {
        self.slots.clear();
        self.buffer_tables.clear();
        batch.columns.iter().try_for_each(|column| self.add(column))
    }

    pub fn slots(&self) -> &[i64] {
        &self.slots
    }

    fn add(&mut self, array: &dyn Array) -> Result<()> {
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        self.slots
            .extend(nulls.map_or([0, 0], |nulls| [address(nulls.buffer()), nulls.offset() as i64]));
        let (values, children): (_, Vec<&dyn Array>) = match array.data_type() {
            DataType::Null => ([0, 0], Vec::new()),
            DataType::Boolean => {
                let bits = array.as_boolean().values();
                ([address(bits.inner()), bits.offset() as i64], Vec::new())
            }
            DataType::BinaryView => {
                let strings = array.as_binary_view();
                let table: Vec<_> =
                    strings.data_buffers().iter().map(|buffer| address(buffer)).collect();
                let slots = [address(strings.views()), address(&table)];
                self.buffer_tables.push(table);
                (slots, Vec::new())
            }
            DataType::Struct(_) => {
                ([0, 0], array.as_struct().columns().iter().map(AsRef::as_ref).collect())
            }
            DataType::List(_) => {
                let lists = array.as_list::<i32>();
                ([address(lists.value_offsets()), 0], vec![lists.values()])
            }
            DataType::Map(..) => {
                let maps = array.as_map();
                ([address(maps.value_offsets()), 0], vec![maps.keys(), maps.values()])
            }
            primitive if primitive.is_primitive() => {
                ([address(&array.to_data().buffers()[0]), 0], Vec::new())
            }
            other => return Err(Error::Internal(format!("{other} cannot cross to the JVM"))),
        };
        self.slots.extend(values);
        children.into_iter().try_for_each(|child| self.add(child))
    }
}

fn address<T>(values: &[T]) -> i64 {
    values.as_ptr().expose_provenance() as i64
}
