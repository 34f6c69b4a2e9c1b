//! Plans `create`: an empty table, from DDL.

use serde_json::json;

use crate::schema::ddl::table_elements;
use crate::settings::CONSTRAINT_PREFIX;
use crate::sql::Builder;
use crate::write::Target;
use crate::{CreateRequest, Definition, Error, Request, Result, Transaction};

/// Returns the transaction that commits version 0 of the table at `root`. Fails if the DDL, a property, a constraint or
/// a column's rule is invalid.
pub fn create(request: &Request, options: &CreateRequest, root: &str) -> Result<Transaction> {
    let (elements, mut properties) = (table_elements(&options.schema)?, options.properties.clone());
    for (name, condition) in &elements.constraints {
        if properties.insert(format!("{CONSTRAINT_PREFIX}{name}"), condition.clone()).is_some() {
            let message = format!("two constraints are named {name}");
            return Err(Error::spark("DELTA_CONSTRAINT_ALREADY_EXISTS", message));
        }
    }
    let definition = Definition {
        schema: elements.schema,
        partition_by: options.partition_by.clone(),
        cluster_by: options.cluster_by.clone(),
        properties,
        name: options.name.clone(),
        description: options.description.clone(),
        allows_any_names: options.allow_any_names,
    };
    let state = definition.create()?;
    let (target, clock) = (Target::new(request, state.clone(), root)?, request.clock()?);
    target.check_rules(Builder::new(&clock))?;
    for (name, condition) in &elements.constraints {
        target.check_constraint(name, condition, Builder::new(&clock))?;
    }
    let parameters = json!({
        "partitionBy": json!(state.metadata.partition_columns).to_string(),
        "clusterBy": json!(options.cluster_by).to_string(),
        "properties": json!(state.metadata.configuration).to_string(),
    });
    Ok(Transaction {
        parameters,
        ..Transaction::redefining("CREATE TABLE", None, state, Vec::new())
    })
}
