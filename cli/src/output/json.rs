//! JSON Lines, and the JSON in which other text formats show nested values.

use std::cell::RefCell;
use std::io::Write;
use std::sync::Arc;

use arrow::array::{Array, AsArray};
use base64::prelude::{BASE64_STANDARD, Engine};
use parquet_variant::Variant;
use parquet_variant_json::VariantToJson;
use weir_engine::batch::Batch;
use weir_engine::text::{Speller, iso_speller};
use weir_engine::time::Zone;
use weir_engine::types::{DataType, Field};
use weir_engine::{Error, Result};
use weir_table::Encoder;

use super::EncodedText;
use crate::screen::printable_json;

/// Appends the text of the value at a row index to a buffer.
pub type Writer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) -> Result<()> + 'a>;

/// Encodes each row as one line of JSON.
#[derive(Clone)]
pub struct JsonLines {
    pub fields: Arc<[Field]>,
    pub zone: Zone,
    pub on_terminal: bool,
}

impl Encoder for JsonLines {
    type Output = EncodedText;

    fn encode(&mut self, batch: Batch) -> Result<EncodedText> {
        let columns = self.fields.iter().zip(&batch.columns);
        let object = object(columns.map(|(field, column)| {
            (
                field,
                JsonColumn { name: &field.name, zone: &self.zone }.json(column, &field.data_type),
            )
        }));
        let mut bytes = Vec::new();
        (0..batch.rows).try_for_each(|row| object(row, &mut bytes).map(|()| bytes.push(b'\n')))?;
        if self.on_terminal {
            bytes = printable_json(&String::from_utf8_lossy(&bytes)).into();
        }
        Ok(EncodedText { bytes, rows: batch.rows, escaped: 0 })
    }

    fn bytes(text: &EncodedText) -> usize {
        text.bytes.capacity()
    }
}

/// Writes the values of one column as JSON. `name` is used only in error messages.
#[derive(Clone, Copy)]
pub struct JsonColumn<'a> {
    pub name: &'a str,
    pub zone: &'a Zone,
}

impl<'a> JsonColumn<'a> {
    /// Returns a writer of the unquoted text of non-NULL values. It uses `spell` if there is one, and JSON
    /// otherwise. Binary values are written in Base64.
    pub fn text(
        self,
        array: &'a dyn Array,
        data_type: &'a DataType,
        spell: Option<Speller<'a>>,
    ) -> Writer<'a> {
        match spell {
            Some(_) if *data_type == DataType::Binary => Box::new(move |row, out| {
                out.extend(BASE64_STANDARD.encode(array.as_binary_view().value(row)).as_bytes());
                Ok(())
            }),
            Some(spell) => Box::new(move |row, out| {
                spell(row, out);
                Ok(())
            }),
            None => self.json(array, data_type),
        }
    }

    fn json(self, array: &'a dyn Array, data_type: &'a DataType) -> Writer<'a> {
        let (value, nulls) = (self.present(array, data_type), array.logical_nulls());
        Box::new(move |row, out| match &nulls {
            Some(nulls) if nulls.is_null(row) => Ok(out.write_all(b"null")?),
            _ => value(row, out),
        })
    }

    fn present(self, array: &'a dyn Array, data_type: &'a DataType) -> Writer<'a> {
        match data_type {
            DataType::Struct(fields) => {
                let children = fields.iter().zip(array.as_struct().columns());
                object(children.map(|(field, child)| (field, self.json(child, &field.data_type))))
            }
            DataType::Array(element) => {
                let lists = array.as_list::<i32>();
                sequence(*b"[]", lists.value_offsets(), self.json(lists.values(), element))
            }
            DataType::Map(key, value) => {
                let maps = array.as_map();
                let (key, value) = (self.quoted(maps.keys(), key), self.json(maps.values(), value));
                let entry = move |entry, out: &mut Vec<u8>| {
                    key(entry, out).map(|()| out.push(b':')).and_then(|()| value(entry, out))
                };
                sequence(*b"{}", maps.value_offsets(), Box::new(entry))
            }
            DataType::Variant => Box::new(move |row, out| {
                let [value, metadata] =
                    [0, 1].map(|part| array.as_struct().column(part).as_binary_view().value(row));
                let written =
                    Variant::try_new(metadata, value).and_then(|variant| variant.to_json(out));
                written.map_err(|error| {
                    Error::corrupt(format!(
                        "column `{}` holds a variant that is not valid: {error}",
                        self.name
                    ))
                })
            }),
            // JSON has no number for NaN or the infinities. As in Spark, they are strings.
            DataType::Float | DataType::Double => {
                let number = self.bare(array, data_type);
                Box::new(move |row, out| {
                    let start = out.len();
                    number(row, out)?;
                    if out.last().is_some_and(u8::is_ascii_alphabetic) {
                        out.insert(start, b'"');
                        out.push(b'"');
                    }
                    Ok(())
                })
            }
            DataType::Void | DataType::Unsupported(_) => Box::new(|_, _| Ok(())),
            _ if data_type.is_numeric() || *data_type == DataType::Boolean => {
                self.bare(array, data_type)
            }
            _ => self.quoted(array, data_type),
        }
    }

    fn bare(self, array: &'a dyn Array, data_type: &'a DataType) -> Writer<'a> {
        self.text(array, data_type, iso_speller(array, data_type, self.zone))
    }

    fn quoted(self, array: &'a dyn Array, data_type: &'a DataType) -> Writer<'a> {
        let (bare, scratch) = (self.bare(array, data_type), RefCell::new(Vec::new()));
        Box::new(move |row, out| {
            let mut text = scratch.borrow_mut();
            text.clear();
            bare(row, &mut text)?;
            let not_utf8 = |_| {
                Error::Unsupported(format!(
                    "JSON of strings that are not UTF-8, and column `{}` holds one",
                    self.name
                ))
            };
            Ok(serde_json::to_writer(out, str::from_utf8(&text).map_err(not_utf8)?)
                .map_err(std::io::Error::from)?)
        })
    }
}

fn object<'a>(members: impl Iterator<Item = (&'a Field, Writer<'a>)>) -> Writer<'a> {
    let label = |index, name: &str| {
        format!("{}{}:", if index == 0 { "" } else { "," }, serde_json::Value::from(name))
    };
    let members: Vec<_> = members
        .enumerate()
        .map(|(index, (field, value))| (label(index, &field.name), value))
        .collect();
    Box::new(move |row, out| {
        out.push(b'{');
        for (label, value) in &members {
            out.extend(label.as_bytes());
            value(row, out)?;
        }
        out.push(b'}');
        Ok(())
    })
}

fn sequence<'a>([open, close]: [u8; 2], offsets: &'a [i32], item: Writer<'a>) -> Writer<'a> {
    Box::new(move |row, out| {
        out.push(open);
        for index in offsets[row]..offsets[row + 1] {
            out.extend((index > offsets[row]).then_some(b','));
            item(index as usize, out)?;
        }
        out.push(close);
        Ok(())
    })
}
