//! Plans a read of a table's changes, from a range or from a cursor.

use weir_host::Commits;
use weir_planner::changes::{Changes, RangeOptions};
use weir_planner::{ChangesRequest, DataFile, Request};

use crate::{Cursor, Result, Table};

/// Plans the read, and returns the cursor to advance afterwards if the request names one.
pub(crate) fn plan(
    table: &Table,
    request: &Request,
    changes: &ChangesRequest,
) -> Result<(Changes, Option<Cursor>)> {
    let (log, storage) = (table.delta()?, &*table.session.context.storage);
    let table_id = log.state()?.metadata.id;
    let open = |location: &String| Cursor::open(location, &table_id, log.number(), storage);
    let (cursor, position) = changes.cursor.as_ref().map(open).transpose()?.unzip();
    Ok((plan_from(position, table, request, changes)?, cursor))
}

/// Plans the read from a cursor's `position`, which is `None` if there is no cursor. `Some(Some(version))` resumes
/// after that version. `Some(None)` is a new cursor: unless the request has a start, it reads the whole table as
/// inserts.
pub(crate) fn plan_from(
    position: Option<Option<u64>>,
    table: &Table,
    request: &Request,
    changes: &ChangesRequest,
) -> Result<Changes> {
    let (log, root, context) = (table.delta()?, &table.root, &table.session.context);
    let (metadata, latest, options) =
        (log.state()?.metadata, log.number(), RangeOptions::new(changes, &request.zone()?)?);
    let commits = Commits::list(root, latest, metadata, context)?;
    let is_snapshot = position == Some(None) && !options.has_start();
    let versions = match position.flatten() {
        Some(read) => read + 1..=latest,
        None if is_snapshot => latest..=latest,
        None => options.versions(&commits)?,
    };
    context.metrics.versions.get_or_init(|| versions.clone().into_inner());
    let mut history = commits.history(versions, |version| log.metadata_at(version))?;
    if is_snapshot {
        history.insert_only(table.files(true)?);
    }
    let locate = |file: &mut DataFile| {
        Ok(root.resolve(&file.add.path).map(|location| file.location = location)?)
    };
    Ok(Changes::new(request, changes, history, locate)?)
}
