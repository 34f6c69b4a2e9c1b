//! The work that follows a commit: symlink manifests and auto compaction.

use std::collections::BTreeSet;

use crate::Transaction;
use crate::actions::Values;
use crate::settings::{AUTO_COMPACT, AUTO_OPTIMIZE, MANIFESTS};

/// The post-commit work that a host must do if it commits by itself. Under Spark, Delta does it.
#[derive(Debug, Clone)]
pub struct Hooks {
    /// If the table has symlink manifests, the partitions whose files the commit changes.
    pub manifests: Option<BTreeSet<Values>>,
    /// The partitions that auto compaction looks at.
    pub compaction: BTreeSet<Values>,
}

impl Hooks {
    /// Derives the work from the transaction's actions and the table's properties.
    pub fn of(transaction: &Transaction) -> Self {
        let (metadata, actions) = (&transaction.state.metadata, &transaction.actions);
        let added = actions.iter().flat_map(|action| &action.add);
        let removed = actions.iter().flat_map(|action| &action.remove);
        let changed = (added.clone().map(|add| &add.partition_values))
            .chain(removed.flat_map(|remove| &remove.partition_values));
        let compacts = metadata.is_on(AUTO_OPTIMIZE)
            || metadata.property(AUTO_COMPACT).is_some() && !metadata.is_off(AUTO_COMPACT);
        let written = added.filter(|add| compacts && add.data_change);
        Self {
            manifests: metadata.is_on(MANIFESTS).then(|| changed.cloned().collect()),
            compaction: written.map(|add| add.partition_values.clone()).collect(),
        }
    }
}
