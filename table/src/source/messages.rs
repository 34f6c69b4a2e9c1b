//! JSON objects as the planner's envelopes expect them: without Kafka Connect's wrapper, and with one row each.

use std::collections::VecDeque;

use serde_json::json;
use weir_engine::Result;
use weir_planner::autocdc::Envelope;

use super::json;
use super::objects::JsonFile;
use super::text::at_line;

pub struct Messages {
    file: JsonFile,
    envelope: Option<Envelope>,
    waiting: VecDeque<(u64, String)>,
    /// The last message's `schema`, and whether it has been taken.
    schema: (String, bool),
}

impl Messages {
    pub fn new(file: JsonFile, envelope: Option<Envelope>) -> Self {
        Self { file, envelope, waiting: VecDeque::new(), schema: (String::new(), true) }
    }

    /// After the number of its first line.
    pub fn next_object(&mut self) -> Result<Option<(u64, String)>> {
        while self.waiting.is_empty() {
            let Some((line, object)) = self.file.next_object()? else { break };
            let objects = match self.envelope {
                Some(Envelope::Debezium) => self.payload(object).map(Vec::from_iter),
                Some(Envelope::Canal) => one_for_each_row(object),
                _ => return Ok(Some((line, object))),
            };
            let objects = objects
                .map_err(|cause| at_line(line, format!("no whole message begins here: {cause}")))?;
            self.waiting.extend(objects.into_iter().map(|object| (line, object)));
        }
        Ok(self.waiting.pop_front())
    }

    /// The last message's schema, if it differs from the one before.
    pub fn take_schema(&mut self) -> Option<&str> {
        (!std::mem::replace(&mut self.schema.1, true)).then_some(&self.schema.0)
    }

    /// `None` for a tombstone.
    fn payload(&mut self, object: String) -> Result<Option<String>, String> {
        let members = json::members(&object)?;
        let Some(payload) = members.get("payload") else { return Ok(Some(object)) };
        if let Some(schema) =
            members.get("schema").and_then(json::present).filter(|own| *own != self.schema.0)
        {
            self.schema = (schema.into(), false);
        }
        Ok(json::present(payload).map(str::to_owned))
    }
}

/// Canal has all of a statement's rows in the arrays `data` and `old`.
fn one_for_each_row(object: String) -> Result<Vec<String>, String> {
    let members = json::members(&object)?;
    let rows =
        |name| members.get(name).and_then(json::present).map_or(Ok(Vec::new()), json::elements);
    let (data, old) = (rows("data")?, rows("old")?);
    // The others can be long, such as the statement's text.
    let shared = ["database", "table", "type", "isDdl", "es", "id", "ts"].into_iter();
    let shared = shared.filter_map(|name| Some(format!("{}:{},", json!(name), members.get(name)?)));
    let shared = String::from_iter(shared);
    let message = |place: usize| {
        let [data, old] = [&data, &old].map(|own| own.get(place).copied().unwrap_or("null"));
        format!(r#"{{{shared}"data":{data},"old":{old}}}"#)
    };
    Ok((0..data.len().max(1)).map(message).collect())
}
