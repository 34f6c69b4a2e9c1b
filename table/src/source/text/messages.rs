//! Reshapes CDC messages as the planner's envelopes expect them: without Kafka Connect's wrapper, and one row each.

use std::borrow::Cow;

use serde_json::json;
use weir_engine::Result;
use weir_planner::autocdc::Envelope;

use super::blocks::at_line;
use super::json;

/// Unwraps `objects`, each paired with its first line number, and drops messages that have no row. `on_schema` is
/// called with Debezium's schema whenever it changes.
pub fn unwrapped<'a>(
    objects: Vec<(u64, Cow<'a, str>)>,
    envelope: Option<Envelope>,
    mut on_schema: impl FnMut(&str) -> Result<(), String>,
) -> Result<Vec<(u64, Cow<'a, str>)>> {
    let Some(envelope) = envelope.filter(|own| own.row_columns().is_some()) else {
        return Ok(objects);
    };
    let (mut messages, mut last_schema) = (Vec::new(), "");
    for (line, object) in &objects {
        let refuse = |cause| at_line(*line, format!("no whole message begins here: {cause}"));
        let (mut text, mut members) = (&**object, json::members(object).map_err(refuse)?);
        if let Some(payload) = members.get("payload").filter(|_| envelope == Envelope::Debezium) {
            if let Some(schema) =
                members.get("schema").and_then(json::present).filter(|own| *own != last_schema)
            {
                on_schema(schema).map_err(|cause| at_line(*line, cause))?;
                last_schema = schema;
            }
            let Some(payload) = json::present(payload) else { continue };
            (text, members) = (payload, json::members(payload).map_err(refuse)?);
        }
        match envelope {
            _ if is_notice(envelope, &members).map_err(|cause| at_line(*line, cause))? => {}
            Envelope::Canal => messages.extend(
                one_for_each_row(&members)
                    .map_err(refuse)?
                    .into_iter()
                    .map(|own| (*line, own.into())),
            ),
            _ => messages.push((*line, text.to_owned().into())),
        }
    }
    Ok(messages)
}

/// Whether a message has no row, like a heartbeat or a schema change. Fails if the message is not in the envelope's
/// format.
fn is_notice(envelope: Envelope, members: &json::JsonMembers<'_>) -> Result<bool, String> {
    let (field, has) = (if envelope == Envelope::Debezium { "op" } else { "type" }, |name| {
        members.get(name).is_some()
    });
    let is_heartbeat = members.0.iter().all(|member| member.name.starts_with("ts_"));
    match members.get(field).and_then(json::present).map(json::unquoted).transpose()? {
        Some(kind) if envelope.event_kinds().contains(&&*kind) => Ok(false),
        Some(kind) if envelope == Envelope::Debezium && kind == "m" => Ok(true),
        Some(kind)
            if envelope == Envelope::Maxwell && (kind.contains('-') || kind == "heartbeat") =>
        {
            Ok(true)
        }
        Some(_)
            if envelope == Envelope::Canal
                && members.get("data").and_then(json::present).is_none() =>
        {
            Ok(true)
        }
        None if envelope == Envelope::Debezium
            && (is_heartbeat || has("tableChanges") || has("ddl") || has("event_count")) =>
        {
            Ok(true)
        }
        Some(kind) => Err(format!("its `{field}` is '{kind}', which {envelope:?} does not send")),
        None => Err(format!("it lacks `{field}`, so it is no message of {envelope:?}")),
    }
}

/// Splits a Canal message, which has all of a statement's rows in the arrays `data` and `old`, into one for each row.
fn one_for_each_row(members: &json::JsonMembers<'_>) -> Result<Vec<String>, String> {
    let rows =
        |name| members.get(name).and_then(json::present).map_or(Ok(Vec::new()), json::elements);
    let (data, old) = (rows("data")?, rows("old")?);
    // Copy only these members. The others, such as the statement's SQL, can be long.
    let shared = ["database", "table", "type", "isDdl", "es", "id", "ts"].into_iter();
    let shared = shared.filter_map(|name| Some(format!("{}:{},", json!(name), members.get(name)?)));
    let shared = String::from_iter(shared);
    let message = |index: usize| {
        let [data, old] = [&data, &old].map(|own| own.get(index).copied().unwrap_or("null"));
        format!(r#"{{{shared}"data":{data},"old":{old}}}"#)
    };
    Ok((0..data.len().max(1)).map(message).collect())
}
