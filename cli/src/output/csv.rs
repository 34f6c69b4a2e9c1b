//! CSV as in RFC 4180. As in Spark's, NULL is an empty field and the empty string is `""`.

use std::sync::Arc;

use weir_engine::Result;
use weir_engine::batch::Batch;
use weir_engine::text::iso_speller;
use weir_engine::time::Zone;
use weir_engine::types::{DataType, Field};
use weir_table::Encoder;

use super::EncodedText;
use super::formula::Escaping;
use super::json::JsonColumn;
use crate::screen::printable;

/// Encodes batches as lines of CSV.
#[derive(Clone)]
pub struct Csv {
    pub fields: Arc<[Field]>,
    pub zone: Zone,
    pub escaping: Escaping,
    pub on_terminal: bool,
}

impl Csv {
    /// Returns the line of column names, which are quoted and escaped as values are.
    pub fn header(&self) -> EncodedText {
        let (mut line, mut escaped) = (Vec::new(), 0);
        for (index, field) in self.fields.iter().enumerate() {
            line.extend((index > 0).then_some(b','));
            let start = line.len();
            line.extend(field.name.as_bytes());
            escaped += u64::from(self.protect(&mut line, start));
        }
        line.push(b'\n');
        EncodedText { bytes: line, rows: 0, escaped }
    }

    /// Escapes and quotes the field at `out[start..]` where needed. Returns whether it was escaped as a
    /// formula.
    fn protect(&self, out: &mut Vec<u8>, start: usize) -> bool {
        if self.on_terminal {
            let text = printable(&out.split_off(start));
            out.extend(text.as_bytes());
        }
        let is_escaped = self.escaping.applies_to(&out[start..]);
        if is_escaped {
            out.insert(start, b'\'');
        }
        if out.len() == start
            || out[start..].iter().any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r'))
        {
            let text = out.split_off(start);
            out.push(b'"');
            text.iter().for_each(|&byte| {
                out.extend(std::iter::repeat_n(byte, 1 + usize::from(byte == b'"')))
            });
            out.push(b'"');
        }
        is_escaped
    }
}

impl Encoder for Csv {
    type Output = EncodedText;

    fn encode(&mut self, batch: Batch) -> Result<EncodedText> {
        let columns =
            self.fields.iter().zip(&batch.columns).map(|(Field { name, data_type, .. }, array)| {
                let value = JsonColumn { name, zone: &self.zone }.text(
                    array,
                    data_type,
                    iso_speller(array, data_type, &self.zone),
                );
                let is_text = !(data_type.is_numeric()
                    || data_type.is_datetime()
                    || *data_type == DataType::Boolean);
                (value, array.logical_nulls(), is_text)
            });
        let (columns, mut bytes): (Vec<_>, _) = (columns.collect(), Vec::new());
        let mut escaped = 0;
        for row in 0..batch.rows {
            for (index, (value, nulls, is_text)) in columns.iter().enumerate() {
                bytes.extend((index > 0).then_some(b','));
                if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                    let start = bytes.len();
                    value(row, &mut bytes)?;
                    if *is_text {
                        escaped += u64::from(self.protect(&mut bytes, start));
                    }
                }
            }
            bytes.push(b'\n');
        }
        Ok(EncodedText { bytes, rows: batch.rows, escaped })
    }

    fn bytes(text: &EncodedText) -> usize {
        text.bytes.capacity()
    }
}
