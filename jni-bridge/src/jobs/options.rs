//! Builds requests from the options of Spark's readers and writers. Option names arrive in lower case.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use weir_engine::autocdc::OnTie;
use weir_planner::{
    AutoCdcRequest, ChangeReader, ChangesRequest, CommitOptions, Dedup, Error, Result, split_list,
};

/// The options of a DataFrame's reader or writer, by their names in lower case.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SparkOptions(BTreeMap<String, String>);

impl SparkOptions {
    /// Parses the options of the `weir-autocdc` writer. An unknown option or an invalid value is an error.
    pub fn autocdc(mut self) -> Result<(AutoCdcRequest, CommitOptions)> {
        let request = AutoCdcRequest {
            schema: self.take("schema"),
            select: self.take("select").into_iter().collect(),
            condition: self.take("where"),
            snapshot: self.flag("snapshot", false)?,
            allow_empty: self.flag("allowEmpty", false)?,
            evolve: self.flag("evolve", false)?,
            scd: self.required("scd")?,
            keys: self.list("keys").unwrap_or_default(),
            sequence_by: self.take("sequenceBy").unwrap_or_default(),
            envelope: self
                .take("envelope")
                .map(|name| {
                    serde_json::from_value(name.to_lowercase().into()).map_err(|error| {
                        Error::Request(format!("the option envelope has an {error}"))
                    })
                })
                .transpose()?,
            delete_when: self.take("deleteWhen"),
            columns: self.list("columns"),
            except_columns: self.list("exceptColumns"),
            track_history: self.list("trackHistory"),
            track_history_except: self.list("trackHistoryExcept"),
            ignore_null: self.list("ignoreNull"),
            ignore_null_except: self.list("ignoreNullExcept"),
            ignore_null_all: self.flag("ignoreNullAll", false)?,
            on_tie: match self.take("onTie").map(|rule| rule.to_lowercase()).as_deref() {
                None => None,
                Some("first") => Some(OnTie::First),
                Some("last") => Some(OnTie::Last),
                Some(other) => {
                    return Err(Error::Request(format!("onTie is last or first, not '{other}'")));
                }
            },
            accept_changed_options: self.flag("acceptChangedOptions", false)?,
            full_refresh: self.flag("fullRefresh", false)?,
            accept_outside_changes: self.flag("acceptOutsideChanges", false)?,
            ..AutoCdcRequest::default()
        };
        let commit = CommitOptions {
            dry_run: self.flag("dryRun", false)?,
            app_id: self.take("appId"),
            batch_id: self.value("batchId")?,
            ..CommitOptions::default()
        };
        self.finish((request, commit))
    }

    /// Parses the options of the `weir-changes` reader. An unknown option or an invalid value is an error.
    pub fn changes(mut self) -> Result<ChangesRequest> {
        let dedup = self.take("deduplicationMode").map(|mode| match mode.to_lowercase().as_str() {
            "none" => Ok(Dedup::None),
            "dropcarryovers" => Ok(Dedup::DropCarryovers),
            "netchanges" => Ok(Dedup::NetChanges),
            _ => Err(weir_engine::Error::spark(
                "INVALID_CDC_OPTION.INVALID_DEDUPLICATION_MODE",
                format!("'{mode}' is not none, dropCarryovers or netChanges"),
            )),
        });
        let request = ChangesRequest {
            from_version: self.value("startingVersion")?,
            from_timestamp: self.take("startingTimestamp"),
            to_version: self.value("endingVersion")?,
            to_timestamp: self.take("endingTimestamp"),
            from_exclusive: !self.flag("startingBoundInclusive", true)?,
            to_exclusive: !self.flag("endingBoundInclusive", true)?,
            reader: match self.take("reader").map(|name| name.to_lowercase()).as_deref() {
                None | Some("tracked") => ChangeReader::Tracked,
                Some("feed") => ChangeReader::Feed,
                Some(other) => {
                    return Err(Error::Request(format!(
                        "the reader is tracked or feed, not '{other}'"
                    )));
                }
            },
            dedup: dedup.transpose()?,
            compute_updates: self.flag("computeUpdates", false)?,
            ..ChangesRequest::default()
        };
        self.finish(request)
    }

    fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(&name.to_lowercase())
    }

    fn list(&mut self, name: &str) -> Option<Vec<String>> {
        self.take(name).as_deref().map(split_list)
    }

    fn value<T: FromStr>(&mut self, name: &str) -> Result<Option<T>> {
        let parse = |text: String| {
            text.trim()
                .parse()
                .map_err(|_| Error::Request(format!("the option {name} cannot be '{text}'")))
        };
        self.take(name).map(parse).transpose()
    }

    fn required<T: FromStr>(&mut self, name: &str) -> Result<T> {
        self.value(name)?.ok_or_else(|| Error::Request(format!("it needs the option {name}")))
    }

    fn flag(&mut self, name: &str, default: bool) -> Result<bool> {
        self.0.entry(name.to_lowercase()).and_modify(|text| text.make_ascii_lowercase());
        Ok(self.value(name)?.unwrap_or(default))
    }

    /// Fails if any option is left over, since a misspelt one would otherwise silently change the result.
    fn finish<T>(self, request: T) -> Result<T> {
        self.0.into_keys().next().map_or(Ok(request), |name| {
            Err(Error::Request(format!("it has the unknown option {name}")))
        })
    }
}

/// Users' jobs rely on these released options, and dropping one would make those jobs fail.
#[test]
fn the_promised_options_are_known() {
    let options = |text: &str| {
        let pairs = text.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        SparkOptions(pairs.map(|(name, value)| (name.to_lowercase(), value.into())).collect())
    };
    let autocdc = "select=a where=a evolve=true scd=2 keys=a sequenceBy=a deleteWhen=a columns=a \
        exceptColumns=a trackHistory=a trackHistoryExcept=a ignoreNull=a ignoreNullExcept=a \
        ignoreNullAll=true fullRefresh=true acceptOutsideChanges=true dryRun=true appId=a batchId=1 \
        schema=a onTie=last acceptChangedOptions=true envelope=dms snapshot=true allowEmpty=true";
    options(autocdc).autocdc().unwrap();
    let changes = "startingVersion=1 startingTimestamp=t endingVersion=2 endingTimestamp=t \
        startingBoundInclusive=false endingBoundInclusive=false computeUpdates=true";
    for (reader, mode) in [("tracked", "none"), ("feed", "dropCarryovers"), ("feed", "netChanges")]
    {
        options(&format!("{changes} reader={reader} deduplicationMode={mode}")).changes().unwrap();
    }
    assert!(options("computeUpdate=true").changes().is_err());
}
