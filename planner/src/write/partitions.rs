//! Preserves the log's text (its "spelling") of a partition value for rows that stay in their partition.
//!
//! One value can have many spellings, and readers group files by the text. Also, each reader interprets a timestamp
//! without a zone in its own zone, so respelling such a value would change it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryViewArray};
use weir_engine::expr::{Cast, CastMode, Comparison, Expr, Op};
use weir_engine::time::Zone;
use weir_engine::types::{DataType, Field};
use weir_engine::write::{Route, partition_text};

use super::Target;
use super::zoned::is_unassigned;
use crate::actions::Values;
use crate::scope::Scope;
use crate::sql::{Builder, distant_zones, literal};
use crate::{DataFile, Error, Result};

impl Target {
    /// Returns, for each partition column, an expression for the text that the log has for the row's file.
    pub fn logged_spellings(&self, scope: &mut Scope<'_>) -> Vec<Expr> {
        self.schema.partition_columns.iter().map(|&index| scope.partition_text(index)).collect()
    }

    /// Returns, for each partition column, the `logged` text where `row` has the same value as `old`, and else NULL.
    pub fn kept_spellings(
        &self,
        logged: &[Expr],
        row: &[Expr],
        old: &[Expr],
        build: Builder<'_>,
    ) -> Result<Vec<Expr>> {
        let kept = |(&index, text): (&usize, &Expr)| {
            if is_unassigned(&row[index], &old[index]) {
                return Ok(text.clone());
            }
            // 0.0 and -0.0 are equal as numbers but are different partitions, so floats are compared as text.
            let [new, old] =
                [&row[index], &old[index]].map(|value| match value.data_type.is_floating() {
                    true => build.lazy().cast(value.clone(), &DataType::String),
                    false => Ok(value.clone()),
                });
            let stays = build.lazy().compare(Comparison::NullSafeEqual, new?, old?)?;
            let args = vec![stays, text.clone(), literal::null_of(&DataType::String)];
            Ok(Expr::new(Op::Case, args, DataType::String))
        };
        self.schema.partition_columns.iter().zip(logged).map(kept).collect()
    }

    /// Returns `row` as readers will see it once it is written with these `spellings`.
    pub fn as_spelled(&self, row: &[Expr], old: &[Expr], spellings: &[Expr]) -> Vec<Expr> {
        let mut row = row.to_vec();
        for (&index, text) in self.schema.partition_columns.iter().zip(spellings) {
            if !is_unassigned(&row[index], &old[index]) {
                let (value, name) = (row[index].clone(), &self.schema.fields[index].name);
                let moves = Expr::new(Op::IsNull, vec![text.clone()], DataType::Boolean);
                let args = vec![moves, self.as_stored(name, value.clone()), value];
                row[index] = Expr::new(Op::Case, args, old[index].data_type.clone());
            }
        }
        row
    }

    /// Makes new files spell each partition value as `files` do, for a command that does not track which file a row
    /// came from. Fails if a logged timestamp has no zone and the request names none.
    pub fn spell_as(&mut self, files: &[DataFile], zone: &Zone) -> Result<()> {
        let of_column = |field| self.spellings_in(files, field, zone);
        let known = self.data.partitions.iter().map(of_column).collect::<Result<Arc<[_]>>>()?;
        for layout in [&mut self.data, &mut self.changes] {
            Arc::make_mut(layout).known_spellings = known.clone();
        }
        Ok(())
    }

    fn spellings_in(
        &self,
        files: &[DataFile],
        field: &Field,
        zone: &Zone,
    ) -> Result<HashMap<String, String>> {
        let logged =
            files.iter().filter_map(|file| file.add.partition_values.get(&field.physical_name));
        let logged: BTreeSet<&str> = logged.filter_map(Option::as_deref).collect();
        let texts: ArrayRef = Arc::new(BinaryViewArray::from_iter_values(&logged));
        let read = |zone| {
            Cast { mode: CastMode::PartitionValue, zone }.apply(
                &texts,
                &DataType::String,
                &field.data_type,
            )
        };
        let [west, east] = distant_zones()?.map(read);
        if !self.has_zone && west? != east? {
            return Err(Error::unsupported(format!(
                "guessing the time zone of the partition column `{}`, which the log spells without one. \
                 Pass the --time-zone in which the table is written",
                field.name
            )));
        }
        let (values, mut known) = (read(zone.clone())?, HashMap::new());
        for (row, text) in logged.into_iter().enumerate() {
            known.extend(partition_text(field, &values, row)?.map(|own| (own, text.to_owned())));
        }
        Ok(known)
    }
}

/// Makes a route write its rows under these spellings, one for each partition column.
pub fn spelled(mut route: Route, spellings: &[Expr]) -> Route {
    route.columns.truncate(route.columns.len() - spellings.len());
    route.columns.extend_from_slice(spellings);
    route
}

/// A set of partitions, compared by their typed values, so that all spellings of a value are the same partition.
#[derive(Debug, Clone)]
pub struct PartitionSet {
    fields: Vec<Field>,
    zone: Zone,
    members: HashSet<Vec<Option<String>>>,
}

impl PartitionSet {
    /// Collects partitions from their values in the log. `zone` applies to timestamps that name no time zone.
    pub fn new<'a>(
        target: &Target,
        zone: Zone,
        members: impl Iterator<Item = &'a Values>,
    ) -> Result<Self> {
        let mut set =
            Self { fields: target.data.partitions.clone(), zone, members: HashSet::new() };
        set.members = members.map(|values| set.key(values)).collect::<Result<_>>()?;
        Ok(set)
    }

    /// Whether the log's `values` name one of these partitions. Fails if one cannot be parsed as its column's type.
    pub fn contains(&self, values: &Values) -> Result<bool> {
        Ok(self.members.contains(&self.key(values)?))
    }

    fn key(&self, values: &Values) -> Result<Vec<Option<String>>> {
        let cast = Cast { mode: CastMode::PartitionValue, zone: self.zone.clone() };
        let respelled = |field: &Field| {
            respelled(values.get(&field.physical_name).and_then(Option::as_deref), field, &cast)
        };
        self.fields.iter().map(respelled).collect()
    }
}

/// Parses a partition value with `cast`, and returns Weir's own spelling of it. `None` stands for NULL.
pub fn respelled(text: Option<&str>, field: &Field, cast: &Cast) -> Result<Option<String>> {
    let text: ArrayRef = Arc::new(BinaryViewArray::from_iter([text]));
    Ok(partition_text(field, &cast.apply(&text, &DataType::String, &field.data_type)?, 0)?)
}
