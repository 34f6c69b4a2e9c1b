//! The rows that the merge works on: data columns, and then *slots*, which are flat columns for AutoCDC's bookkeeping.

use std::sync::Arc;

use weir_engine::autocdc::{AbsentField, MergePlan, Role, Slot, SourceKind};
use weir_engine::expr::{Expr, Op};
use weir_engine::types::{DataType, Field, name_key};

use super::arguments::{AutoCdcOptions, Chosen};
use super::columns::{
    END, METADATA, RECORD_START, RESERVED_PREFIX, START, UPSERT_SEQUENCE, VERSION_MAP,
    is_orderable, is_own, kind_of, version_map,
};
use super::{Envelope, Existing, Record};
use crate::scope::index_of;
use crate::sql::{literal, struct_field};
use crate::target_record::ColumnChoice;
use crate::{Error, Result};

/// The slots' column names, without [`RESERVED_PREFIX`]. Hidden state files store the slots up to and including `role`,
/// under these names.
const SLOT_NAMES: [&str; 8] =
    ["start", "end", "sequence", "version_map", "role", "file", "position", "row_id"];

/// Expressions for some of the layout's slots.
pub type Slots = Vec<(Slot, Expr)>;

/// The row layout that events and stored rows share in the merge.
#[derive(Debug, Clone)]
pub struct MergeLayout {
    pub plan: Arc<MergePlan>,
    /// The target's data columns, followed by the slots.
    pub fields: Arc<[Field]>,
    /// Whether rows may inherit earlier values in any column. See `Record::inherits`.
    pub inherits: bool,
    scd: u8,
}

impl MergeLayout {
    /// `target` is the target's schema after the batch, with AutoCDC's added columns. `continued` is `None` if the
    /// history starts with this batch. Fails if a key or a tracked column cannot be compared.
    pub fn new(
        target: &[Field],
        chosen: &Chosen,
        arguments: &AutoCdcOptions,
        continued: Option<&Existing>,
    ) -> Result<Self> {
        let (scd, sequence) = kind_of(target)
            .ok_or_else(|| Error::Schema(format!("`{METADATA}` is not as AutoCDC makes it")))?;
        let own: Arc<[Field]> = target.iter().filter(|field| is_own(field, scd)).cloned().collect();
        let by_name: std::collections::HashMap<_, usize> =
            own.iter().map(|field| name_key(&field.name)).zip(0..).collect();
        let indexes = |names: &Vec<String>| {
            names
                .iter()
                .filter_map(|name| by_name.get(&name_key(name)).copied())
                .collect::<Vec<_>>()
        };
        let (keys, tracked) = (indexes(&chosen.keys), chosen.tracked.as_ref().map(indexes));
        let mut compared = keys.iter().chain(tracked.iter().flatten()).map(|&index| &own[index]);
        if let Some(Field { name, data_type, .. }) =
            compared.find(|field| !is_orderable(&field.data_type))
        {
            let message = format!(
                "`{name}` is {data_type}, whose values cannot be compared. It can be neither a key nor tracked"
            );
            return Err(Error::spark("DATATYPE_MISMATCH.INVALID_ORDERING_TYPE", message));
        }
        let types = [
            sequence,
            sequence,
            sequence,
            &version_map(),
            &DataType::Byte,
            &DataType::Long,
            &DataType::Long,
            &DataType::Long,
        ];
        let slots = SLOT_NAMES.iter().zip(types).map(|(name, data_type)| {
            Field::new(format!("{RESERVED_PREFIX}{name}"), data_type.clone())
        });
        let fields = own.iter().cloned().chain(slots).collect();
        let ignore_null = chosen.ignore_null.as_ref().map(indexes);
        let lacking = indexes(&chosen.lacking.iter().map(|field| field.name.clone()).collect());
        let absent = lacking
            .into_iter()
            .filter(|column| !ignore_null.iter().flatten().any(|ignored| ignored == column))
            .map(|column| AbsentField { path: Vec::new(), column, present_in: Vec::new() });
        let absent = absent.collect();
        let record = continued.and_then(|old| old.record.as_ref());
        // A snapshot's NULLs are real values, but stored rows with later sequences may inherit from the snapshot.
        let has_inherited = |record: &Record| {
            let ignores_null = record
                .ignore_null
                .as_ref()
                .is_some_and(|own| *own != ColumnChoice::Only(Vec::new()));
            record.inherits || (ignores_null && arguments.source == SourceKind::Snapshot)
        };
        let inherits =
            arguments.envelope == Some(Envelope::Debezium) || record.is_some_and(has_inherited);
        let is_kept = |column: &usize| {
            inherits
                && !keys.contains(column)
                && !ignore_null.iter().flatten().any(|own| own == column)
        };
        let keeps_null = Vec::from_iter((0..own.len()).filter(is_kept));
        let ignore_null = match inherits {
            true => Some([ignore_null.unwrap_or_default(), keeps_null.clone()].concat()),
            false => ignore_null,
        };
        let plan = MergePlan {
            fields: own,
            keys,
            tracked,
            absent,
            keeps_null,
            source: arguments.source,
            snapshots: Arc::default(),
            ignore_null,
            sequence_type: sequence.clone(),
            is_order_declared: arguments.declares_order()?,
            on_tie: arguments.on_tie,
            has_lost_rows: continued.is_some_and(Existing::has_lost_rows),
            source_files: Vec::new(),
        };
        Ok(Self { plan: plan.into(), fields, inherits, scd })
    }

    /// Returns the columns that hidden state files store: the data columns, and the slots up to the role.
    pub fn state_fields(&self) -> &[Field] {
        &self.fields[..=self.plan.column(Slot::Role)]
    }

    pub fn column(&self, index: usize) -> Expr {
        Expr::column(index, &self.fields[index].name, self.fields[index].data_type.clone())
    }

    pub fn slot(&self, slot: Slot) -> Expr {
        self.column(self.plan.column(slot))
    }

    /// Builds a row of this layout from its data columns and some slots. The other slots are NULL.
    pub fn row(&self, own: Vec<Expr>, slots: Slots) -> Vec<Expr> {
        let empty = self.fields[own.len()..].iter().map(|field| literal::null_of(&field.data_type));
        let mut row: Vec<_> = own.into_iter().chain(empty).collect();
        slots.into_iter().for_each(|(slot, value)| row[self.plan.column(slot)] = value);
        row
    }

    /// Splits a target row into its data columns and its slots. `row` has a value for each field of `target`.
    pub fn take_apart(&self, target: &[Field], row: Vec<Expr>) -> Result<(Vec<Expr>, Slots)> {
        let column = |name| {
            index_of(target, name)
                .map(|index| row[index].clone())
                .ok_or_else(|| Error::Schema(format!("it lacks `{name}`")))
        };
        let part = |name| Ok::<_, Error>(struct_field(column(METADATA)?, name)?.0);
        let mut slots = match self.scd {
            1 => vec![(Slot::Sequence, part(UPSERT_SEQUENCE)?)],
            _ => vec![
                (Slot::Start, column(START)?),
                (Slot::End, column(END)?),
                (Slot::Sequence, part(RECORD_START)?),
                (Slot::VersionMap, part(VERSION_MAP)?),
            ],
        };
        slots.push((Slot::Role, role(Role::Visible)));
        Ok((
            row.into_iter()
                .zip(target)
                .filter(|(_, field)| is_own(field, self.scd))
                .map(|(value, _)| value)
                .collect(),
            slots,
        ))
    }

    /// Builds a target row from the layout's columns, with a value for each field of `target`. This is the inverse of
    /// [`Self::take_apart`].
    pub fn put_together(&self, target: &[Field]) -> Vec<Expr> {
        let mut own = (0..).map(|index| self.column(index));
        target
            .iter()
            .filter_map(|field| {
                if is_own(field, self.scd) { own.next() } else { Some(self.added_value(field)) }
            })
            .collect()
    }

    fn added_value(&self, field: &Field) -> Expr {
        let slots = [
            (START, Slot::Start),
            (END, Slot::End),
            (RECORD_START, Slot::Sequence),
            (UPSERT_SEQUENCE, Slot::Sequence),
            (VERSION_MAP, Slot::VersionMap),
        ];
        match (
            slots.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(&field.name)),
            &field.data_type,
        ) {
            (Some((_, slot)), _) => self.slot(slot),
            (None, DataType::Struct(parts)) if field.name.eq_ignore_ascii_case(METADATA) => {
                Expr::new(
                    Op::Construct,
                    parts.iter().map(|part| self.added_value(part)).collect(),
                    field.data_type.clone(),
                )
            }
            (None, other) => literal::null_of(other),
        }
    }
}

/// Returns `role` as a literal for the role slot.
pub fn role(role: Role) -> Expr {
    Expr::literal(Arc::new(arrow::array::Int8Array::from(vec![role as i8])), DataType::Byte)
}
