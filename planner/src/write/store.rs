//! Casts a value to its column's type, as Delta does under the ANSI store assignment policy.

use weir_engine::expr::{Cast, CastMode, Expr, Op};
use weir_engine::types::{DataType, Field, name_key};

use crate::scope::index_of;
use crate::sql::nested::{field_of, part_types, parts_of, rebuild, same_shape};
use crate::sql::{Builder, literal};
use crate::{Error, Result};

/// Casts `value` to the type `to`. Struct fields are matched by name, and both types must have the same ones. `column`
/// names the destination in error messages.
pub fn store(value: Expr, to: &DataType, column: &str, build: Builder<'_>) -> Result<Expr> {
    let (from, convert) =
        (value.data_type.clone(), |part, to: &DataType| store(part, to, column, build));
    match (&from, to) {
        _ if from == *to => Ok(value),
        (DataType::Struct(given), DataType::Struct(wanted)) => {
            let by_name = |whole: &Expr| {
                let find = |wanted: &Field| {
                    given.iter().find(|given| name_key(&given.name) == name_key(&wanted.name))
                };
                let parts =
                    wanted.iter().map(|wanted| Some(field_of(whole.clone(), find(wanted)?)));
                parts.collect::<Option<Vec<_>>>().filter(|_| given.len() == wanted.len()).ok_or_else(|| {
                    let message = format!("{from} cannot be stored in `{column}`, which is {to}: their fields' names differ");
                    Error::spark("DELTA_UPDATE_SCHEMA_MISMATCH_EXPRESSION", message)
                })
            };
            rebuild(value, by_name(&Expr::column(0, "struct", from.clone()))?, to, convert)
        }
        _ if same_shape(&from, to) => rebuild(value, parts_of(&from), to, convert),
        _ => {
            let narrows = is_exact_number(to) && from != DataType::Void && !Cast::widens(&from, to);
            let cast = build.cast(value, to)?;
            Ok(if narrows || build.implicit_casts == CastMode::Lossless {
                Expr::new(Op::Store(column.into()), vec![cast], to.clone())
            } else {
                cast
            })
        }
    }
}

/// Like [`store`], but a struct may lack fields of `to`, which become NULL. Its extra fields are dropped.
pub fn conform(value: Expr, to: &DataType, column: &str, build: Builder<'_>) -> Result<Expr> {
    let (from, convert) =
        (value.data_type.clone(), |part, to: &DataType| conform(part, to, column, build));
    match (&from, to) {
        _ if from == *to => Ok(value),
        (DataType::Struct(given), DataType::Struct(wanted)) => {
            let whole = Expr::column(0, "struct", from.clone());
            let part = |field: &Field| {
                index_of(given, &field.name)
                    .map_or(literal::null(), |index| field_of(whole.clone(), &given[index]))
            };
            rebuild(value, wanted.iter().map(part).collect(), to, convert)
        }
        _ if same_shape(&from, to) => rebuild(value, parts_of(&from), to, convert),
        (DataType::Void, _) => Ok(literal::null_of(to)),
        _ => store(value, to, column, build),
    }
}

fn is_exact_number(data_type: &DataType) -> bool {
    data_type.as_decimal().is_some() || part_types(data_type).iter().any(is_exact_number)
}
