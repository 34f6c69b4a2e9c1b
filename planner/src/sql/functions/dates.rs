//! The functions of dates and times, and the intervals that can be added to them.

use std::sync::Arc;

use arrow::array::TimestampMicrosecondArray;
use weir_engine::expr::{Arithmetic, CastMode, DatePattern, Dates, Expr, Function, TimePart};
use weir_engine::time::{MICROS_PER_DAY, MICROS_PER_SECOND, Zone};
use weir_engine::types::DataType::{self, Date, Int, Timestamp, TimestampNtz};
use weir_engine::types::Decimal;

use super::UnboundCall;
use crate::sql::build::Builder;
use crate::sql::literal;
use crate::{Error, Result};

/// The names of the functions that [`bind`] handles, separated by spaces.
pub const NAMES: &str = "add_months current_date current_timestamp date_add date_diff date_format \
    date_sub date_trunc dateadd datediff day dayofmonth dayofweek dayofyear hour last_day make_date \
    minute month now quarter second timestamp_micros timestamp_millis to_date to_timestamp trunc \
    try_to_timestamp unix_timestamp weekday weekofyear year";

/// Binds a call of one of [`NAMES`], in the session's time zone. The last match arm handles `year`, `quarter`, `month`,
/// `day` and `dayofmonth`.
pub fn bind(mut call: UnboundCall<'_>) -> Result<Expr> {
    let (build, name) = (call.build, call.name);
    let (function, parameters, result): (_, &[DataType], _) = match name {
        "add_months" => (Dates::AddMonths, &[Date, Int], Date),
        "current_date" | "current_timestamp" | "now" => {
            let [] = call.take()?;
            let now = TimestampMicrosecondArray::from(vec![build.clock.now])
                .with_data_type(Timestamp.to_arrow());
            return build.cast(
                Expr::literal(Arc::new(now), Timestamp),
                if name == "current_date" { &Date } else { &Timestamp },
            );
        }
        "date_add" | "dateadd" | "date_sub" => {
            let [date, days] = call.take()?;
            let days = if days.data_type.is_numeric() { days } else { build.expect(days, &Int)? };
            let op = if name == "date_sub" { Arithmetic::Subtract } else { Arithmetic::Add };
            return build.arithmetic(op, build.expect(date, &Date)?, days);
        }
        "date_diff" | "datediff" => (Dates::Difference, &[Date, Date], Int),
        "date_format" => {
            let Some(pattern) = call.constant_text(1)? else {
                return build.cast(literal::null(), &DataType::String);
            };
            let format = Dates::Format(DatePattern::new(&pattern)?, build.clock.zone.clone());
            (format, &[Timestamp], DataType::String)
        }
        "date_trunc" | "trunc" => return truncate(call),
        "hour" | "minute" | "second" => {
            if call.first_type() != TimestampNtz {
                call = through_instant(call)?;
            }
            (Dates::Part(unit(name).unwrap_or(TimePart::Second)), &[TimestampNtz], Int)
        }
        "last_day" => (Dates::LastDay, &[Date], Date),
        "make_date" => (Dates::MakeDate, &[Int, Int, Int], Date),
        "timestamp_micros" | "timestamp_millis" => {
            let counts = call.first_type();
            if !counts.is_integral() && counts != DataType::Void {
                let message = format!("{name} takes an integer, and not {counts}");
                return Err(Error::spark("DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE", message));
            }
            let unit = if name == "timestamp_millis" { 1000 } else { 1 };
            (Dates::FromEpoch(unit), &[DataType::Long], Timestamp)
        }
        "to_date" | "to_timestamp" | "try_to_timestamp" | "unix_timestamp"
            if call.args.len() == 2 =>
        {
            let time = parse(call)?;
            let is_whole = name.ends_with("to_timestamp");
            return if is_whole { Ok(time) } else { build.call(name, || Ok(vec![time])) };
        }
        "try_to_timestamp" => {
            let [value] = call.take()?;
            return build.explicit_cast(value, &Timestamp, CastMode::Try);
        }
        "to_date" => return build.call("date", || Ok(call.args)),
        "to_timestamp" => return build.call("timestamp", || Ok(call.args)),
        "unix_timestamp" if call.first_type().is_datetime() => {
            // Going through a decimal truncates towards zero, unlike a direct cast of the timestamp.
            let seconds = DataType::Decimal(Decimal::new(20, 6));
            let seconds = build.cast(build.call("timestamp", || Ok(call.args))?, &seconds)?;
            return build.cast(seconds, &DataType::Long);
        }
        "unix_timestamp" => {
            return Err(Error::unsupported("unix_timestamp of anything but a date or a time"));
        }
        "dayofweek" => (Dates::Part(TimePart::DayOfWeek), &[Date], Int),
        "dayofyear" => (Dates::Part(TimePart::DayOfYear), &[Date], Int),
        "weekday" => (Dates::Part(TimePart::Weekday), &[Date], Int),
        "weekofyear" => (Dates::Part(TimePart::Week), &[Date], Int),
        "dayofmonth" => (Dates::Part(TimePart::Day), &[Date], Int),
        _ => (Dates::Part(unit(name).ok_or_else(|| call.unbound())?), &[Date], Int),
    };
    call.apply(Function::Dates(function), parameters, result)
}

/// Casts the argument to TIMESTAMP first, as Spark does. That shifts a local time that a clock change skipped.
fn through_instant(mut call: UnboundCall<'_>) -> Result<UnboundCall<'_>> {
    let [value] = call.take()?;
    Ok(UnboundCall { args: vec![call.build.expect(value, &Timestamp)?], ..call })
}

fn unit(name: &str) -> Option<TimePart> {
    Some(match name.to_lowercase().as_str() {
        "year" | "yyyy" | "yy" => TimePart::Year,
        "quarter" => TimePart::Quarter,
        "month" | "mon" | "mm" => TimePart::Month,
        "week" => TimePart::Week,
        "day" | "dd" => TimePart::Day,
        "hour" => TimePart::Hour,
        "minute" => TimePart::Minute,
        "second" => TimePart::Second,
        "millisecond" => TimePart::Fraction(3),
        "microsecond" => TimePart::Fraction(6),
        _ => return None,
    })
}

/// Binds `trunc` or `date_trunc`. As in Spark, an unknown unit makes the result NULL.
fn truncate(mut call: UnboundCall<'_>) -> Result<Expr> {
    let (index, data_type) = if call.name == "trunc" { (1, Date) } else { (0, Timestamp) };
    let part = call.constant_text(index)?.as_deref().and_then(unit);
    let suits = |part: &TimePart| {
        data_type == Timestamp
            || matches!(part, TimePart::Year | TimePart::Quarter | TimePart::Month | TimePart::Week)
    };
    let Some(part) = part.filter(suits) else {
        return call.build.cast(literal::null(), &data_type);
    };
    let function = Function::Dates(Dates::Truncate(part, call.build.clock.zone.clone()));
    call.apply(function, std::slice::from_ref(&data_type), data_type.clone())
}

/// Binds the parsing of a string into a TIMESTAMP by a pattern. A date or a timestamp argument ignores the pattern.
fn parse(mut call: UnboundCall<'_>) -> Result<Expr> {
    let (build, fails) = (call.build, call.name != "try_to_timestamp");
    let Some(pattern) = call.constant_text(1)? else {
        return build.cast(literal::null(), &Timestamp);
    };
    if call.first_type().is_datetime() {
        return build.call("timestamp", || Ok(call.args));
    }
    let (pattern, zone) = (DatePattern::for_reading(&pattern)?, build.clock.zone.clone());
    call.apply(
        Function::Dates(Dates::Parse { pattern, zone, fails }),
        &[DataType::String],
        Timestamp,
    )
}

/// An interval that is a whole number of one unit, such as 3 days.
#[derive(Clone, Copy)]
pub struct Interval {
    months: i64,
    micros: i64,
    within_a_day: bool,
}

impl Interval {
    /// Parses text such as `-3 days`. The unit is any of Spark's, from year to microsecond.
    pub fn parse(text: &str) -> Option<Self> {
        let [count, unit] = text.split_whitespace().collect::<Vec<_>>().try_into().ok()?;
        let (count, unit) = (i64::from(count.parse::<i32>().ok()?), unit.to_lowercase());
        let (months, micros) = match unit.strip_suffix('s').unwrap_or(&unit) {
            "year" => (12, 0),
            "month" => (1, 0),
            "week" => (0, 7 * MICROS_PER_DAY),
            "day" => (0, MICROS_PER_DAY),
            "hour" => (0, 3600 * MICROS_PER_SECOND),
            "minute" => (0, 60 * MICROS_PER_SECOND),
            "second" => (0, MICROS_PER_SECOND),
            "millisecond" => (0, 1000),
            "microsecond" => (0, 1),
            _ => return None,
        };
        let within_a_day = micros % MICROS_PER_DAY != 0;
        Some(Self { months: months * count, micros: count.checked_mul(micros)?, within_a_day })
    }

    /// Returns the length in milliseconds, or `None` for months and years, which have no fixed length.
    pub fn millis(self) -> Option<i64> {
        (self.months == 0).then_some(self.micros / 1000)
    }

    pub fn negated(self) -> Self {
        Self { months: -self.months, micros: -self.micros, ..self }
    }

    /// Builds `value + interval` for a date or a timestamp. A date becomes a TIMESTAMP if the unit is less than a day.
    pub fn add_to(self, value: Expr, build: Builder<'_>) -> Result<Expr> {
        let (data_type, zone) = match &value.data_type {
            Date if !self.within_a_day => {
                return build.cast(self.add_to(build.cast(value, &TimestampNtz)?, build)?, &Date);
            }
            Date | Timestamp => (Timestamp, build.clock.zone.clone()),
            TimestampNtz => (TimestampNtz, Zone::utc()),
            other => {
                return Err(Error::unsupported(format!(
                    "adding an interval to {value}, which is {other}"
                )));
            }
        };
        let shift = Dates::Shift { months: self.months, micros: self.micros, zone };
        UnboundCall { name: "add_interval", args: vec![value], build }.apply(
            Function::Dates(shift),
            std::slice::from_ref(&data_type),
            data_type.clone(),
        )
    }
}
