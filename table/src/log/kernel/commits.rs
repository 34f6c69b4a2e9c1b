//! The kernel's JSON handler, which reads the log's JSON files.
//!
//! The kernel searches every commit since the checkpoint for a few rare actions, and building a decoder costs more than
//! reading a small commit. So only lines that name a wanted action are decoded.

use arrow::json::ReaderBuilder;
use delta_kernel::engine::arrow_utils::{
    build_json_reorder_indices, fixup_json_read, json_arrow_schema, parse_json,
};
use delta_kernel::engine_data::FilteredEngineData;
use delta_kernel::schema::SchemaRef;
use delta_kernel::{
    EngineData, FileDataReadResultIterator, FileMeta, FileSize, JsonHandler, KernelResult,
    KernelResultIterator, PredicateRef,
};
use memchr::memmem::Finder;
use url::Url;
use weir_host::ahead::prefetching;

use super::{Files, only_reads};

const COMMON_STARTS: [&str; 6] = [
    r#"{"add":"#,
    r#"{"remove":"#,
    r#"{"cdc":"#,
    r#"{"commitInfo":"#,
    r#"{"txn":"#,
    r#"{"domainMetadata":"#,
];

impl JsonHandler for Files {
    fn parse_json(
        &self,
        strings: Box<dyn EngineData>,
        schema: SchemaRef,
    ) -> KernelResult<Box<dyn EngineData>> {
        parse_json(strings, schema)
    }

    fn read_json_files(
        &self,
        files: &[FileMeta],
        schema: SchemaRef,
        _: Option<PredicateRef>,
    ) -> KernelResult<FileDataReadResultIterator> {
        let names =
            schema.fields().map(|field| Finder::new(&format!("\"{}\"", field.name)).into_owned());
        let (names, storage): (Vec<_>, _) = (names.collect(), self.clone());
        let located =
            files.iter().map(|file| Ok((file.location.clone(), self.locate(&file.location)?)));
        let located = located.collect::<KernelResult<_>>()?;
        let files =
            prefetching(located, self.storage.clone(), |(_, location)| vec![location.clone()]);
        Ok(Box::new(files.flat_map(move |(url, _)| {
            let batches = storage
                .read((url.clone(), None))
                .and_then(|json| decode(&lines_with(&names, &json), &schema, &url));
            batches.map_or_else(|error| vec![Err(error)], |all| all.into_iter().map(Ok).collect())
        })))
    }

    fn write_json_file(
        &self,
        _: &Url,
        _: KernelResultIterator<'_, FilteredEngineData>,
        _: bool,
    ) -> KernelResult<FileSize> {
        only_reads()
    }
}

/// Returns the lines of `json` that may hold one of the actions in `names`. A line is dropped only if it is clearly one
/// complete action of another kind, so that a damaged line still causes an error.
fn lines_with(names: &[Finder<'_>], json: &[u8]) -> Vec<u8> {
    let is_other = |line: &[u8]| {
        COMMON_STARTS.iter().any(|start| line.starts_with(start.as_bytes()))
            && line.trim_ascii_end().ends_with(b"}}")
            && names.iter().all(|name| name.find(line).is_none())
    };
    let lines = json.split_inclusive(|&byte| byte == b'\n');
    lines.filter(|line| !is_other(line)).collect::<Vec<_>>().concat()
}

fn decode(json: &[u8], schema: &SchemaRef, url: &Url) -> KernelResult<Vec<Box<dyn EngineData>>> {
    if json.is_empty() {
        return Ok(Vec::new());
    }
    let rows = memchr::memchr_iter(b'\n', json).count() + 1;
    let reader = ReaderBuilder::new(json_arrow_schema(schema)?.into()).with_coerce_primitive(true);
    let order = build_json_reorder_indices(schema)?;
    let batches = reader.with_batch_size(rows.min(1024)).build(json)?;
    batches.map(|batch| Ok(Box::new(fixup_json_read(batch?, &order, url.as_str())?) as _)).collect()
}
