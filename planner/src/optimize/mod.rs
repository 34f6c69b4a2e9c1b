//! Plans OPTIMIZE, which compacts small files, purges deleted rows or clusters rows, without changing the data.

mod cluster;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use weir_engine::task::{Input, OperatorPlan, Stage};
use weir_engine::write::Route;

use cluster::Clustering;

use crate::actions::{Action, Add, Remove, Values};
use crate::commit::{ReadSet, now_millis};
use crate::scope::{FileConstant, Scope};
use crate::write::{Target, spelled};
use crate::{
    Command, DataFile, Error, FileScan, JobPlan, JobStage, OptimizeRequest, Plan, Request, Result,
    ScanRequest, StageOutput, TableState, TaskReport, Transaction,
};

/// Delta's defaults for `autoCompact.minNumFiles` and `autoCompact.maxFileSize`.
const AUTO_MIN_FILES: usize = 50;
const AUTO_TARGET_BYTES: u64 = 128 << 20;

/// A planned OPTIMIZE: the groups of files that are rewritten together, and how their rows are clustered.
#[derive(Debug, Clone)]
pub struct Optimize {
    plan: Plan,
    /// The files to rewrite. Those of one group become one file, or are clustered together.
    groups: Vec<Vec<DataFile>>,
    /// If set, the groups are clustered, and `plan` is not used.
    clustering: Option<Clustering>,
    target: Target,
    condition: Option<String>,
    purges: bool,
    is_automatic: bool,
}

impl Optimize {
    /// Plans an OPTIMIZE of the table at `root`, whose live files are `files`. Fails if the table is not writable, if
    /// the condition names a data column, or if the clustering options do not suit the table.
    pub fn new(
        request: &Request,
        options: &OptimizeRequest,
        state: TableState,
        files: Vec<DataFile>,
        root: &str,
    ) -> Result<Self> {
        let target = Target::new(request, state, root)?;
        let files = in_partitions(files, &options.condition, request, &target)?;
        let clustering = Clustering::of(request, options, &target)?;
        let groups = match &clustering {
            Some(clustering) => clustering.groups(files, options),
            None => bins(files, target.data.target_bytes as u64, options.purge),
        };
        Ok(Self {
            clustering,
            condition: options.condition.clone(),
            purges: options.purge,
            ..Self::of_bins(request, target, groups)?
        })
    }

    /// Plans auto compaction, which compacts each of `partitions` that has enough small, unclustered files.
    pub fn automatic(
        request: &Request,
        partitions: &BTreeSet<Values>,
        state: TableState,
        mut files: Vec<DataFile>,
        root: &str,
    ) -> Result<Self> {
        let target = Target::new(request, state, root)?;
        let target_bytes = target.settings.target_bytes.unwrap_or(AUTO_TARGET_BYTES);
        files.retain(|file| {
            file.add.clustering_provider.is_none()
                && is_small(file, target_bytes)
                && partitions.contains(&file.add.partition_values)
        });
        let mut counts = BTreeMap::<_, usize>::new();
        for file in &files {
            *counts.entry(file.add.partition_values.clone()).or_default() += 1;
        }
        files.retain(|file| counts[&file.add.partition_values] >= AUTO_MIN_FILES);
        let bins = bins(files, target_bytes, false);
        Ok(Self { is_automatic: true, ..Self::of_bins(request, target, bins)? })
    }

    fn of_bins(request: &Request, target: Target, bins: Vec<Vec<DataFile>>) -> Result<Self> {
        let mut scope = Scope::new(&target.schema);
        let route = rewriting_route(&target, &mut scope)?;
        let (scan, constants) = scope.into_scan(None, route.reads(), request.zone()?);
        let operators = vec![OperatorPlan::Write(target.data.clone(), vec![route])];
        let stage = Stage {
            name: "rewrite",
            input: Input::Splits(scan.clone()),
            operators,
            output: [].into(),
        };
        Ok(Self {
            plan: Plan { stage, scan, constants, command: request.command.clone() },
            groups: bins,
            clustering: None,
            target,
            condition: None,
            purges: false,
            is_automatic: false,
        })
    }

    /// Whether no file needs rewriting.
    pub fn is_idle(&self) -> bool {
        self.groups.is_empty()
    }

    /// Returns the stages and the commit. Finishing fails if the number of rows written differs from the log's count.
    pub fn job(self) -> Result<JobPlan> {
        let stages = match &self.clustering {
            Some(clustering) => {
                let stages = self.groups.iter().map(|files| clustering.stages(files));
                stages.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect()
            }
            None => {
                let mut scan = FileScan::choosing(
                    self.plan.clone(),
                    self.groups.concat(),
                    &self.target.data.root,
                )?;
                scan.bins = Some(self.groups.iter().map(Vec::len).collect());
                vec![JobStage::of_files(self.plan.stage.name, vec![scan], StageOutput::Nothing)]
            }
        };
        let notes = Vec::from_iter(stages.is_empty().then(|| "no file needs clustering".into()));
        let job =
            JobPlan { stages, notes, targets: vec![self.target.clone()], ..JobPlan::default() };
        Ok(job.committing(move |reports, _| self.finish(&reports.into_iter().sum())))
    }

    fn finish(&self, report: &TaskReport) -> Result<Transaction> {
        let files = self.groups.concat();
        let (now, written) = (now_millis(), report.files.iter().map(|file| file.rows).sum::<u64>());
        if let Some(live) = files
            .iter()
            .map(DataFile::live_rows)
            .sum::<Option<u64>>()
            .filter(|&live| live != written)
        {
            return Err(Error::spark(
                "DELTA_NUM_RECORDS_MISMATCH",
                format!("{written} rows were written in place of {live}"),
            ));
        }
        let removed =
            files.iter().map(|file| Remove { data_change: false, ..file.removal(now) }.into());
        let added = report.actions().filter_map(|action| action.add).map(|mut add| {
            self.clustering.iter().for_each(|clustering| clustering.mark(&mut add));
            Action::from(Add { data_change: false, ..add })
        });
        let mut parameters = json!({
            "predicate": json!(Vec::from_iter(&self.condition)).to_string(),
            "purge": self.purges.to_string(),
            "auto": self.is_automatic.to_string(),
        });
        if let Some((name, columns)) = self.clustering.as_ref().map(Clustering::parameter) {
            parameters[name] = columns.into();
        }
        let metrics = vec![
            ("numRemovedFiles", files.len() as u64),
            ("numAddedFiles", report.files.len() as u64),
            (
                "numRemovedBytes",
                files.iter().fold(0, |sum, file| file.add.size.saturating_add(sum)),
            ),
            ("numAddedBytes", report.files.iter().map(|file| file.size).sum()),
            (
                "numDeletionVectorsRemoved",
                files.iter().filter(|file| file.add.deletion_vector.is_some()).count() as u64,
            ),
        ];
        Ok(Transaction {
            parameters,
            metrics,
            reads: ReadSet::Only(files.iter().map(|file| file.add.path.clone()).collect()),
            ..Transaction::new(
                "OPTIMIZE",
                self.target.state.clone(),
                removed.chain(added).collect(),
            )
        })
    }
}

/// Builds the route that copies each row unchanged, with its row id and the log's text for its partition values.
fn rewriting_route(target: &Target, scope: &mut Scope<'_>) -> Result<Route> {
    let row: Vec<_> =
        (0..target.schema.fields.len()).map(|index| scope.table_column(index)).collect();
    let route = target.data_route(&row, &scope.identity()?, Vec::new());
    let route = spelled(route, &target.logged_spellings(scope));
    scope.prune_fields(route.expressions())?;
    Ok(route)
}

/// The files of the partitions that satisfy `condition`.
fn in_partitions(
    files: Vec<DataFile>,
    condition: &Option<String>,
    request: &Request,
    target: &Target,
) -> Result<Vec<DataFile>> {
    if condition.is_none() {
        return Ok(files);
    }
    let scan = ScanRequest { condition: condition.clone(), ..ScanRequest::default() };
    let plan =
        Plan::new(&Request { command: Command::Scan(scan), ..request.clone() }, &target.schema)?;
    let is_partition = |constant| matches!(constant, &FileConstant::Partition(_));
    if plan.scan.row_filter.is_some() || !plan.constants.iter().all(is_partition) {
        let message =
            "OPTIMIZE rewrites whole partitions, so its condition may name only partition columns";
        return Err(Error::spark("DELTA_NON_PARTITION_COLUMN_REFERENCE", message));
    }
    Ok(plan.select_files(files)?.files)
}

/// Whether a file is under half the target size. Larger ones are left alone, so that compaction does not repeat itself.
fn is_small(file: &DataFile, target_bytes: u64) -> bool {
    file.add.size < target_bytes / 2
}

/// Packs each partition's small or purged files, in the given order, into bins of up to the target size. A bin of one
/// file is dropped unless that file is purged.
fn bins(files: Vec<DataFile>, target_bytes: u64, purges: bool) -> Vec<Vec<DataFile>> {
    let is_purged = |file: &DataFile| purges && file.add.deletion_vector.is_some();
    let mut partitions = BTreeMap::<_, Vec<(u64, Vec<DataFile>)>>::new();
    for file in files.into_iter().filter(|file| is_small(file, target_bytes) || is_purged(file)) {
        let bins = partitions.entry(file.add.partition_values.clone()).or_default();
        match bins
            .last_mut()
            .filter(|(bytes, _)| bytes.saturating_add(file.add.size) <= target_bytes)
        {
            Some((bytes, bin)) => {
                *bytes += file.add.size;
                bin.push(file);
            }
            None => bins.push((file.add.size, vec![file])),
        }
    }
    partitions
        .into_values()
        .flatten()
        .map(|(_, bin)| bin)
        .filter(|bin| bin.len() > 1 || bin.iter().any(is_purged))
        .collect()
}
