//! A table's changes as a source, for a target that follows that table.

use std::sync::Arc;

use weir_engine::exec::{Context, Source, Step};
use weir_engine::scan::ScanColumn;
use weir_engine::task::Feed;
use weir_host::source::{RowSource, index_in, scan_batch};
use weir_planner::autocdc::{DOMAIN, SourceVersion};
use weir_planner::{
    ChangeReader, ChangesRequest, Command, DataFile, Plan, Request, Schema, TableSchema,
};

use crate::driver::Unchanged;
use crate::{Error, Query, Result, Stream, Table};

/// The changes of a table since the version that the target last read.
pub struct ChangeRows {
    query: Query,
    schema: TableSchema,
    /// The last source version whose changes are included.
    pub version: SourceVersion,
}

impl ChangeRows {
    /// Plans the changes after version `read`, or every row as an insert if `read` is `None`. Returns `None` if the
    /// table has no later version. Fails if `read` belongs to another table or is ahead of this one.
    pub fn after(
        read: Option<&SourceVersion>,
        table: &Table,
        request: &Request,
    ) -> Result<Option<Self>> {
        let (metadata, latest) = (table.delta()?.state()?.metadata, table.delta()?.number());
        let version = SourceVersion { table_id: metadata.id.clone(), version: latest };
        if read.is_some_and(|read| read.table_id != version.table_id || read.version > latest) {
            let cause = "the target has followed another table, or one that was deleted and made again. To discard its history and follow this one, pass --full-refresh";
            return Err(Error::Source {
                location: table.root.as_str().into(),
                cause: cause.into(),
            });
        }
        if read == Some(&version) {
            return Ok(None);
        }
        let reader = if metadata.is_on("delta.enableChangeDataFeed") {
            ChangeReader::Feed
        } else {
            ChangeReader::Tracked
        };
        // The target's AutoCDC record holds the position, so no cursor file is opened.
        let changes =
            ChangesRequest { reader, cursor: Some(DOMAIN.into()), ..ChangesRequest::default() };
        let request = Request {
            time_zone: request.time_zone.clone(),
            ..Request::new(Command::Changes(changes.clone()))
        };
        let position = Some(read.map(|read| read.version));
        let query = Query::of_changes(
            table,
            crate::changes::plan_from(position, table, &request, &changes)?,
        )?;
        let schema = TableSchema::of_fields(Schema::of_fields(&query.output()).fields());
        Ok(Some(Self { query, schema, version }))
    }
}

impl RowSource for ChangeRows {
    fn schema(&self) -> &TableSchema {
        &self.schema
    }

    fn bytes(&self) -> u64 {
        self.query.bytes()
    }

    /// Returns a single feed. The query's own tasks read its rows in parallel.
    fn feeds(&self, plan: &Plan, _: usize, _: &Arc<Context>) -> weir_planner::Result<Vec<Feed>> {
        let reader = ChangeBatches {
            stream: self.query.run(Unchanged)?,
            schema: self.schema.clone(),
            columns: plan.scan_columns().into(),
            constants: plan.constants_of(&DataFile::default())?,
            rows: 0,
        };
        Ok(vec![Feed::Rows(Box::new(reader))])
    }
}

struct ChangeBatches {
    stream: Stream<Unchanged>,
    schema: TableSchema,
    columns: Vec<ScanColumn>,
    constants: Vec<arrow::array::ArrayRef>,
    rows: i64,
}

impl Source for ChangeBatches {
    fn next(&mut self) -> weir_engine::Result<Step> {
        let Some(batch) = Iterator::next(&mut self.stream).transpose()? else {
            return Ok(Step::Done);
        };
        let first = self.rows;
        self.rows += batch.rows as i64;
        let column = |field: &_| Ok(batch.columns[index_in(&self.schema, field)?].clone());
        scan_batch(&self.columns, first..self.rows, &self.constants, column).map(Step::Batch)
    }
}
