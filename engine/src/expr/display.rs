//! Expressions as SQL-like text, for plans and messages.

use std::fmt::{self, Display, Formatter};

use super::{Arithmetic, CastMode, Comparison, Expr, Op};
use crate::text::spell;

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let joined = |separator: &str| {
            self.args.iter().map(Self::to_string).collect::<Vec<_>>().join(separator)
        };
        match &self.op {
            Op::Column { name, .. } => f.write_str(name),
            Op::Literal(value) => f.write_str(&spell(value, 0, &self.data_type)),
            Op::Field(name) => write!(f, "{}.{name}", joined("")),
            Op::Element => write!(f, "{}]", joined("[")),
            Op::Cast(cast) if matches!(cast.mode, CastMode::Ansi | CastMode::Lossless) => {
                write!(f, "cast({} AS {})", joined(""), self.data_type)
            }
            Op::Cast(cast) if cast.mode == CastMode::Legacy => {
                write!(f, "ansi_off(cast({} AS {}))", joined(""), self.data_type)
            }
            Op::Cast(_) => write!(f, "try_cast({} AS {})", joined(""), self.data_type),
            Op::Compare(op) => write!(f, "({})", joined(&format!(" {op} "))),
            Op::Arithmetic(op) => write!(f, "({})", joined(&format!(" {op} "))),
            Op::LegacyArithmetic(op) => write!(f, "ansi_off({})", joined(&format!(" {op} "))),
            Op::And => write!(f, "({})", joined(" AND ")),
            Op::Or => write!(f, "({})", joined(" OR ")),
            Op::Not => write!(f, "(NOT {})", joined("")),
            Op::IsNull => write!(f, "({} IS NULL)", joined("")),
            Op::In(set) => {
                let values = self.args.iter().flat_map(|arg| {
                    (0..set.values.len()).map(|row| spell(&set.values, row, &arg.data_type))
                });
                let values: Vec<_> = values.chain(set.has_null.then(|| "NULL".into())).collect();
                write!(f, "({} IN ({}))", joined(""), values.join(", "))
            }
            Op::Like { .. } => write!(f, "({})", joined(" LIKE ")),
            Op::Negate => write!(f, "(-{})", joined("")),
            Op::Coalesce => write!(f, "coalesce({})", joined(", ")),
            Op::Case => {
                f.write_str("CASE")?;
                self.args.chunks(2).try_for_each(|branch| match branch {
                    [condition, result] => write!(f, " WHEN {condition} THEN {result}"),
                    _ => write!(f, " ELSE {} END", branch[0]),
                })
            }
            Op::Extreme { greatest: true } => write!(f, "greatest({})", joined(", ")),
            Op::Extreme { greatest: false } => write!(f, "least({})", joined(", ")),
            Op::Construct => write!(f, "{}({})", self.data_type, joined(", ")),
            Op::Rebuild(_) => write!(f, "cast({} AS {})", joined(""), self.data_type),
            Op::AllParts => write!(f, "all({})", joined("")),
            Op::Hint => {
                // Only what is tested, since a list of keys can be long.
                let mut tested = self;
                while matches!(tested.op, Op::Hint | Op::Or | Op::In(_)) && !tested.args.is_empty()
                {
                    tested = &tested.args[0];
                }
                write!(f, "skipping by {tested}")
            }
            Op::HasKey(_) => write!(f, "in_keys({})", joined(", ")),
            Op::Size => write!(f, "size({})", joined("")),
            Op::Store(_) => f.write_str(&joined("")),
            Op::Function(_, name) => write!(f, "{name}({})", joined(", ")),
        }
    }
}

impl Display for Comparison {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Equal => "=",
            Self::NotEqual => "<>",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
            Self::NullSafeEqual => "<=>",
        })
    }
}

impl Display for Arithmetic {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::IntegralDivide => "div",
            Self::Remainder => "%",
            Self::PositiveRemainder => "pmod",
        })
    }
}
