//! The fields of some CSV records. They are kept as byte ranges of the text, so that a block's fields fit in the cache.

use std::ops::Range;

/// The fields of some records in row-major order, without their quotes.
pub struct Fields<'a> {
    text: &'a str,
    /// The values that had escapes. Their offsets continue those of `text`.
    unescaped: String,
    spans: Vec<Span>,
}

/// A field's byte offsets. The limit on a row's size keeps them within 32 bits.
#[derive(Clone, Copy, Default)]
struct Span {
    start: u32,
    end: u32,
}

impl From<Range<usize>> for Span {
    fn from(range: Range<usize>) -> Self {
        Self { start: range.start as u32, end: range.end as u32 }
    }
}

impl<'a> Fields<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, unescaped: String::new(), spans: Vec::with_capacity(text.len() / 6) }
    }

    pub fn text(&self) -> &'a str {
        self.text
    }

    /// Adds the field that is this range of the text.
    #[inline]
    pub fn push(&mut self, range: Range<usize>) {
        self.spans.push(range.into());
    }

    /// Adds a field that differs from its text.
    pub fn push_unescaped(&mut self, value: &str) {
        let start = self.text.len() + self.unescaped.len();
        self.unescaped.push_str(value);
        self.push(start..start + value.len());
    }

    /// Drops the fields past `count`, or adds empty ones.
    pub fn resize(&mut self, count: usize) {
        self.spans.resize(count, Span::default());
    }

    /// Returns every `step`th field, starting with the one at the index `first`.
    pub fn values(&self, first: usize, step: usize) -> impl ExactSizeIterator<Item = &str> {
        let spans = self.spans.get(first..).unwrap_or_default();
        spans.iter().step_by(step).map(|&span| self.value(span))
    }

    /// Like [`Self::values`], with `None` for each field that is empty or is `null_value`.
    pub fn cells<'s>(
        &'s self,
        first: usize,
        step: usize,
        null_value: Option<&'s str>,
    ) -> ColumnCells<'s> {
        ColumnCells { fields: self, next: first, step, null_value }
    }

    /// Returns the fields from the index `first` on, each with whether it stood between quotes.
    pub fn with_quoting(&self, first: usize, quote: u8) -> impl Iterator<Item = (&str, bool)> {
        self.spans[first..].iter().map(move |&span| (self.value(span), self.is_quoted(span, quote)))
    }

    /// Removes the white space around each field from the index `first` on, unless it stood between quotes.
    pub fn trim(&mut self, first: usize, quote: u8) {
        for index in first..self.spans.len() {
            let span = self.spans[index];
            if !self.is_quoted(span, quote) {
                let start = span.end as usize - self.value(span).trim_start().len();
                self.spans[index] = (start..start + self.value(span).trim().len()).into();
            }
        }
    }

    #[inline(always)]
    fn value(&self, Span { start, end }: Span) -> &str {
        let (start, end, length) = (start as usize, end as usize, self.text.len());
        if end <= length {
            &self.text[start..end]
        } else {
            &self.unescaped[start - length..end - length]
        }
    }

    fn is_quoted(&self, span: Span, quote: u8) -> bool {
        span.end as usize > self.text.len()
            || self.text.as_bytes()[..span.start as usize].last() == Some(&quote)
    }
}

/// The values of one column. The compiler does not inline a chain of adapters into the parsers' loops, as it does this.
#[derive(Clone)]
pub struct ColumnCells<'a> {
    fields: &'a Fields<'a>,
    next: usize,
    step: usize,
    null_value: Option<&'a str>,
}

impl<'a> Iterator for ColumnCells<'a> {
    type Item = Option<&'a str>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let text = self.fields.value(*self.fields.spans.get(self.next)?);
        self.next += self.step;
        Some((!text.is_empty() && self.null_value != Some(text)).then_some(text))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let count = self.fields.spans.len().saturating_sub(self.next).div_ceil(self.step);
        (count, Some(count))
    }
}

impl ExactSizeIterator for ColumnCells<'_> {}
