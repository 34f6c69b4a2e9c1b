//! Adding, renaming, dropping and widening the columns of a table that has rows.

use weir_engine::types::{DataType, name_key, quoted};

use super::Redefinition;
use crate::schema::ddl::{NewColumn, Position};
use crate::schema::declared::{DEFAULT, GENERATION, INVARIANTS};
use crate::schema::widening::{widens, widens_in_place};
use crate::scope::unresolved;
use crate::settings::{CONSTRAINT_PREFIX, STATISTICS_COLUMNS, TYPE_WIDENING, after_prefix};
use crate::syntax::{named_paths, split_list, split_path};
use crate::{Error, Feature, Result, Schema, Type};

impl Redefinition<'_> {
    /// Adds a column or a struct field. Existing rows get NULL there, so it fails for a column that is NOT NULL,
    /// generated, an identity column, or has a default.
    pub fn add_column(&mut self, NewColumn { parent, column, position }: NewColumn) -> Result<()> {
        let own = Schema { columns: vec![column.clone()] };
        let is_filled = column.identity().is_some()
            || [DEFAULT, GENERATION].iter().any(|key| column.text(key).is_some());
        if is_filled || own.all_columns().iter().any(|field| !field.nullable) {
            let message = format!(
                "`{}` will be NULL in the rows that the table has, so it cannot be NOT NULL, generated or have a default",
                column.name
            );
            return Err(Error::spark("DELTA_UNSUPPORTED_ADD_COLUMN", message));
        }
        let fields = self.struct_at(&parent)?;
        let index = match &position {
            Position::First => 0,
            Position::After(name) => index_in(fields, name)? + 1,
            Position::Last => fields.columns.len(),
        };
        fields.columns.insert(index, column);
        Ok(())
    }

    /// Renames a column or a struct field, also in the lists of partition and statistics columns. Fails without column
    /// mapping, or if a constraint, an invariant or a generated column refers to it.
    pub fn rename_column(&mut self, path: &[String], new_name: &str) -> Result<()> {
        self.check_mapped("DELTA_UNSUPPORTED_RENAME_COLUMN", "renaming")?;
        self.check_no_rule_reads(path)?;
        let (fields, index) = self.field_at(path)?;
        let old_name = std::mem::replace(&mut fields.columns[index].name, new_name.into());
        for name in &mut self.state.metadata.partition_columns {
            if path.len() == 1 && name_key(name) == name_key(&old_name) {
                *name = new_name.into();
            }
        }
        self.edit_statistics_columns(path, |mut listed| {
            listed[path.len() - 1] = new_name.into();
            Some(listed)
        });
        Ok(())
    }

    /// Drops a column or a struct field. Fails without column mapping, if a constraint, an invariant or a generated
    /// column refers to it, or if it is a partition column or its struct's only field.
    pub fn drop_column(&mut self, path: &[String]) -> Result<()> {
        self.check_mapped("DELTA_UNSUPPORTED_DROP_COLUMN", "dropping")?;
        self.check_no_rule_reads(path)?;
        if self.is_partition(path) {
            let message = format!("{} is a partition column, so it cannot be dropped", shown(path));
            return Err(Error::spark("DELTA_UNSUPPORTED_DROP_PARTITION_COLUMN", message));
        }
        let (fields, index) = self.field_at(path)?;
        if fields.columns.len() == 1 {
            let message = format!("{} is the only one there, so it cannot be dropped", shown(path));
            return Err(Error::spark("DELTA_DROP_COLUMN_ON_SINGLE_FIELD_SCHEMA", message));
        }
        fields.columns.remove(index);
        self.edit_statistics_columns(path, |_| None);
        Ok(())
    }

    /// Whether [`Self::widen`] can make this change of type in this table.
    pub fn can_widen(&self, from: &DataType, to: &DataType) -> bool {
        widens_in_place(from, to) || (widens(from, to) && self.state.metadata.is_on(TYPE_WIDENING))
    }

    /// Changes the type at `path` to the wider type `to`. With type widening enabled, it records the change in the
    /// field's metadata. Does nothing if the type is already `to`.
    pub fn widen(&mut self, path: &[String], to: Type) -> Result<()> {
        let fields = self.schema.fields();
        let from =
            self.schema.type_mut(path).ok_or_else(|| unresolved(&fields, &path.join(".")))?.clone();
        if from == to {
            return Ok(());
        }
        self.check_widening(path, &from, &to)?;
        self.check_no_rule_reads(path)?;
        if to == Type::Atomic(DataType::TimestampNtz) {
            self.state.protocol.add([Feature::TimestampNtz]);
        }
        // The change is recorded on the nearest column or struct field, even for an array's or a map's part.
        let owner = (1..=path.len())
            .rev()
            .find(|&length| self.schema.struct_mut(&path[..length - 1]).is_some());
        let (owner, steps) = path.split_at(owner.unwrap_or(1));
        if from.data_type() != to.data_type() && self.state.metadata.is_on(TYPE_WIDENING) {
            let (fields, index) = self.field_at(owner)?;
            fields.columns[index].record_widening(steps, &from, &to);
        }
        self.schema.type_mut(path).into_iter().for_each(|slot| slot.clone_from(&to));
        Ok(())
    }

    fn check_widening(&self, path: &[String], from: &Type, to: &Type) -> Result<()> {
        let (old, new) = (from.data_type(), to.data_type());
        let cause = match (from, to) {
            (Type::Varchar(old), Type::Varchar(new)) if old < new => return Ok(()),
            (Type::Varchar(_), Type::Atomic(DataType::String)) => return Ok(()),
            _ if !widens(&old, &new) => "that is no widening",
            _ if !self.can_widen(&old, &new) => {
                "that needs the property delta.enableTypeWidening=true"
            }
            // The log stores a float partition value as its shortest text, which parses to a different double.
            _ if old == DataType::Float && self.is_partition(path) => {
                "its partitions' values would change"
            }
            _ if self.state.is_iceberg_compatible() && !is_icebergs_widening(&old, &new) => {
                "Iceberg's readers cannot follow that"
            }
            _ => return Ok(()),
        };
        let message = format!("{} cannot change from {from} to {to}: {cause}", shown(path));
        Err(Error::spark("DELTA_UNSUPPORTED_ALTER_TABLE_CHANGE_COL_OP", message))
    }

    fn check_mapped(&self, class: &'static str, doing: &str) -> Result<()> {
        let message = format!(
            "{doing} a column needs column mapping. Add --set delta.columnMapping.mode=name"
        );
        if self.is_mapped()? { Ok(()) } else { Err(Error::spark(class, message)) }
    }

    /// Fails if a constraint, an invariant or a generated column refers to `path`. Those are stored as SQL text, which
    /// would still refer to the old column.
    fn check_no_rule_reads(&mut self, path: &[String]) -> Result<()> {
        // SQL spells the path `a.element.x` as `a[0].x`, which names only the fields.
        let fields =
            (0..path.len()).filter(|&step| self.schema.struct_mut(&path[..step]).is_some());
        let fields: Vec<_> = fields.map(|step| path[step].clone()).collect();
        let constraints = self.state.metadata.properties().filter_map(|(key, text)| {
            let what = format!("the constraint {}", after_prefix(key, CONSTRAINT_PREFIX)?);
            Some(("DELTA_CONSTRAINT_DEPENDENT_COLUMN_CHANGE", what, text.to_owned()))
        });
        let of_columns = self.schema.all_columns().into_iter().filter_map(|column| {
            let invariant = || {
                let json: serde_json::Value = column.text(INVARIANTS)?.parse().ok()?;
                Some(json["expression"]["expression"].as_str()?.to_owned())
            };
            let text = column.text(GENERATION).map(Into::into).or_else(invariant)?;
            Some((
                "DELTA_GENERATED_COLUMNS_DEPENDENT_COLUMN_CHANGE",
                format!("the rule of `{}`", column.name),
                text,
            ))
        });
        for (class, what, text) in constraints.chain(of_columns) {
            if named_paths(&text)?.iter().any(|named| overlap(named, &fields)) {
                return Err(Error::spark(
                    class,
                    format!("{} cannot change, since {what} reads it: {text}", shown(path)),
                ));
            }
        }
        Ok(())
    }

    /// Replaces or drops each path at or under `path` in the list of columns that have statistics.
    fn edit_statistics_columns(
        &mut self,
        path: &[String],
        edit: impl Fn(Vec<String>) -> Option<Vec<String>>,
    ) {
        let Some(list) = self.state.metadata.property(STATISTICS_COLUMNS) else { return };
        let edited = split_list(list).into_iter().filter_map(|text| match split_path(&text) {
            listed if listed.len() >= path.len() && overlap(&listed, path) => {
                edit(listed).map(|new| shown(&new))
            }
            _ => Some(text),
        });
        match edited.collect::<Vec<_>>().join(",") {
            none if none.is_empty() => self.state.metadata.unset(STATISTICS_COLUMNS),
            list => self.state.metadata.set(STATISTICS_COLUMNS, list),
        }
    }

    fn is_partition(&self, path: &[String]) -> bool {
        let mut names = self.state.metadata.partition_columns.iter();
        names.any(|name| overlap(std::slice::from_ref(name), path))
    }

    fn struct_at(&mut self, path: &[String]) -> Result<&mut Schema> {
        let absent =
            || Error::spark("FIELD_NOT_FOUND", format!("the table has no struct {}", shown(path)));
        self.schema.struct_mut(path).ok_or_else(absent)
    }

    /// Returns the struct that contains the field at `path`, and the field's index in it.
    fn field_at(&mut self, path: &[String]) -> Result<(&mut Schema, usize)> {
        let (name, parent) =
            path.split_last().ok_or_else(|| Error::Request("a column has no name".into()))?;
        let fields = self.struct_at(parent)?;
        let index = index_in(fields, name)?;
        Ok((fields, index))
    }
}

fn is_icebergs_widening(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (DataType::Decimal(from), DataType::Decimal(to)) => from.scale == to.scale,
        _ => to.is_integral() || *from == DataType::Float,
    }
}

fn index_in(fields: &Schema, name: &str) -> Result<usize> {
    fields.index_of(name).ok_or_else(|| unresolved(&fields.fields(), name))
}

/// Whether one path starts with the other.
fn overlap(a: &[String], b: &[String]) -> bool {
    a.iter().zip(b).all(|(a, b)| name_key(a) == name_key(b))
}

fn shown(path: &[String]) -> String {
    path.iter().map(|name| quoted(name)).collect::<Vec<_>>().join(".")
}
