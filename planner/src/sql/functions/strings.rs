//! The string functions' parameters and defaults.

use weir_engine::expr::{Expr, Function, StringFunction};
use weir_engine::types::DataType::{self, Binary, Boolean, Int, String};

use super::UnboundCall;
use crate::sql::literal;
use crate::{Error, Result};

/// The names of the functions that [`bind`] handles, separated by spaces.
pub const NAMES: &str = "ascii btrim char_length character_length concat concat_ws contains endswith \
    initcap instr lcase left len length locate lower lpad ltrim octet_length position repeat replace \
    reverse right rpad rtrim split_part startswith substr substring substring_index translate trim \
    ucase upper";

/// Binds a call of one of [`NAMES`].
pub fn bind(mut call: UnboundCall<'_>) -> Result<Expr> {
    let (name, count, binary) = (call.name, call.args.len(), call.first_type() == Binary);
    let text = |text: &str| literal::bytes(text.as_bytes(), String);
    let first = if binary { Binary } else { String };
    let (function, parameters, result): (_, &[DataType], _) = match name {
        "ascii" => (StringFunction::Ascii, &[String], Int),
        "btrim" | "trim" | "ltrim" | "rtrim" => {
            if name != "btrim" {
                call.args.reverse();
            }
            call = call.or_last(2, text(" "));
            (
                StringFunction::Trim { left: name != "rtrim", right: name != "ltrim" },
                &[String, String],
                String,
            )
        }
        "concat" if count == 0 => return Ok(text("")),
        "concat" => {
            let all_binary = call.args.iter().all(|arg| arg.data_type == Binary);
            (StringFunction::Concat, &vec![String; count], if all_binary { Binary } else { String })
        }
        "concat_ws" => (StringFunction::ConcatWs, &vec![String; count.max(1)], String),
        "contains" => (StringFunction::Contains, &[String, String], Boolean),
        "endswith" => (StringFunction::EndsWith, &[String, String], Boolean),
        "initcap" => (StringFunction::InitCap, &[String], String),
        "instr" if count != 2 => return Err(call.wrong_count()),
        "instr" | "locate" | "position" => {
            if name == "instr" {
                call.args.reverse();
            }
            call = call.or_last(3, literal::int(1));
            // Spark returns 0 for a NULL start.
            if let Some(start) = call.args.pop_if(|_| count == 3) {
                let start = call.build.expect(start, &Int)?;
                let unknown = call.build.is_null(start.clone())?;
                call.args.push(start);
                let build = call.build;
                let found = call.apply(
                    Function::Strings(StringFunction::Locate),
                    &[String, String, Int],
                    Int,
                )?;
                return build.case(vec![(unknown, literal::int(0))], found);
            }
            (StringFunction::Locate, &[String, String, Int], Int)
        }
        "lcase" | "lower" => (StringFunction::Lower, &[String], String),
        "left" if count != 2 => return Err(call.wrong_count()),
        "left" => {
            call.args.insert(1, literal::int(1));
            (StringFunction::Substring, &[String, Int, Int], first)
        }
        "lpad" | "rpad" if binary => {
            return Err(Error::unsupported(format!("{name} of a binary value")));
        }
        "lpad" | "rpad" => {
            call = call.or_last(3, text(" "));
            (StringFunction::Pad { left: name == "lpad" }, &[String, Int, String], String)
        }
        "repeat" => (StringFunction::Repeat, &[String, Int], String),
        "replace" => {
            call = call.or_last(3, text(""));
            (StringFunction::Replace, &[String, String, String], String)
        }
        "reverse" => (StringFunction::Reverse, &[String], String),
        "right" => (StringFunction::Right, &[String, Int], String),
        "split_part" => (StringFunction::SplitPart, &[String, String, Int], String),
        "startswith" => (StringFunction::StartsWith, &[String, String], Boolean),
        "substr" | "substring" => {
            call = call.or_last(3, literal::int(i32::MAX));
            (StringFunction::Substring, &[String, Int, Int], first)
        }
        "substring_index" => (StringFunction::SubstringIndex, &[String, String, Int], String),
        "translate" => (StringFunction::Translate, &[String, String, String], String),
        "ucase" | "upper" => (StringFunction::Upper, &[String], String),
        "char_length" | "character_length" | "len" | "length" if !binary => {
            (StringFunction::Length, &[String], Int)
        }
        "char_length" | "character_length" | "len" | "length" | "octet_length" => {
            (StringFunction::OctetLength, &[String], Int)
        }
        _ => return Err(call.unbound()),
    };
    call.apply(Function::Strings(function), parameters, result)
}
