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

/// `bind` builds the expression. Binding folds constants, so it is done in two zones, and compared.
pub fn depends_on_zone(now: i64, bind: impl Fn(Builder<'_>) -> Result<Expr>) -> Result<bool> {
    let [west, east] =
        distant_zones()?.map(|zone| bind(Builder::new(&Clock { now, ..Clock::start(zone) })));
    Ok(may_differ(&west?, &east?))
}

fn may_differ(west: &Expr, east: &Expr) -> bool {
    let any = |west: &[Expr], east: &[Expr]| {
        west.len() != east.len() || west.iter().zip(east).any(|(west, east)| may_differ(west, east))
    };
    // Formatting a date makes it an instant and at once a local time again, in the same zone.
    if let (Op::Cast(_), DataType::TimestampNtz, [instant], [other]) =
        (&west.op, &west.data_type, west.args.as_slice(), east.args.as_slice())
        && let (Op::Cast(_), [date]) = (&instant.op, instant.args.as_slice())
        && date.data_type == DataType::Date
    {
        return any(&instant.args, &other.args);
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
        (Op::Function(Function::Dates(Dates::Truncate(..)), _), ..) => is_instant,
        (Op::Function(Function::Dates(Dates::Shift { months, micros, .. }), _), ..) => {
            is_instant && (*months != 0 || micros / MICROS_PER_DAY != 0)
        }
        _ => false,
    };
    own || any(&west.args, &east.args)
}

fn crosses_zone(instants: &DataType, local: &DataType) -> bool {
    matches!(local, DataType::String | DataType::Date | DataType::TimestampNtz)
        && (*instants == DataType::Timestamp
            || part_types(instants).iter().any(|part| crosses_zone(part, local)))
}
