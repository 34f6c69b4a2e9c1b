//! Plans MERGE: binds its ON condition and its clauses, and turns what its tasks did into a transaction.

mod clauses;
mod evolve;
mod implied;
mod job;
mod names;
mod on;
mod result;

use weir_engine::expr::Expr;
use weir_engine::write::{Clause, Route};

use crate::definition::check_unique_names;
use crate::edit::{OldRow, RowChange};
use crate::scope::Scope;
use crate::sql::{Builder, Clock, When};
use crate::write::Target;
use crate::{CommitOptions, MergeRequest, Request, Result, Schema, TableSchema, TableState};
use clauses::outlines;
use names::{Outline, Sides};
use on::On;

/// A planned MERGE.
#[derive(Debug)]
pub struct Merge {
    /// The table before the command. `target` is the table after it.
    old: TableState,
    target: Target,
    source: TableSchema,
    /// The number of columns in the target's scan. `width` also counts the source's columns, which follow them.
    target_width: usize,
    width: usize,
    on: On,
    /// The unbound clauses, in statement order.
    outlines: Vec<Outline>,
    /// The MATCHED and the NOT MATCHED BY SOURCE clauses.
    changes: Vec<RowChange>,
    /// The bound clauses, in statement order.
    clauses: Vec<Clause>,
    /// The route that rewrites touched files. `None` if deletion vectors retire the rows, or if the MERGE only inserts.
    rewrite: Option<Route>,
    /// The indexes of the identity columns whose values an INSERT generates.
    numbered: Vec<usize>,
    clock: Clock,
    commit: CommitOptions,
}

/// Everything that a MERGE may read from the target. These columns are numbered before any expression is bound, so that
/// the source's columns can be numbered after them.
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
    /// Plans a MERGE into the table at `root`. Fails if the table is not writable, or if ON or a clause is invalid.
    /// `evolved` is the table's state after the command, from a host that has evolved the schema itself.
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

    /// Whether ON has an equality that can serve as a join key. If not, every target row is tested against every source
    /// row.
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
