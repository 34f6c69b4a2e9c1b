//! Keeps the log's spelling of a partition's value for the rows that stay in the partition.
//!
//! One value has many spellings, and readers group files by the text. A timestamp without a zone is
//! also another instant in each reader's zone, so any other spelling would change it.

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
    /// The text that a row's file has in the log for each partition column.
    pub fn logged_spellings(&self, scope: &mut Scope<'_>) -> Vec<Expr> {
        self.schema.partition_columns.iter().map(|&place| scope.partition_text(place)).collect()
    }

    /// Each of the `logged` spellings where `row` keeps the value that it has in `old`, and else NULL.
    pub fn kept_spellings(
        &self,
        logged: &[Expr],
        row: &[Expr],
        old: &[Expr],
        build: Builder<'_>,
    ) -> Result<Vec<Expr>> {
        let kept = |(&place, text): (&usize, &Expr)| {
            if is_unassigned(&row[place], &old[place]) {
                return Ok(text.clone());
            }
            // The two zeros are equal as numbers, but are different partitions.
            let [new, old] =
                [&row[place], &old[place]].map(|value| match value.data_type.is_floating() {
                    true => build.lazy().cast(value.clone(), &DataType::String),
                    false => Ok(value.clone()),
                });
            let stays = build.lazy().compare(Comparison::NullSafeEqual, new?, old?)?;
            let args = vec![stays, text.clone(), literal::null_of(&DataType::String)];
            Ok(Expr::new(Op::Case, args, DataType::String))
        };
        self.schema.partition_columns.iter().zip(logged).map(kept).collect()
    }

    /// `row` as readers will see it once it is written with these `spellings`.
    pub fn as_spelled(&self, row: &[Expr], old: &[Expr], spellings: &[Expr]) -> Vec<Expr> {
        let mut row = row.to_vec();
        for (&place, text) in self.schema.partition_columns.iter().zip(spellings) {
            if !is_unassigned(&row[place], &old[place]) {
                let (value, name) = (row[place].clone(), &self.schema.fields[place].name);
                let moves = Expr::new(Op::IsNull, vec![text.clone()], DataType::Boolean);
                let args = vec![moves, self.as_stored(name, value.clone()), value];
                row[place] = Expr::new(Op::Case, args, old[place].data_type.clone());
            }
        }
        row
    }

    /// For a command whose rows lose track of their files: each value is spelled as `files` spell it.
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

/// Makes a route's rows keep these spellings, one for each partition column.
pub fn spelled(mut route: Route, spellings: &[Expr]) -> Route {
    route.columns.truncate(route.columns.len() - spellings.len());
    route.columns.extend_from_slice(spellings);
    route
}

/// Partitions by their typed values, so that every spelling of a value is the same partition.
#[derive(Debug, Clone)]
pub struct PartitionSet {
    fields: Vec<Field>,
    zone: Zone,
    members: HashSet<Vec<Option<String>>>,
}

impl PartitionSet {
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

/// Weir's own spelling of the partition value that `cast` reads in `text`.
pub fn respelled(text: Option<&str>, field: &Field, cast: &Cast) -> Result<Option<String>> {
    let text: ArrayRef = Arc::new(BinaryViewArray::from_iter([text]));
    Ok(partition_text(field, &cast.apply(&text, &DataType::String, &field.data_type)?, 0)?)
}
