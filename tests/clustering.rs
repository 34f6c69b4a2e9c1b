//! OPTIMIZE of clustered tables, and with `--zorder-by`.

use rand::prelude::*;

use crate::support::desk::Desk;

/// Random points, and a target size at which they make about 16 files in all.
fn points(options: &str) -> Desk {
    let (mut rng, desk) = (StdRng::seed_from_u64(1), Desk::new());
    let row = |id| {
        format!("{id},{},k{:03},{}\n", rng.random_range(0..1000), rng.random_range(0..1000), id % 2)
    };
    desk.write(&format!("id,x,y,part\n{}", String::from_iter((0..8000).map(row))), options);
    desk.run(&format!(
        "alter --set=delta.targetFileSize={}",
        desk.json("inspect")["bytes"].as_u64().unwrap() / 16
    ));
    desk
}

fn files_read(desk: &Desk, condition: &str) -> u64 {
    let metrics = desk.command(&format!("scan --where={condition}")).metrics();
    metrics["files_listed"].as_u64().unwrap() - metrics["files_skipped"].as_u64().unwrap()
}

#[test]
fn a_value_of_either_clustering_column_lies_in_the_root_of_the_files() {
    let desk = points(
        " --cluster-by=x,y --property=delta.enableRowTracking=true --property=delta.dataSkippingNumIndexedCols=0",
    );
    let rows = || desk.rows(" --columns=id,x,y,_metadata.row_id");
    let before = rows();
    assert_eq!(desk.json("optimize")["metrics"]["numAddedFiles"], 16);
    assert_eq!(rows(), before);
    assert_eq!(
        ["x = 400", "y = 'k400'", "x = 400 and y = 'k400'"]
            .map(|condition| files_read(&desk, condition)),
        [4, 4, 1]
    );

    assert!(desk.json("optimize")["version"].is_null());
    desk.run("alter --cluster-by=id");
    assert!(desk.json("optimize")["version"].is_null());
    desk.run("optimize --full");
    assert_eq!(files_read(&desk, "id = 400"), 1);
    desk.refuses("optimize --zorder-by=x", &["ordered by its own columns"]);
}

#[test]
fn zorder_rewrites_only_the_partitions_of_its_condition() {
    let desk = points(" --partition-by=part");
    let before = desk.rows("");
    desk.refuses("optimize --where=x = 1", &["only partition columns"]);
    desk.refuses("optimize --zorder-by=part", &["no statistics of `part`"]);
    assert_eq!(
        desk.json("optimize --zorder-by=x --where=part = 1")["metrics"]["numRemovedFiles"],
        1
    );
    assert_eq!(desk.rows(""), before);
    assert!(files_read(&desk, "part = 1") > 6);
    assert_eq!(
        ["part = 0", "part = 1 and x = 400"].map(|condition| files_read(&desk, condition)),
        [1, 1]
    );
}

#[test]
fn a_nested_clustering_column_shares_its_structs_statistics() {
    let desk = Desk::new();
    desk.put("rows.json", r#"{"s": {"a": 1, "b": 2}, "x": 3}"#);
    desk.run(
        "write --source=rows.json --cluster-by=s.b --property=delta.dataSkippingStatsColumns=s.a,x",
    );
    let statistics = desk.actions(0, "add")[0]["stats"].as_str().unwrap().to_owned();
    assert!(statistics.contains(r#""minValues":{"s":{"a":1,"b":2},"x":3}"#), "{statistics}");
}
