//! Finds where a command writes: a table, or a folder that may become one.

use weir_host::location::Root;
use weir_host::vacancy;
use weir_planner::Request;

use crate::spot::Spot;
use crate::{AsOf, Error, Result, Session, Table};

/// Opens the table that `request` changes. Fails if the request names another table's id.
pub(super) fn open(
    location: &str,
    as_of: AsOf,
    request: &Request,
    session: &Session,
) -> Result<Table> {
    Table::open(location, as_of, session)?.expecting(request.commit.table_id.as_deref())
}

/// Returns the root of `location` and its table, which is `None` for a new or empty folder. Fails for anything else.
pub(super) fn find(
    location: &str,
    as_of: AsOf,
    request: &Request,
    session: &Session,
) -> Result<(Root, Option<Table>)> {
    if request.commit.table_id.is_some() {
        let table = open(location, as_of, request, session)?;
        return Ok((table.root.clone(), Some(table)));
    }
    let storage = &*session.context.storage;
    let spot = Spot::find(location, &session.context.storage)?;
    let root = Root::new(&spot.location);
    if !spot.is_table && spot.lack_of_file(storage).is_none() {
        return Err(Error::Options(format!("{location} is a file, and a table is a folder")));
    }
    let table = match Table::at(location, spot, as_of, session) {
        Err(Error::NotATable { .. }) if as_of == AsOf::Latest => {
            match vacancy::check(&root, storage) {
                Ok(()) => return Ok((root, None)),
                // A rival may have created the table meanwhile.
                Err(refusal) => {
                    Table::open(location, AsOf::Latest, session).map_err(|_| refusal)?
                }
            }
        }
        table => table?,
    };
    Ok((root, Some(table)))
}

/// Returns the error for creating a table that already exists. `advice` is a sentence that ends the message.
pub(super) fn exists(location: &str, advice: &str) -> Error {
    let message = format!("{location} is a table already. {advice}");
    weir_engine::Error::spark("DELTA_PATH_EXISTS", message).into()
}
