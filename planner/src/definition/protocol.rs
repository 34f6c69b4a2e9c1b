//! The features that a table's schema and properties need.

use weir_engine::types::DataType;

use super::Redefinition;
use crate::properties::ICEBERG_COMPAT;
use crate::schema::declared::{DEFAULT, GENERATION, INVARIANTS};
use crate::settings::{CONSTRAINT_PREFIX, TYPE_WIDENING, after_prefix};
use crate::{Column, Error, Feature, Result, Schema, Type};

/// The features that a property needs when it is true.
const BY_PROPERTY: [(&str, Feature); 9] = [
    ("delta.appendOnly", Feature::AppendOnly),
    ("delta.enableChangeDataFeed", Feature::ChangeDataFeed),
    ("delta.enableDeletionVectors", Feature::DeletionVectors),
    ("delta.enableInCommitTimestamps", Feature::InCommitTimestamp),
    ("delta.enableMaterializePartitionColumnsFeature", Feature::MaterializePartitionColumns),
    ("delta.enableRowTracking", Feature::RowTracking),
    (TYPE_WIDENING, Feature::TypeWidening),
    ("delta.enableVariantShredding", Feature::VariantShredding),
    (ICEBERG_COMPAT, Feature::IcebergCompatV2),
];

impl Redefinition<'_> {
    /// Adds the features that the schema, the properties and the clustering need. Fails if an existing table would need
    /// `timestampNtz`, which the user must enable explicitly.
    pub(super) fn upgrade_protocol(&mut self) -> Result<()> {
        let mut needed = schema_features(&self.schema);
        if let Some(old) = self.old {
            // A feature that the old schema used without the protocol's support stays inactive.
            let dormant = schema_features(&old.metadata.schema()?);
            needed.retain(|feature| !dormant.contains(feature));
        }
        // Older readers could no longer read the table, so Delta leaves this upgrade to the user.
        let is_chosen = self.state.protocol.supports(Feature::TimestampNtz);
        if needed.contains(&Feature::TimestampNtz) && self.old.is_some() && !is_chosen {
            let message = "a timestamp_ntz column needs a feature that older readers lack. \
                Allow it with `weir alter --set delta.feature.timestampNtz=supported`";
            return Err(Error::spark("DELTA_FEATURES_REQUIRE_MANUAL_ENABLEMENT", message));
        }
        let metadata = &self.state.metadata;
        let by_property = BY_PROPERTY.iter().filter(|(key, _)| metadata.is_on(key));
        needed.extend(by_property.map(|&(_, feature)| feature));
        let has_constraints =
            metadata.properties().any(|(key, _)| after_prefix(key, CONSTRAINT_PREFIX).is_some());
        needed.extend(present([
            (has_constraints, Feature::CheckConstraints),
            (self.is_mapped()?, Feature::ColumnMapping),
            (self.state.asks_for_v2_checkpoints(), Feature::V2Checkpoint),
            (!self.state.clustering.is_empty(), Feature::Clustering),
        ]));
        self.state.protocol.add(needed);
        if self.state.protocol.supports(Feature::VariantShredding)
            && !self.had(Feature::VariantShredding)
        {
            self.state.protocol.add([Feature::VariantType]);
        }
        Ok(())
    }
}

fn schema_features(schema: &Schema) -> Vec<Feature> {
    let columns = schema.all_columns();
    let any = |test: &dyn Fn(&Column) -> bool| columns.iter().any(|column| test(column));
    let declares = |key: &str| any(&|column| column.metadata.contains_key(key));
    let has = |wanted: DataType| schema.has_type(&|part| *part == Type::Atomic(wanted.clone()));
    let features = present([
        (declares(INVARIANTS) || any(&|column| !column.nullable), Feature::Invariants),
        (declares(GENERATION), Feature::GeneratedColumns),
        (declares(DEFAULT), Feature::AllowColumnDefaults),
        (any(&|column| column.identity().is_some()), Feature::IdentityColumns),
        (has(DataType::TimestampNtz), Feature::TimestampNtz),
        (has(DataType::Variant), Feature::VariantType),
    ]);
    features.collect()
}

fn present<const N: usize>(features: [(bool, Feature); N]) -> impl Iterator<Item = Feature> {
    features.into_iter().filter_map(|(is_needed, feature)| is_needed.then_some(feature))
}
