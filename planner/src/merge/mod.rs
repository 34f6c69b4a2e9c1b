//! Plans MERGE: binds its ON condition and its clauses, and turns what its tasks did into a transaction.

mod clauses;
mod evolve;
mod implied;
mod job;
mod names;
mod on;
mod result;

use weir_engine::edit::Clause;
use weir_engine::expr::Expr;
use weir_engine::write::Route;

use crate::definition::check_unique_names;
use crate::edit::{OldRow, RowChange};
use crate::scope::Scope;
use crate::sql::{Builder, Clock, When};
use crate::write::Target;
use crate::{CommitOptions, MergeRequest, Request, Result, Schema, TableSchema, TableState};
use clauses::{Outline, outlines};
use names::Sides;
use on::On;

/// A planned MERGE.
#[derive(Debug)]
pub struct Merge {
    /// The table as the command found it, and as it will be.
    old: TableState,
    target: Target,
    source: TableSchema,
    /// How many columns the target's scan has, and how many there are with the source's after them.
    target_width: usize,
    width: usize,
    on: On,
    /// One for each clause, by its number.
    outlines: Vec<Outline>,
    /// The MATCHED and the NOT MATCHED BY SOURCE clauses.
    changes: Vec<RowChange>,
    /// All clauses, by their numbers.
    clauses: Vec<Clause>,
    /// `None` when deletion vectors retire the rows.
    rewrite: Option<Route>,
    /// The places of the identity columns whose values an INSERT generates.
    numbered: Vec<usize>,
    clock: Clock,
    commit: CommitOptions,
}

/// Everything that a MERGE may read of the target. Its columns get their numbers before any is named, so
/// that the source's can follow them.
struct TargetScan<'a> {
    scope: Scope<'a>,
    row: OldRow,
    file: Expr,
    position: Expr,
}

impl<'a> TargetScan<'a> {
    fn new(target: &'a Target) -> Result<Self> {
        let mut scope = Scope::new(&target.schema);
        let row = OldRow::read(target, &mut scope)?;
        let (file, position) = (scope.file_number(), scope.metadata("row_index")?);
        scope.prune_fields(row.values.iter())?;
        Ok(Self { scope, row, file, position })
    }
}

impl Merge {
    /// `evolved` is the table's state after the command, from a host that has evolved the schema itself.
    /// `root` is the location of the table's folder.
    pub fn new(
        request: &Request,
        options: &MergeRequest,
        source: &TableSchema,
        (old, evolved): (TableState, Option<TableState>),
        root: &str,
    ) -> Result<Self> {
        let ((on, texts), aliases) = (options.statement()?, options.aliases()?);
        check_unique_names(&Schema::of_fields(&source.fields))?;
        let outlines = outlines(&texts)?;
        let state = match evolved {
            None if options.evolve => evolve::table_after(&outlines, aliases[0], source, &old)?,
            evolved => evolved.unwrap_or_else(|| old.clone()),
        };
        let (target, clock) = (Target::new(request, state, root)?, request.clock()?);
        let (scan, build) = (TargetScan::new(&target)?, Builder::new(&clock));
        let (before, target_width) =
            (TableSchema::of_delta(&old.metadata)?, scan.scope.columns.len());
        let sides = Sides::new((&before, &scan.row.values), source, aliases, target_width, build)?;
        let (on, width) = (On::bind(&on, &sides, build)?, target_width + source.fields.len());

        let context = clauses::ClauseScope {
            target: &target,
            row: &scan.row,
            sides: &sides,
            evolves: options.evolve,
            build,
        };
        let bound = context.bind(&texts)?;
        let rewrites = !target.settings.deletion_vectors && !bound.changes.is_empty();
        let mut clauses = bound.inserts;
        for change in &bound.changes {
            clauses.push(scan.row.clause(change, rewrites, &target, build)?);
        }
        clauses.sort_by_key(|clause| clause.number);
        let rewrite =
            rewrites.then(|| scan.row.rewrite_route(&bound.changes, width, &target, build));
        let rewrite = rewrite.transpose()?;
        Ok(Self {
            old,
            source: source.clone(),
            target_width,
            width,
            on,
            outlines,
            changes: bound.changes,
            clauses,
            rewrite,
            numbered: bound.numbered,
            commit: request.commit.clone(),
            target,
            clock,
        })
    }

    /// Without keys, each row of the target is tested against each of the source.
    pub fn has_keys(&self) -> bool {
        !self.on.target_keys.is_empty()
    }

    fn clauses_for(&self, when: When) -> Vec<Clause> {
        let own = self.clauses.iter().filter(|clause| self.outlines[clause.number].when == when);
        own.cloned().collect()
    }

    fn has(&self, when: When) -> bool {
        self.outlines.iter().any(|clause| clause.when == when)
    }

    fn has_only(&self, when: When) -> bool {
        self.outlines.iter().all(|clause| clause.when == when)
    }
}
