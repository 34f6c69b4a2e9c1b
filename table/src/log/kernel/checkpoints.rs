//! The kernel's Parquet handler, which reads a checkpoint's columns one row group at a time.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use delta_kernel::engine::arrow_conversion::TryFromArrow;
use delta_kernel::engine::arrow_utils::{fixup_parquet_read, parquet_read_plan};
use delta_kernel::engine::parquet_row_group_skipping::ParquetRowGroupSkipping;
use delta_kernel::engine::reader_options;
use delta_kernel::schema::{SchemaRef, StructType};
use delta_kernel::{
    EngineData, FileDataReadResultIterator, FileMeta, FileSize, KernelError, KernelResult,
    KernelResultIteratorStatic, ParquetFooter, ParquetHandler, PredicateRef,
};
use parquet::DecodeResult;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::arrow::push_decoder::ParquetPushDecoderBuilder;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaDataPushDecoder};
use url::Url;
use weir_engine::storage::ReadableFile;

use super::{Files, failed, only_reads};

struct CheckpointPart {
    file: Arc<dyn ReadableFile>,
    location: String,
}

impl Files {
    fn part(&self, file: &FileMeta) -> KernelResult<CheckpointPart> {
        Ok(CheckpointPart {
            file: self.open(&file.location)?,
            location: self.locate(&file.location)?,
        })
    }
}

impl ParquetHandler for Files {
    fn read_parquet_files(
        &self,
        files: &[FileMeta],
        schema: SchemaRef,
        predicate: Option<PredicateRef>,
    ) -> KernelResult<FileDataReadResultIterator> {
        let (storage, files) = (self.clone(), files.to_vec());
        Ok(Box::new(files.into_iter().flat_map(move |file| {
            let rows = storage.part(&file).and_then(|part| part.rows(schema.clone(), &predicate));
            rows.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
        })))
    }

    fn read_parquet_footer(&self, file: &FileMeta) -> KernelResult<ParquetFooter> {
        let schema = StructType::try_from_arrow(self.part(file)?.footer()?.schema().as_ref())?;
        Ok(ParquetFooter { schema: schema.into() })
    }

    fn write_parquet_file(
        &self,
        _: Url,
        _: KernelResultIteratorStatic<Box<dyn EngineData>>,
    ) -> KernelResult<FileSize> {
        only_reads()
    }
}

impl CheckpointPart {
    fn fetch(&self, ranges: &[Range<u64>]) -> KernelResult<Vec<Bytes>> {
        if ranges.iter().any(|range| range.start > range.end || range.end > self.file.size()) {
            return Err(KernelError::generic(format!("{} is cut short", self.location)));
        }
        let reads: Vec<_> = ranges.iter().map(|range| self.file.submit(range.clone())).collect();
        reads.into_iter().map(|read| read.wait().map_err(|e| failed(e, &self.location))).collect()
    }

    fn footer(&self) -> KernelResult<ArrowReaderMetadata> {
        let mut decoder = ParquetMetaDataPushDecoder::try_new(self.file.size())?
            .with_page_index_policy(PageIndexPolicy::Skip);
        loop {
            match decoder.try_decode()? {
                DecodeResult::NeedsData(ranges) => {
                    let bytes = self.fetch(&ranges)?;
                    decoder.push_ranges(ranges, bytes)?;
                }
                DecodeResult::Data(footer) => {
                    return Ok(ArrowReaderMetadata::try_new(footer.into(), reader_options())?);
                }
                DecodeResult::Finished => return Err(KernelError::generic("it has no footer")),
            }
        }
    }

    fn rows(
        self,
        schema: SchemaRef,
        predicate: &Option<PredicateRef>,
    ) -> KernelResult<FileDataReadResultIterator> {
        let footer = self.footer()?;
        let (order, columns) = parquet_read_plan(&schema, &footer)?;
        let mut builder = ParquetPushDecoderBuilder::new_with_metadata(footer)
            .with_projection(columns.unwrap_or(ProjectionMask::all()));
        if let Some(predicate) = predicate {
            builder = builder.with_row_group_filter(predicate, None);
        }
        let mut decoder = builder.build()?;
        let mut next = move || loop {
            match decoder.try_decode()? {
                DecodeResult::NeedsData(ranges) => {
                    let bytes = self.fetch(&ranges)?;
                    decoder.push_ranges(ranges, bytes)?;
                }
                DecodeResult::Data(batch) => {
                    let location = Some(self.location.as_str());
                    let rows = fixup_parquet_read(batch, &order, None, location, Some(&schema))?;
                    return Ok(Some(Box::new(rows) as _));
                }
                DecodeResult::Finished => return Ok(None),
            }
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }
}
