//! `weir alter`. tests/spark/test_lifecycle.py compares it with Spark.

use serde_json::json;
use weir_planner::Request;
use weir_table::{Error, WriteCommand};

use crate::support::desk::Desk;
use crate::support::session;

fn orders(options: &str) -> Desk {
    let desk = Desk::new();
    desk.write(
        "id,total,region\n1,5,east\n2,-1,west\n",
        &format!(" --schema=id int, total int, region string{options}"),
    );
    desk
}

#[test]
fn a_renamed_column_keeps_its_values_and_a_dropped_one_never_returns() {
    let desk = orders(" --partition-by=region --property=delta.dataSkippingStatsColumns=id,total");
    desk.refuses("alter --rename-column=id=key", &["--set delta.columnMapping.mode=name"]);
    desk.run("alter --set=delta.columnMapping.mode=name --rename-column=id=order key --rename-column=region=zone --drop-column=total");
    desk.run("alter --add-column=total int first");
    desk.write("order key,total,zone\n3,7,east\n", " --mode=append");
    assert_eq!(desk.rows(" --where=zone = 'east'"), [",1,east", "7,3,east"]);
    assert_eq!(desk.json("inspect")["properties"]["delta.dataSkippingStatsColumns"], "`order key`");
}

#[test]
fn a_change_that_would_break_the_table_is_refused() {
    let desk = orders(
        " --cluster-by=id --property=delta.columnMapping.mode=name --property=delta.constraints.small=total < 9",
    );
    for (option, cause) in [
        ("add-constraint=positive=total > 0", "1 row violates"),
        ("add-constraint=odd=total", "DELTA_NON_BOOLEAN_CHECK_CONSTRAINT"),
        ("add-constraint=small=true", "already has"),
        ("drop-constraint=large", "no constraint large"),
        ("rename-column=total=sum", "the constraint small reads it"),
        ("rename-column=region=ID", "occurs twice"),
        ("drop-column=total", "the constraint small reads it"),
        ("drop-column=id", "clustered by `id`"),
        ("add-column=note string not null", "cannot be NOT NULL"),
        ("add-column=at timestamp_ntz", "delta.feature.timestampNtz=supported"),
        ("widen=id bigint", "delta.enableTypeWidening=true"),
        ("widen=id smallint", "no widening"),
        ("unset=delta.columnMapping.mode", "only from 'none' to 'name'"),
        ("set=delta.columnMapping.maxColumnId=0", "themselves"),
        ("set=delta.constraints.x=false", "--add-constraint"),
        ("set=delta.dataSkippingStatsColumns=missing", "no data column"),
        ("set=delta.enableChangeDataFeed=yes", "true or false"),
        ("set=delta.feature.catalogManaged=supported", "catalogManaged"),
    ] {
        desk.refuses(&format!("alter --{option}"), &[cause]);
    }
}

#[test]
fn widened_columns_are_read_and_filtered_in_old_files() {
    let desk = orders("");
    desk.run("alter --set=delta.enableTypeWidening=true --widen=id bigint, total decimal(12,2)");
    desk.write("id,total\n5000000000,0.25\n", " --mode=append");
    assert_eq!(desk.rows(" --where=total > 0"), ["1,5.00,east", "5000000000,0.25,"]);
}

#[test]
fn row_tracking_and_commit_timestamps_start_in_one_commit() {
    let desk = orders(" --partition-by=region");
    desk.run("alter --set=delta.enableRowTracking=true --set=delta.enableInCommitTimestamps=true");
    assert_eq!(desk.rows(" --columns=_metadata.row_id"), ["0", "1"]);
    let (metadata, info) = (&desk.actions(1, "metaData")[0], &desk.actions(1, "commitInfo")[0]);
    assert_eq!(metadata["configuration"]["delta.inCommitTimestampEnablementVersion"], "1");
    assert_eq!(
        metadata["configuration"]["delta.inCommitTimestampEnablementTimestamp"],
        info["inCommitTimestamp"].to_string()
    );
    desk.run("update --set=total = 0 --where=id = 2");
    let changes =
        desk.run("changes --from-version=1 --compute-updates --columns=total,_change_type");
    assert_eq!(changes.lines().count(), 3, "{changes}");
}

#[test]
fn a_constraint_loses_to_rows_that_it_has_not_seen() {
    let desk = orders("");
    let request = json!({"version": 1, "alter": {"add_constraints": {"small": "total < 9"}}});
    let request = Request::from_json(request.to_string().as_bytes()).unwrap();
    let alter = WriteCommand::plan(desk.table().to_str().unwrap(), &request, &session(1)).unwrap();
    desk.write("id,total\n3,100\n", " --mode=append");
    assert!(matches!(alter.run(), Err(Error::Conflict(_))));
}

#[test]
fn a_field_that_a_constraint_reads_through_an_array_or_a_map_stays() {
    let desk = Desk::new();
    let part = "struct<x int, y int>";
    desk.run(&format!("create --schema=a array<{part}>, m map<string, {part}> --property=delta.columnMapping.mode=name"));
    desk.run("alter --add-constraint=positive=a[0].x > 0 AND m['k'].x > 0");
    for parent in ["a.element", "m.value"] {
        desk.refuses(&format!("alter --rename-column={parent}.x=z"), &["positive reads it"]);
        desk.refuses(&format!("alter --drop-column={parent}.x"), &["positive reads it"]);
        desk.run(&format!("alter --drop-column={parent}.y"));
    }
}

#[test]
fn a_partition_column_has_no_statistics_even_in_backticks() {
    let desk = orders(" --partition-by=region");
    desk.refuses("alter --set=delta.dataSkippingStatsColumns=`region`", &["no data column"]);
}

#[test]
fn a_length_beyond_32_bits_is_refused_and_not_dropped() {
    orders("").refuses("alter --add-column=note varchar(5000000000)", &["varchar(5000000000)"]);
}

#[test]
fn a_retention_may_be_in_milliseconds() {
    let desk =
        orders(" --property=delta.deletedFileRetentionDuration=interval 604800000 milliseconds");
    desk.run("delete --where=id = 1");
    assert_eq!(desk.rows(" --columns=id"), ["2"]);
}
