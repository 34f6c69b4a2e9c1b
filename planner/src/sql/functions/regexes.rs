//! The functions that take a regular expression, which must be a constant.

use weir_engine::expr::{Expr, Function, JavaRegex, Regexes};
use weir_engine::types::DataType::{self, Boolean, Int, String};

use super::UnboundCall;
use crate::sql::build::check_copies;
use crate::sql::literal;
use crate::{Error, Result};

/// The names of the functions that [`bind`] handles, separated by spaces.
pub const NAMES: &str = "regexp regexp_extract regexp_like regexp_replace rlike split";

/// Binds a call of one of [`NAMES`], and compiles its pattern. A NULL pattern makes the result NULL.
pub fn bind(call: UnboundCall<'_>) -> Result<Expr> {
    let (build, name) = (call.build, call.name);
    let (mut call, result) = match name {
        "regexp_extract" => (call.or_last(3, literal::int(1)), String),
        "regexp_replace" => (call.or_last(4, literal::int(1)), String),
        "split" => (call.or_last(3, literal::int(-1)), DataType::Array(String.into())),
        _ => (call, Boolean),
    };
    let null = || Ok(literal::null_of(&result));
    let Some(pattern) = call.constant_text(1)? else { return null() };
    let regex = JavaRegex::new(&pattern)?;
    let (function, parameters): (_, &[DataType]) = match name {
        "regexp_extract" => {
            let Some(group) = call.constant_int(1)? else { return null() };
            (Regexes::extract(regex, group)?, &[String])
        }
        "regexp_replace" => {
            let Some(replacement) = call.constant_text(1)? else { return null() };
            if call.constant_int(1)? != Some(1) {
                return Err(Error::unsupported("regexp_replace from a position"));
            }
            (Regexes::replace(regex, &replacement)?, &[String])
        }
        // An empty pattern makes Spark split between all characters, and its versions differ on what a limit does.
        "split" if pattern.is_empty() => {
            if call.constant_int(1)?.is_none_or(|limit| limit > 0) {
                return Err(Error::unsupported("split with an empty pattern and a limit"));
            }
            let [text] = call.take()?;
            check_copies(&text, 2)?;
            let characters = build.call("length", || Ok(vec![text.clone()]))?;
            call.args = vec![text, characters];
            (Regexes::split(regex), &[String, Int])
        }
        "split" => (Regexes::split(regex), &[String, Int]),
        "regexp" | "regexp_like" | "rlike" => (Regexes::test(regex), &[String]),
        _ => return Err(call.unbound()),
    };
    call.apply(Function::Regexes(function), parameters, result)
}
