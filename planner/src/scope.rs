//! Resolves column names against a table, and gathers what the scan must then read.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use weir_engine::expr::{Arithmetic, Expr, Op};
use weir_engine::scan::{ReadRules, ScanColumn, ScanPlan};
use weir_engine::time::Zone;
use weir_engine::types::{DataType, Field, name_key};

use crate::schema::TableSchema;
use crate::sql::{Columns, as_read, suggest};
use crate::{ChangeReader, Error, Result};

const METADATA_FIELDS: &str =
    "row_index, row_id, row_commit_version, file_path, file_name and file_size";

/// A value that is the same for every row of a file.
#[derive(Debug, Clone, PartialEq)]
pub enum FileConstant {
    Partition(Field),
    /// The partition value as the log's own text, for the column with this physical name.
    PartitionText(String),
    Path,
    Name,
    Size,
    /// The file's id within the job.
    Number,
    BaseRowId,
    DefaultRowCommitVersion,
    ChangeType,
    CommitVersion,
    CommitTimestamp,
}

/// Collects the columns and constants that a scan must produce, while expressions are bound against a table. Scan
/// columns are numbered in the order of their first use.
pub struct Scope<'a> {
    schema: &'a TableSchema,
    indexes: HashMap<String, Vec<usize>>,
    /// Maps the schema index of each data column in use to its index in the scan.
    numbers: HashMap<usize, usize>,
    pub columns: Vec<ScanColumn>,
    pub constants: Vec<FileConstant>,
}

impl<'a> Scope<'a> {
    pub fn new(schema: &'a TableSchema) -> Self {
        let mut indexes = HashMap::<_, Vec<_>>::new();
        for (index, field) in schema.fields.iter().enumerate() {
            indexes.entry(name_key(&field.name)).or_default().push(index);
        }
        Self {
            schema,
            indexes,
            numbers: HashMap::new(),
            columns: Vec::new(),
            constants: Vec::new(),
        }
    }

    /// Returns the table's column at schema index `index`, and adds it to the scan. `CHAR(n)` values are not padded.
    pub fn table_column(&mut self, index: usize) -> Expr {
        let field = &self.schema.fields[index];
        if self.schema.partition_columns.contains(&index) {
            return self.constant(
                FileConstant::Partition(field.clone()),
                &field.name,
                field.data_type.clone(),
            );
        }
        let of_commit =
            [FileConstant::CommitTimestamp, FileConstant::CommitVersion, FileConstant::ChangeType];
        let constant = of_commit
            .get(self.schema.fields.len() - 1 - index)
            .filter(|_| self.schema.changes.is_some());
        let Some(constant) = constant else { return self.data_column(index) };
        let value = self.constant(constant.clone(), &field.name, field.data_type.clone());
        match (constant, self.schema.changes) {
            // The rows of a change data file store their own change type.
            (FileConstant::ChangeType, Some(ChangeReader::Feed)) => {
                Expr::new(Op::Coalesce, vec![value, self.data_column(index)], DataType::String)
            }
            _ => value,
        }
    }

    fn data_column(&mut self, index: usize) -> Expr {
        let field = &self.schema.fields[index];
        let number = *self.numbers.entry(index).or_insert_with(|| {
            self.columns.push(ScanColumn::Data(field.clone()));
            self.columns.len() - 1
        });
        Expr::column(number, &field.name, field.data_type.clone())
    }

    /// Like [`Self::table_column`], but pads `CHAR(n)` values as Spark does when it reads them.
    pub fn column_as_read(&mut self, index: usize) -> Expr {
        as_read(self.table_column(index), &self.schema.fields[index])
    }

    /// Returns the schema index of the first column named `name`, in any letter case.
    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.indexes.get(&name_key(name))?.first().copied()
    }

    /// Returns expressions for the row id and the row commit version, or none if the table does not track rows.
    pub fn identity(&mut self) -> Result<Vec<Expr>> {
        let is_tracked = self.schema.row_tracking.is_some();
        ["row_id", "row_commit_version"]
            .into_iter()
            .filter(|_| is_tracked)
            .map(|name| self.metadata(name))
            .collect()
    }

    /// Returns the log's own text for the partition column at schema index `index`, without a cast.
    pub fn partition_text(&mut self, index: usize) -> Expr {
        let field = &self.schema.fields[index];
        let constant = FileConstant::PartitionText(field.physical_name.clone());
        self.constant(constant, &field.name, DataType::String)
    }

    /// Returns expressions for a row's commit version and change type, in a read of changes.
    pub fn change(&mut self) -> [Expr; 2] {
        [
            self.constant(FileConstant::CommitVersion, "commit_version", DataType::Long),
            self.constant(FileConstant::ChangeType, "change_type", DataType::String),
        ]
    }

    /// Returns an expression for the id of the row's file within the job.
    pub fn file_number(&mut self) -> Expr {
        self.constant(FileConstant::Number, "file_number", DataType::Long)
    }

    /// Narrows the scan's columns to the struct fields that `expressions` read. Fails if what remains has a type that
    /// Weir does not support.
    pub fn prune_fields<'e>(&mut self, expressions: impl Iterator<Item = &'e Expr>) -> Result<()> {
        let mut paths = vec![Vec::new(); self.columns.len()];
        expressions.for_each(|expression| collect_paths(expression, Vec::new(), &mut paths));
        for (column, paths) in self.columns.iter_mut().zip(paths) {
            let ScanColumn::Data(field) = column else { continue };
            field.data_type =
                pruned(&field.data_type, &paths.iter().map(Vec::as_slice).collect::<Vec<_>>());
            if let Some(name) = field.data_type.find_unsupported() {
                return Err(Error::unsupported(format!(
                    "the type {name}, which column `{}` has. Leave the column out of the request, or have its writer use one of Spark's types",
                    field.name
                )));
            }
        }
        Ok(())
    }

    /// Returns the index of the scan column that holds each row's index in its file, and adds that column if needed.
    pub fn row_index(&mut self) -> usize {
        index_in(&mut self.columns, ScanColumn::RowIndex)
    }

    /// Whether the value is the same for every row of a file.
    pub fn is_constant(&self, value: &Expr) -> bool {
        value
            .columns()
            .iter()
            .all(|&column| matches!(self.columns[column], ScanColumn::Constant(_)))
    }

    /// Builds the scan, and returns it with the meaning of its constants. The conjuncts of `condition` that read only
    /// constants filter whole splits, and the others filter rows.
    pub fn into_scan(
        self,
        condition: Option<Expr>,
        outputs: BTreeSet<usize>,
        zone: Zone,
    ) -> (Arc<ScanPlan>, Vec<FileConstant>) {
        let (of_splits, of_rows) =
            conjuncts(condition).into_iter().partition(|part| self.is_constant(part));
        let scan = ScanPlan {
            split_filter: all_of(of_splits),
            row_filter: all_of(of_rows),
            columns: self.columns,
            outputs,
            rules: ReadRules {
                takes_nanoseconds: self.schema.takes_nanoseconds,
                ..ReadRules::new(zone)
            },
        };
        (Arc::new(scan), self.constants)
    }

    /// Whether `column`, in lower case, is `_metadata` or one of row tracking's materialized columns.
    fn is_identity(&self, column: &str) -> bool {
        let stored = self
            .schema
            .row_tracking
            .iter()
            .flat_map(|tracking| [&tracking.id_column, &tracking.commit_version_column]);
        column == "_metadata" || stored.flatten().any(|name| name_key(name) == column)
    }

    fn generated(&mut self, column: ScanColumn, name: &str, data_type: DataType) -> Expr {
        Expr::column(index_in(&mut self.columns, column), name, data_type)
    }

    fn constant(&mut self, constant: FileConstant, name: &str, data_type: DataType) -> Expr {
        let number = index_in(&mut self.constants, constant);
        self.generated(ScanColumn::Constant(number), name, data_type)
    }

    /// Returns a field of Spark's `_metadata` column. `row_id` and `row_commit_version` fail without row tracking.
    pub fn metadata(&mut self, name: &str) -> Result<Expr> {
        let tracking = || {
            self.schema.row_tracking.as_ref().ok_or_else(|| {
                let message =
                    format!("`_metadata.{name}` needs a table with delta.enableRowTracking = true");
                Error::spark("FIELD_NOT_FOUND", message)
            })
        };
        let (stored, default) = match name {
            "row_index" => return Ok(self.generated(ScanColumn::RowIndex, name, DataType::Long)),
            "file_path" => return Ok(self.constant(FileConstant::Path, name, DataType::String)),
            "file_name" => return Ok(self.constant(FileConstant::Name, name, DataType::String)),
            "file_size" => return Ok(self.constant(FileConstant::Size, name, DataType::Long)),
            "row_id" => {
                let stored = &tracking()?.id_column;
                let base = self.constant(FileConstant::BaseRowId, "base_row_id", DataType::Long);
                let args = vec![base, self.metadata("row_index")?];
                (stored, Expr::new(Op::Arithmetic(Arithmetic::Add), args, DataType::Long))
            }
            "row_commit_version" => (
                &tracking()?.commit_version_column,
                self.constant(
                    FileConstant::DefaultRowCommitVersion,
                    "default_row_commit_version",
                    DataType::Long,
                ),
            ),
            _ => {
                return Err(Error::spark(
                    "FIELD_NOT_FOUND",
                    format!("`_metadata` has no field `{name}`. It has {METADATA_FIELDS}"),
                ));
            }
        };
        let Some(stored) = stored else { return Ok(default) };
        let stored = self.generated(
            ScanColumn::Data(Field::new(stored, DataType::Long)),
            stored,
            DataType::Long,
        );
        Ok(Expr::new(Op::Coalesce, vec![stored, default], DataType::Long))
    }
}

impl Columns for Scope<'_> {
    fn resolve(&mut self, path: &[String]) -> Result<(Expr, Field, usize)> {
        let keys: Vec<_> = path.iter().map(|part| name_key(part)).collect();
        let first = path.first().map_or("", String::as_str);
        match (self.indexes.get(&name_key(first)).map(Vec::as_slice), keys.as_slice()) {
            (Some(&[index]), _) => {
                Ok((self.table_column(index), self.schema.fields[index].clone(), 1))
            }
            (None, [column, ..]) if self.schema.changes.is_some() && self.is_identity(column) => {
                Err(Error::spark(
                    "UNSUPPORTED_FEATURE.CHANGELOG_METADATA_COLUMN",
                    format!(
                        "`{}` is internal to a read of changes, and cannot be named",
                        path.join("`.`")
                    ),
                ))
            }
            (None, [column, name, ..]) if column == "_metadata" => {
                let value = self.metadata(name)?;
                Ok((value.clone(), Field::new(name, value.data_type), 2))
            }
            (None, [column]) if column == "_metadata" => Err(Error::unsupported(format!(
                "`_metadata` as a whole. Name one of its fields: {METADATA_FIELDS}"
            ))),
            (Some(_), _) => Err(Error::spark(
                "AMBIGUOUS_REFERENCE",
                format!("several columns are named `{first}`"),
            )),
            (None, _) => Err(unresolved(&self.schema.fields, first)),
        }
    }
}

/// Returns the index of the first field named `name`, in any letter case.
pub fn index_of(fields: &[Field], name: &str) -> Option<usize> {
    let key = name_key(name);
    fields.iter().position(|field| name_key(&field.name) == key)
}

/// Returns Spark's error for an unknown column, which suggests the nearest names in `fields`.
pub fn unresolved(fields: &[Field], name: &str) -> Error {
    Error::spark(
        "UNRESOLVED_COLUMN.WITH_SUGGESTION",
        format!("there is no column `{name}`. {}", suggest(fields, name)),
    )
}

/// Returns the index of `item`, after appending it if it is new.
fn index_in<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|known| *known == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}

/// Adds to `paths`, for each scan column, the paths of the struct fields that `expression` reads. An empty path means
/// the whole column. `below` is the path that is read from the expression's own result.
pub(crate) fn collect_paths<'a>(
    expression: &'a Expr,
    mut below: Vec<&'a str>,
    paths: &mut [Vec<Vec<&'a str>>],
) {
    match (&expression.op, expression.args.as_slice()) {
        (Op::Column { index, .. }, _) => paths[*index].push(below),
        (Op::Field(name), [parent]) => {
            below.insert(0, name);
            collect_paths(parent, below, paths);
        }
        (_, args) => args.iter().for_each(|arg| collect_paths(arg, Vec::new(), paths)),
    }
}

fn pruned(data_type: &DataType, paths: &[&[&str]]) -> DataType {
    match data_type {
        _ if paths.iter().any(|path| path.is_empty()) => data_type.clone(),
        DataType::Array(element) => DataType::Array(pruned(element, paths).into()),
        DataType::Struct(fields) => {
            let read = |field: &Field| {
                let below: Vec<_> = paths
                    .iter()
                    .filter_map(|path| path.strip_prefix(&[field.name.as_str()]))
                    .collect();
                (!below.is_empty())
                    .then(|| Field { data_type: pruned(&field.data_type, &below), ..field.clone() })
            };
            DataType::Struct(fields.iter().filter_map(read).collect())
        }
        _ => data_type.clone(),
    }
}

/// Flattens nested ANDs into their operands, in order.
pub fn conjuncts(condition: Option<Expr>) -> Vec<Expr> {
    match condition {
        Some(Expr { op: Op::And, args, .. }) => {
            args.into_iter().flat_map(|arg| conjuncts(Some(arg))).collect()
        }
        other => other.into_iter().collect(),
    }
}

/// Joins conditions with AND. Returns `None` if there are none.
pub fn all_of(mut conjuncts: Vec<Expr>) -> Option<Expr> {
    if conjuncts.len() > 1 {
        Some(Expr::new(Op::And, conjuncts, DataType::Boolean))
    } else {
        conjuncts.pop()
    }
}
