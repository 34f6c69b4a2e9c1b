//! Looks struct fields up by name, and pads `CHAR(n)` values as they are read.

use weir_engine::expr::{Expr, Function, Op, StringFunction};
use weir_engine::types::{DataType, Field, StringRule, name_key, quoted};

use super::nested::parts_of;
use crate::{Error, Result};

const SUGGESTIONS: usize = 5;

/// Extracts the field `name`, in any letter case, from a struct or from each struct in an array. Returns the expression
/// and the field's declaration.
pub fn struct_field(parent: Expr, name: &str) -> Result<(Expr, Field)> {
    let (element, in_array) = match &parent.data_type {
        DataType::Array(element) => (element.as_ref(), true),
        other => (other, false),
    };
    let DataType::Struct(fields) = element else {
        let message = format!("{parent} is {}, so it has no field `{name}`", parent.data_type);
        return Err(Error::spark("INVALID_EXTRACT_BASE_FIELD_TYPE", message));
    };
    let mut found = fields.iter().filter(|field| name_key(&field.name) == name_key(name));
    let field = match (found.next(), found.next()) {
        (Some(field), None) => field.clone(),
        (None, _) => {
            return Err(Error::spark(
                "FIELD_NOT_FOUND",
                format!("{parent} has no field `{name}`. {}", suggest(fields, name)),
            ));
        }
        _ => {
            return Err(Error::spark(
                "AMBIGUOUS_REFERENCE_TO_FIELDS",
                format!("{parent} has several fields named `{name}`"),
            ));
        }
    };
    let data_type = if in_array {
        DataType::Array(field.data_type.clone().into())
    } else {
        field.data_type.clone()
    };
    Ok((Expr::new(Op::Field(field.name.clone()), vec![parent], data_type), field))
}

/// Returns a sentence for an error message, which suggests the names nearest to `wanted`.
pub fn suggest(fields: &[Field], wanted: &str) -> String {
    let mut names: Vec<_> = fields.iter().map(|field| &field.name).collect();
    names.sort_by_cached_key(|name| strsim::levenshtein(&name_key(name), &name_key(wanted)));
    let names: Vec<_> = names.iter().take(SUGGESTIONS).map(|name| quoted(name)).collect();
    format!("Did you mean one of {}?", names.join(", "))
}

/// Pads every `CHAR(n)` in `value`, at any depth. Spark pads on read, since another writer may not have padded.
pub fn as_read(value: Expr, field: &Field) -> Expr {
    padded(&value, field).unwrap_or(value)
}

/// `None` when nothing in the value needs padding.
fn padded(value: &Expr, field: &Field) -> Option<Expr> {
    let owners: Vec<_> = match (&value.data_type, &field.string_rule) {
        (DataType::String, StringRule::Char(length)) => {
            return Some(pad_char(value.clone(), *length));
        }
        (DataType::Struct(fields), _) => fields.iter().map(Some).collect(),
        (DataType::Array(_), _) => vec![Some(field)],
        (DataType::Map(..), _) => vec![None, Some(field)],
        _ => return None,
    };
    let parts = parts_of(&value.data_type);
    let changed: Vec<_> =
        parts.iter().zip(owners).map(|(part, owner)| padded(part, owner?)).collect();
    changed.iter().any(Option::is_some).then(|| {
        let parts = changed.into_iter().zip(parts).map(|(changed, part)| changed.unwrap_or(part));
        Expr::new(Op::Rebuild(parts.collect()), vec![value.clone()], value.data_type.clone())
    })
}

/// Builds an expression that pads a string with trailing spaces to `length` characters.
pub fn pad_char(value: Expr, length: usize) -> Expr {
    let pad = Op::Function(Function::Strings(StringFunction::PadChar(length)), "pad_char");
    Expr::new(pad, vec![value], DataType::String)
}
