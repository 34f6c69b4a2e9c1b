//! Which properties a user may set, and to what. Weir sets only what Delta would accept.

use super::table::ValueForm::{self, Flag, OneOf};
use super::table::{SETTINGS, Treatment};
use super::{after_prefix, matches};
use crate::properties::PROTECTED_BEFORE;
use crate::{Error, Result};

/// Delta properties that a user may set although Weir's writes ignore them. [`SETTINGS`] has no value form for these.
const IGNORED: [(&str, ValueForm); 7] = [
    ("delta.isolationLevel", OneOf(&["Serializable", "WriteSerializable"])),
    ("delta.minReaderVersion", OneOf(&["1", "2", "3"])),
    ("delta.minWriterVersion", OneOf(&["1", "2", "3", "4", "5", "6", "7"])),
    ("delta.autoOptimize.optimizeWrite", Flag),
    ("delta.enableVariantShredding", Flag),
    ("delta.enableFullRetentionRollback", Flag),
    ("delta.checkpointRetentionDuration", ValueForm::Duration),
];

/// Properties that writers maintain, and users may not change. A wrong value would corrupt the table.
const INTERNAL: [&str; 5] = [
    "delta.columnMapping.maxColumnId",
    "delta.inCommitTimestampEnablement*",
    "delta.rowTracking.*",
    "delta.rowTrackingSuspended",
    PROTECTED_BEFORE,
];

/// Whether writers maintain this property, so that a user may neither set nor unset it.
pub(crate) fn is_internal(key: &str) -> bool {
    INTERNAL.iter().any(|pattern| matches(pattern, key))
}

/// Checks that a user may set `key` to `value`, and returns the key in Delta's letter case. A key that does not start
/// with `delta.` is the user's own, and may have any value.
pub(crate) fn settable_key(key: &str, value: &str) -> Result<String> {
    if after_prefix(key, "delta.").is_none() {
        return Ok(key.into());
    }
    if is_internal(key) {
        let message = format!("writers set the property {key} themselves");
        return Err(Error::spark("DELTA_CANNOT_MODIFY_TABLE_PROPERTY", message));
    }
    let obeyed = SETTINGS.iter().filter_map(|(key, treatment, _)| match treatment {
        Treatment::Obeyed(valid) if !key.ends_with('*') => Some((*key, *valid)),
        _ => None,
    });
    let settable: Vec<_> = obeyed.chain(IGNORED).collect();
    let Some(&(key, valid)) = settable.iter().find(|(known, _)| known.eq_ignore_ascii_case(key))
    else {
        return Err(unknown(key, settable.iter().map(|(known, _)| *known)));
    };
    if valid.admits(value) {
        return Ok(key.into());
    }
    let form = valid.description();
    Err(Error::Request(format!("the property {key} cannot be '{value}'. It must be {form}")))
}

fn unknown<'a>(key: &str, settable: impl Iterator<Item = &'a str>) -> Error {
    let row = SETTINGS.iter().find(|(pattern, ..)| matches(pattern, key));
    if let Some((_, Treatment::Refused(_) | Treatment::RefusedWithoutSpark, reason)) = row {
        return Error::unsupported(format!("setting the property {key}: {reason}"));
    }
    let nearest = settable
        .min_by_key(|known| strsim::levenshtein(&known.to_lowercase(), &key.to_lowercase()));
    let message =
        format!("Weir knows no property {key}. Did you mean {}?", nearest.unwrap_or_default());
    Error::spark("DELTA_UNKNOWN_CONFIGURATION", message)
}
