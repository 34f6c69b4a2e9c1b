//! UPDATE and DELETE. A task takes its files' `add` actions, and reports new actions and metrics.

use std::sync::Arc;
use std::time::Instant;

use serde::Deserialize;
use serde_json::{Value, json};
use weir_host::location::Root;
use weir_planner::actions::Add;
use weir_planner::{Command, DeleteRequest, Edit, TableState, UpdateRequest, metrics_object};

use super::parts::{Parts, Work, first_stage, json_message, over_files};
use super::{Common, parse};
use crate::Result;

#[derive(Deserialize)]
struct Job {
    common: Common,
    state: TableState,
    /// Absent for a DELETE.
    set: Option<Vec<String>>,
    condition: Option<String>,
}

impl Job {
    fn plan(self) -> Result<Edit> {
        let condition = self.condition;
        let command = match self.set {
            Some(set) => Command::Update(UpdateRequest { set, condition }),
            None => Command::Delete(DeleteRequest { all: condition.is_none(), condition }),
        };
        Ok(Edit::new(&self.common.request(command), self.state, &self.common.root)?)
    }
}

/// Fails if Weir cannot run the statement, and otherwise tells whether any row must be read.
pub fn check(job: &[u8]) -> Result<Value> {
    Ok(json!({"readsRows": !parse::<Job>(job)?.plan()?.plan.stages.is_empty()}))
}

pub fn task(job: &[u8], work: &Work) -> Result<Parts> {
    let (job, started, context) = (parse::<Job>(job)?, Instant::now(), work.context.clone());
    let (root, mut files) = (Root::new(&job.common.root), Vec::new());
    while let Some(json) = work.host.next_input()? {
        files.push(root.locate(Add::from_json(&json)?)?);
    }
    let edit = job.plan()?;
    let selection = Arc::new(edit.plan.select_files(files)?);
    let task = over_files(first_stage(&edit.plan)?, &selection, |_| true, root.as_str(), &context)?;
    Ok(Parts::of([task]).then_send(move || {
        let transaction = edit.finish(&selection, &context.take_outcome(), started.elapsed())?;
        let metrics = metrics_object(&transaction.metrics);
        Ok(vec![json_message(0, &json!({"actions": transaction.actions, "metrics": metrics}))?])
    }))
}
