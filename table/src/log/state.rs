//! What a writer must know of a version, apart from its files.

use serde::Serialize;
use serde::de::DeserializeOwned;
use weir_host::actions::find_commit;
use weir_planner::actions::{Metadata, Protocol};
use weir_planner::commit::{BaseFile, LogHead, ROW_TRACKING_DOMAIN, is_weirs_alone};
use weir_planner::{CLUSTERING_DOMAIN, Feature, TableSchema, TableState};

use super::{Version, once};
use crate::Result;

impl Version {
    /// Returns the protocol, the metadata and the clustering columns. They are read once and cached.
    pub fn state(&self) -> Result<TableState> {
        once(&self.state, || self.read_state()).cloned()
    }

    fn read_state(&self) -> Result<TableState> {
        let is_clustered = self.protocol()?.supports(Feature::Clustering);
        let clustering =
            is_clustered.then(|| self.domain(CLUSTERING_DOMAIN)).transpose()?.flatten();
        Ok(TableState::new(self.protocol()?, self.metadata()?, clustering.as_deref()))
    }

    fn protocol(&self) -> Result<Protocol> {
        self.ours(self.snapshot.table_configuration().protocol())
    }

    pub fn metadata(&self) -> Result<Metadata> {
        self.ours(self.snapshot.table_configuration().metadata())
    }

    pub fn schema(&self) -> Result<TableSchema> {
        Ok(TableSchema::of_delta(&self.metadata()?)?)
    }

    /// Returns the log head that a commit after this version builds on.
    pub fn log_head(&self) -> Result<LogHead> {
        let state = self.state()?;
        let timestamp =
            || self.log.call(|| self.snapshot.get_in_commit_timestamp(&*self.log.kernel));
        let last = find_commit(&*self.log.cache, &self.log.root, self.number())?;
        // The kernel returns no timestamp if the table property's key is in another letter case.
        let mut infos = last.iter().flatten().flat_map(|action| &action.commit_info);
        let logged = infos.find_map(|info| info["inCommitTimestamp"].as_i64());
        // The first in-commit timestamp must be later than the previous commit's file modification time.
        let commits = &self.snapshot.log_segment().listed.ascending_commit_files;
        let last_file_time = commits.last().map(|file| file.location.last_modified);
        Ok(LogHead {
            read_version: Some(self.number()),
            base: self.base_file(),
            next_version: self.number() + 1,
            row_tracking: state
                .protocol
                .supports(Feature::RowTracking)
                .then(|| self.domain(ROW_TRACKING_DOMAIN))
                .transpose()?
                .flatten(),
            commit_timestamp: state
                .has_commit_timestamps()
                .then(timestamp)
                .transpose()?
                .flatten()
                .or(logged)
                .or(last_file_time),
            has_other_writers: !last.is_some_and(|commit| is_weirs_alone(&commit)),
        })
    }

    fn base_file(&self) -> Option<BaseFile> {
        let files = &self.snapshot.log_segment().listed;
        let first = files.checkpoint_parts.first().or(files.ascending_commit_files.first())?;
        Some(BaseFile {
            version: first.version,
            name: first.filename.clone(),
            size: first.location.size,
            modified: first.location.last_modified,
        })
    }

    /// Returns the configuration of a metadata domain, or `None` if the table has no such domain.
    pub fn domain(&self, name: &str) -> Result<Option<String>> {
        let read = || {
            self.log.call(|| self.snapshot.get_domain_metadata_internal(name, &*self.log.kernel))
        };
        Ok(self.protocol()?.supports(Feature::DomainMetadata).then(read).transpose()?.flatten())
    }

    /// Returns the version in the latest `txn` action of `app_id`, if any.
    pub fn last_batch(&self, app_id: &str) -> Result<Option<i64>> {
        self.log.call(|| self.snapshot.get_app_id_version(app_id, &*self.log.kernel))
    }

    /// Converts one of the kernel's actions to Weir's type, through the log's JSON form, which both share.
    fn ours<T: DeserializeOwned>(&self, action: &impl Serialize) -> Result<T> {
        self.log.call(|| Ok(serde_json::from_value(serde_json::to_value(action)?)?))
    }
}
