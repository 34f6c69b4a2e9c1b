//! Options whose values are pairs, as in `--property NAME=VALUE`.

use std::collections::BTreeMap;

use crate::error::{Error, Result};

pub(super) type Pair = (String, String);

/// Parses `NAME=VALUE`, splitting at the first `=` outside backticks. Only the name is trimmed.
pub(super) fn pair(text: &str) -> Result<Pair, &'static str> {
    let mut is_quoted = false;
    let parts = text.split_once(|letter| {
        is_quoted ^= letter == '`';
        letter == '=' && !is_quoted
    });
    let (name, value) = parts
        .filter(|(name, _)| !name.trim().is_empty())
        .ok_or("it needs a name, = and a value")?;
    Ok((name.trim().into(), value.into()))
}

/// Collects the pairs into a map. A name may be repeated only with the same value.
pub(super) fn unique(pairs: &[Pair]) -> Result<BTreeMap<String, String>> {
    let mut map = BTreeMap::new();
    for (name, value) in pairs {
        if map.insert(name.clone(), value.clone()).is_some_and(|earlier| earlier != *value) {
            return Err(Error::Usage(format!("{name} is given twice, with different values")));
        }
    }
    Ok(map)
}
