//! The place that a command writes to: a table, or a folder that may become one.

use weir_host::location::Root;
use weir_host::vacancy;

use crate::storage::Spot;
use crate::{AsOf, Error, Result, Session, Table};

/// The table at `location`, or `None` for a folder that is new or empty. Any other is refused.
pub(super) fn find(
    location: &str,
    as_of: AsOf,
    session: &Session,
) -> Result<(Root, Option<Table>)> {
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

/// The error of a command that only creates. `advice` is a sentence.
pub(super) fn exists(location: &str, advice: &str) -> Error {
    let message = format!("{location} is a table already. {advice}");
    weir_engine::Error::spark("DELTA_PATH_EXISTS", message).into()
}
