//! The functions that Weir knows, by name. Any other is refused.

mod dates;
mod encodings;
mod general;
mod maths;
mod regexes;
mod strings;

use arrow::array::AsArray;
use arrow::datatypes::Int32Type;
use weir_engine::expr::{CastMode, Expr, Function, Op};
use weir_engine::types::DataType;

pub use dates::Interval;

use super::build::Builder;
use super::literal;
use crate::schema::ddl::atomic_type;
use crate::{Error, Result};

/// The functions that cast their argument to the type of the same name.
const CASTS: &str =
    "boolean tinyint smallint int bigint float double decimal string binary date timestamp";

type Family = (&'static str, fn(UnboundCall<'_>) -> Result<Expr>);

const FAMILIES: [Family; 7] = [
    (general::NAMES, general::bind),
    (strings::NAMES, strings::bind),
    (maths::NAMES, maths::bind),
    (dates::NAMES, dates::bind),
    (regexes::NAMES, regexes::bind),
    (encodings::NAMES, encodings::bind),
    (CASTS, cast),
];

/// A known function with its arguments, which are bound but not yet cast.
pub struct UnboundCall<'a> {
    pub name: &'static str,
    pub args: Vec<Expr>,
    pub build: Builder<'a>,
}

fn known() -> impl Iterator<Item = (&'static str, Family)> {
    FAMILIES
        .into_iter()
        .flat_map(|family| family.0.split_whitespace().map(move |name| (name, family)))
}

impl<'a> Builder<'a> {
    /// Builds a call of the function `name`, in lower case. An unknown function is refused before `args` is called.
    pub fn call(self, name: &str, args: impl FnOnce() -> Result<Vec<Expr>>) -> Result<Expr> {
        let Some((name, (_, bind))) = known().find(|(known, _)| *known == name) else {
            return Err(Error::unsupported(format!(
                "the function `{name}`. The manual's page on expressions lists those that it knows"
            )));
        };
        bind(UnboundCall { name, args: args()?, build: self })
    }
}

impl UnboundCall<'_> {
    /// The error for a name that a family lists and does not bind.
    fn unbound(&self) -> Error {
        weir_engine::Error::Internal(format!("the function {} is not bound", self.name)).into()
    }

    fn wrong_count(&self) -> Error {
        let message = format!("{} cannot take {} arguments", self.name, self.args.len());
        Error::spark("WRONG_NUM_ARGS.WITHOUT_SUGGESTION", message)
    }

    fn take<const N: usize>(&mut self) -> Result<[Expr; N]> {
        let error = self.wrong_count();
        std::mem::take(&mut self.args).try_into().map_err(|_| error)
    }

    /// Appends `default` as the last of `count` arguments, if the call omits it.
    fn or_last(mut self, count: usize, default: Expr) -> Self {
        if self.args.len() + 1 == count {
            self.args.push(default);
        }
        self
    }

    /// Builds the call, with the arguments implicitly cast to `parameters`. Fails if their number is wrong.
    fn apply(self, function: Function, parameters: &[DataType], result: DataType) -> Result<Expr> {
        if self.args.len() != parameters.len() {
            return Err(self.wrong_count());
        }
        let args = self
            .args
            .into_iter()
            .zip(parameters)
            .map(|(arg, wanted)| self.build.expect(arg, wanted));
        self.build.node(Op::Function(function, self.name), args.collect::<Result<_>>()?, result)
    }

    /// Removes the argument at index `index`, and returns it as a `data_type`. Fails unless it is a constant.
    fn constant(&mut self, index: usize, data_type: &DataType) -> Result<Expr> {
        if index >= self.args.len() {
            return Err(self.wrong_count());
        }
        let value = self.build.expect(self.args.remove(index), data_type)?;
        if value.as_literal().is_none() {
            return Err(Error::unsupported(format!(
                "{} with {value} where it takes a constant",
                self.name
            )));
        }
        Ok(value)
    }

    /// Removes a constant string argument, and returns its value. `None` if it is NULL.
    fn constant_text(&mut self, index: usize) -> Result<Option<String>> {
        Ok(literal::as_text(&self.constant(index, &DataType::String)?))
    }

    /// Removes a constant INT argument, and returns its value. `None` if it is NULL.
    fn constant_int(&mut self, index: usize) -> Result<Option<i32>> {
        let constant = self.constant(index, &DataType::Int)?;
        Ok(constant
            .as_literal()
            .and_then(|value| value.as_primitive::<Int32Type>().iter().next()?))
    }

    fn first_type(&self) -> DataType {
        self.args.first().map_or(DataType::Void, |arg| arg.data_type.clone())
    }
}

fn cast(mut call: UnboundCall<'_>) -> Result<Expr> {
    let [value] = call.take()?;
    let data_type = atomic_type(call.name).unwrap_or(DataType::Void);
    call.build.explicit_cast(value, &data_type, CastMode::Ansi)
}

#[test]
fn the_manual_lists_every_function() {
    let manual = include_str!("../../../../docs/expressions.md");
    let missing: Vec<_> = known()
        .map(|(name, _)| name)
        .filter(|name| !manual.contains(&format!("`{name}`")))
        .collect();
    assert_eq!(missing, [""; 0]);
}
