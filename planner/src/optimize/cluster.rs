//! Plans the clustering of rows by some columns: a clustered table's own, or those of `--zorder-by`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;
use uuid::Uuid;
use weir_engine::expr::Expr;
use weir_engine::task::{BroadcastPlan, Input, OperatorPlan, Stage};
use weir_engine::types::{DataType, quoted};
use weir_engine::write::Layout;

use super::rewriting_route;
use crate::actions::Add;
use crate::definition::{clustering_path, logical_path};
use crate::scope::Scope;
use crate::sql::{Binder, Builder};
use crate::write::Target;
use crate::{
    Command, DataFile, Error, FileScan, JobStage, OptimizeRequest, Plan, Received, Request, Result,
    ScanRequest, StageOutput,
};

const PROVIDER: &str = "liquid";
/// The tags of a clustered file: the id of its cube (the files clustered together), and the clustering columns.
const CUBE_ID: &str = "ZCUBE_ID";
const CUBE_COLUMNS: &str = "ZCUBE_ZORDER_BY";
/// As in Delta, a cube is not clustered again once its files reach this total size.
const FINISHED_CUBE_BYTES: u64 = 100 << 30;

/// How rows are clustered.
#[derive(Debug, Clone)]
pub struct Clustering {
    /// Each clustering column's path of logical names.
    columns: Vec<Vec<String>>,
    /// The id of the new cube. `None` for `--zorder-by`, which does not tag files.
    cube: Option<String>,
    /// A scan of only the clustering columns, for the sample from which the tiles are computed.
    sampling: Plan,
    request: Request,
    target: Target,
}

impl Clustering {
    /// Returns `None` if the command only compacts. Fails if `--full` or `--zorder-by` does not suit the table.
    pub(super) fn of(
        request: &Request,
        options: &OptimizeRequest,
        target: &Target,
    ) -> Result<Option<Self>> {
        let is_clustered = !target.state.clustering.is_empty();
        let refuse = |class, message: &str| Err(Error::spark(class, message));
        let paths = match (is_clustered, &options.zorder_by[..]) {
            (false, _) if options.full => {
                return refuse(
                    "DELTA_OPTIMIZE_FULL_NOT_SUPPORTED",
                    "--full is for a clustered table",
                );
            }
            (false, []) => return Ok(None),
            (false, names) => {
                names.iter().map(|name| zorder_path(name, target)).collect::<Result<_>>()?
            }
            (true, []) => target.state.clustering.clone(),
            (true, _) => {
                return refuse(
                    "DELTA_CLUSTERING_WITH_ZORDER_BY",
                    "a clustered table is ordered by its own columns. `weir alter --cluster-by` changes them",
                );
            }
        };
        let lacking = |path: &[String]| {
            Error::Schema(format!("it lacks the clustering column {}", path.join(".")))
        };
        let columns = paths
            .iter()
            .map(|path| logical_path(&target.declared, path).ok_or_else(|| lacking(path)));
        let columns: Vec<_> = columns.collect::<Result<_>>()?;
        let scan = ScanRequest {
            columns: Some(columns.iter().map(|path| sql(path)).collect()),
            ..ScanRequest::default()
        };
        Ok(Some(Self {
            columns,
            cube: is_clustered.then(|| Uuid::new_v4().to_string()),
            sampling: Plan::new(
                &Request { command: Command::Scan(scan), ..request.clone() },
                &target.schema,
            )?,
            request: request.clone(),
            target: target.clone(),
        }))
    }

    /// Selects the files to rewrite, and groups them by partition. The rows of one group are clustered together.
    pub(super) fn groups(
        &self,
        mut files: Vec<DataFile>,
        options: &OptimizeRequest,
    ) -> Vec<Vec<DataFile>> {
        let is_purged = |file: &DataFile| options.purge && file.add.deletion_vector.is_some();
        if self.cube.is_some() && !options.full {
            let (columns, mut cubes) = (self.names_json(), BTreeMap::<_, u64>::new());
            for file in &files {
                let bytes = cubes.entry(tag(&file.add, CUBE_ID).map(String::from)).or_default();
                *bytes = bytes.saturating_add(file.add.size);
            }
            files.retain(|file| {
                let is_open = file.add.clustering_provider.as_deref() == Some(PROVIDER)
                    && tag(&file.add, CUBE_COLUMNS) == Some(&columns)
                    && cubes[&tag(&file.add, CUBE_ID).map(String::from)] < FINISHED_CUBE_BYTES;
                file.add.clustering_provider.is_none() || is_open || is_purged(file)
            });
            let first_cube = files.first().and_then(|file| tag(&file.add, CUBE_ID));
            let is_settled = |file: &DataFile| {
                file.add.clustering_provider.is_some()
                    && tag(&file.add, CUBE_ID) == first_cube
                    && !is_purged(file)
            };
            if files.iter().all(is_settled) {
                return Vec::new();
            }
        }
        let mut partitions = BTreeMap::<_, Vec<_>>::new();
        for file in files {
            partitions.entry(file.add.partition_values.clone()).or_default().push(file);
        }
        partitions.into_values().collect()
    }

    /// Returns the stages that rewrite one group, with one new file for each tile.
    pub(super) fn stages(&self, files: &[DataFile]) -> Result<Vec<JobStage>> {
        let total = |size: fn(&DataFile) -> u64| {
            files.iter().fold(0, |sum, file| size(file).saturating_add(sum))
        };
        let (rows, root) = (total(DataFile::estimated_rows), &self.target.data.root);
        let tiles =
            (total(|file| file.add.size) / self.target.data.target_bytes as u64).min(rows) as usize;
        let (mut scope, clock) = (Scope::new(&self.target.schema), self.request.clock()?);
        let mut route = rewriting_route(&self.target, &mut scope)?;
        let columns = self
            .columns
            .iter()
            .map(|path| Binder::new(&mut scope, Builder::new(&clock)).value(&sql(path)));
        let columns: Arc<[Expr]> = columns.collect::<Result<_>>()?;
        let (outputs, tile_column) = (route.reads(), scope.columns.len());
        let (scan, constants) = scope.into_scan(None, outputs, clock.zone.clone());
        route.columns.push(Expr::column(tile_column, "tile", DataType::Int));

        let read = Stage {
            name: "tile",
            input: Input::Splits(scan.clone()),
            operators: Vec::new(),
            output: [].into(),
        };
        let read = Plan { stage: read, scan, constants, command: self.request.command.clone() };
        let tiling = move |Received { broadcast, .. }: &Received| {
            let mut plan = read.clone();
            plan.stage
                .operators
                .push(OperatorPlan::Tile(columns.clone(), broadcast.tiling.clone()));
            Ok(plan)
        };

        let mut stages = Vec::new();
        if tiles > 1 {
            let sample = FileScan::choosing(self.sampling.clone(), files.into(), root)?;
            let broadcast =
                Some(BroadcastPlan::Tiling { columns: self.columns.len(), tiles, rows });
            stages.push(JobStage {
                broadcast,
                ..JobStage::of_files("sample", vec![sample], StageOutput::Nothing)
            });
        }
        let output =
            if tiles > 1 { StageOutput::by_key(vec![tile_column]) } else { StageOutput::Gather };
        stages.push(JobStage::of_files(
            "tile",
            vec![FileScan::awaiting(tiling, files.into(), root)],
            output,
        ));
        // A tile can be twice the target size. Splitting it would leave a small file with the same value ranges.
        let target_bytes = self.target.data.target_bytes.saturating_mul(3);
        let layout = Layout { target_bytes, ..Layout::clone(&self.target.data) };
        let write = OperatorPlan::Write(layout.into(), vec![route]);
        stages.push(JobStage::of_rows("rewrite", vec![write], [].into(), StageOutput::Nothing));
        Ok(stages)
    }

    /// Tags a new file of a clustered table as Delta does, so that the next OPTIMIZE recognizes it as clustered.
    pub(super) fn mark(&self, add: &mut Add) {
        if let Some(cube) = &self.cube {
            let tags = [(CUBE_ID, cube.clone()), (CUBE_COLUMNS, self.names_json())];
            add.tags = Some(tags.map(|(name, value)| (name.into(), Some(value))).into());
            add.clustering_provider = Some(PROVIDER.into());
        }
    }

    /// Returns the name and the value of the operation parameter that lists the clustering columns.
    pub(super) fn parameter(&self) -> (&'static str, String) {
        (if self.cube.is_some() { "clusterBy" } else { "zOrderBy" }, self.names_json())
    }

    fn names_json(&self) -> String {
        json!(Vec::from_iter(self.columns.iter().map(|path| path.join(".")))).to_string()
    }
}

fn zorder_path(name: &str, target: &Target) -> Result<Vec<String>> {
    let path = clustering_path(&target.declared, name)?;
    if target.has_statistics(&path) {
        return Ok(path);
    }
    let message = format!(
        "files have no statistics of `{name}`, so its order would skip nothing. A partition column needs none; name any other in delta.dataSkippingStatsColumns"
    );
    Err(Error::spark("DELTA_ZORDERING_ON_COLUMN_WITHOUT_STATS", message))
}

fn tag<'a>(add: &'a Add, name: &str) -> Option<&'a str> {
    add.tags.as_ref()?.get(name)?.as_deref()
}

fn sql(path: &[String]) -> String {
    Vec::from_iter(path.iter().map(|name| quoted(name))).join(".")
}
