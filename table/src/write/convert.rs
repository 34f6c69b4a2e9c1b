//! Runs `convert`.

use std::sync::Arc;

use weir_engine::storage::{Listed, is_draft};
use weir_host::location::Root;
use weir_planner::commit::LogHead;
use weir_planner::{Convert, ConvertRequest, Request};

use super::Planned;
use super::drafts::Drafts;
use super::guard::is_probe;
use super::job::Job;
use crate::source::open_parquet;
use crate::spot::Spot;
use crate::{AsOf, Error, Result, Session, Table};

/// The marker folders of formats whose own log says which files are live. Their Parquet files can hold dead rows.
const OTHER_FORMATS: [(&str, &str); 3] = [
    ("_spark_metadata", "a Spark streaming sink"),
    (".hoodie", "a Hudi table"),
    ("_weir_autocdc", "an AutoCDC target that has lost its log"),
];

/// Plans to turn a folder of Parquet files into a Delta table in place. There is nothing to do if it is one already.
pub(super) fn plan(
    location: &str,
    request: &Request,
    options: &ConvertRequest,
    session: Session,
) -> Result<Planned> {
    let spot = Spot::find(location, &session.context.storage)?;
    // A conversion that was killed can leave a log that has no commit.
    let is_table = || match Table::open(location, AsOf::Latest, &session) {
        Err(Error::NotATable { .. }) => Ok(false),
        table => table.map(|table| table.version().is_some()),
    };
    let idle = Planned::Idle("the folder is a Delta table already");
    if spot.is_table && is_table()? {
        return Ok(idle);
    }
    if let Some(table) = crate::source::table_of_partition(&spot.location, &session)? {
        return Err(Error::Options(format!(
            "{location} cannot be converted: it is a partition of the Delta table {table}"
        )));
    }
    let root = Root::new(&spot.location);
    let listed = match data_files(&root, &session) {
        Ok(listed) => listed,
        // A rival may have converted it meanwhile.
        Err(_) if is_table().unwrap_or(false) => return Ok(idle),
        Err(cause) => {
            return Err(Error::Options(format!("{location} cannot be converted: {cause}")));
        }
    };
    let mut source = open_parquet(&listed, &[], &session)?;
    for (file, listed) in source.files.iter_mut().zip(&listed) {
        file.add.path = root.relative(&listed.location).unwrap_or_default().into();
        file.add.modification_time = listed.millis();
    }
    let convert =
        Convert::new(request, options, &source.schema.fields, source.files, root.as_str())?;
    let session =
        session.with_storage(Arc::new(Drafts::new(session.context.storage.clone(), true)));
    Ok(Job::new(convert.job()?, None, request, session).planned(root, LogHead::default()))
}

/// Lists every file that is not hidden, since VACUUM would later delete any that the table left out. Fails if the
/// folder has a link, or belongs to another table format.
fn data_files(root: &Root, session: &Session) -> Result<Vec<Listed>, String> {
    let tree = session.context.storage.walk(&root.join("")).map_err(|error| error.to_string())?;
    let steps = |location: &str| {
        Vec::from_iter(root.relative(location).unwrap_or_default().split('/').map(String::from))
    };
    let is_hidden = |location: &str| {
        steps(location).iter().any(|name| {
            is_draft(name)
                || name.starts_with('.')
                || (name.starts_with('_') && !name.contains('='))
        })
    };
    for file in tree.files.iter().filter(|file| !is_draft(file.name()) && !is_probe(file.name())) {
        let steps = steps(&file.location);
        let format =
            OTHER_FORMATS.iter().find(|(mark, _)| steps[0] == *mark).map(|(_, format)| *format);
        let format =
            format.or(steps.contains(&"_delta_log".into()).then_some("a Delta table inside it"));
        let is_vectors = file.name().starts_with("deletion_vector_") || steps[0] == "_change_data";
        if let Some(format) = format.or(is_vectors.then_some("a Delta table that has lost its log"))
        {
            return Err(format!(
                "{} belongs to {format}, so not every Parquet file need hold live rows",
                file.location
            ));
        }
    }
    if let Some(link) = tree.links.iter().find(|link| !is_hidden(link)) {
        return Err(format!("{link} is a link"));
    }
    // Hadoop marks a folder in an object store with an empty file.
    let is_mark = |file: &Listed| {
        file.size == 0 && (file.location.ends_with('/') || file.location.ends_with("_$folder$"))
    };
    let files: Vec<_> = tree
        .files
        .into_iter()
        .filter(|file| !is_hidden(&file.location) && !is_mark(file))
        .collect();
    if files.is_empty() { Err("it is no folder of Parquet files".into()) } else { Ok(files) }
}
