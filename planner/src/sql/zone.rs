//! Tells whether an expression's value depends on the session's time zone.

use weir_engine::expr::{Dates, Expr, Function, Op};
use weir_engine::time::{MICROS_PER_DAY, Zone};
use weir_engine::types::DataType;

use super::nested::part_types;
use super::{Builder, Clock};
use crate::Result;

/// Two zones that are more than a day apart, so that no instant has the same date in both.
pub fn distant_zones() -> Result<[Zone; 2]> {
    Ok([Zone::parse("-12:00")?, Zone::parse("+13:45")?])
}

/// Whether the value of the expression that `bind` builds may depend on the time zone. Binding folds constants, which
/// hides their use of the zone, so the expression is bound in two zones and the results are compared.
pub fn depends_on_zone(now: i64, bind: impl Fn(Builder<'_>) -> Result<Expr>) -> Result<bool> {
    let [west, east] =
        distant_zones()?.map(|zone| bind(Builder::new(&Clock { now, ..Clock::start(zone) })));
    Ok(may_differ(&west?, &east?))
}

fn may_differ(west: &Expr, east: &Expr) -> bool {
    let any = |west: &[Expr], east: &[Expr]| {
        west.len() != east.len() || west.iter().zip(east).any(|(west, east)| may_differ(west, east))
    };
    if let Some((west, east)) = local_operands(west).zip(local_operands(east)) {
        return any(west, east);
    }
    let is_instant = west.data_type == DataType::Timestamp;
    let own = match (&west.op, &east.op, west.args.as_slice()) {
        (Op::Literal(west), Op::Literal(east), _) => west != east,
        (Op::In(west), Op::In(east), _) => format!("{west:?}") != format!("{east:?}"),
        (Op::Rebuild(west), Op::Rebuild(east), _) => any(west, east),
        (Op::Cast(_), _, [from]) => {
            crosses_zone(&from.data_type, &west.data_type)
                || crosses_zone(&west.data_type, &from.data_type)
        }
        (Op::Function(Function::Dates(Dates::Format(..)), _), ..) => true,
        (Op::Function(Function::Dates(Dates::Parse { pattern, .. }), _), ..) => {
            !pattern.has_offset()
        }
        (Op::Function(Function::Dates(Dates::Truncate(..)), _), ..) => is_instant,
        (Op::Function(Function::Dates(Dates::Shift { months, micros, .. }), _), ..) => {
            is_instant && (*months != 0 || micros / MICROS_PER_DAY != 0)
        }
        _ => false,
    };
    own || any(&west.args, &east.args)
}

/// If `expression` converts a local time to an instant and straight back in the same zone, as formatting a date does,
/// returns the operands of the inner conversion. The zone cancels out in such an expression.
fn local_operands(expression: &Expr) -> Option<&[Expr]> {
    let [instant] = &expression.args[..] else { return None };
    let is_local = match &expression.op {
        Op::Cast(_) => matches!(expression.data_type, DataType::Date | DataType::TimestampNtz),
        Op::Function(Function::Dates(Dates::Format(pattern, _)), _) => !pattern.has_offset(),
        _ => false,
    };
    let was_local = match (&instant.op, &instant.args[..]) {
        (Op::Cast(_), [date]) => date.data_type == DataType::Date,
        (Op::Function(Function::Dates(Dates::Parse { pattern, .. }), _), _) => {
            !pattern.has_offset() && expression.data_type == DataType::Date
        }
        _ => false,
    };
    (is_local && was_local).then_some(&instant.args)
}

fn crosses_zone(instants: &DataType, local: &DataType) -> bool {
    matches!(local, DataType::String | DataType::Date | DataType::TimestampNtz)
        && (*instants == DataType::Timestamp
            || part_types(instants).iter().any(|part| crosses_zone(part, local)))
}
