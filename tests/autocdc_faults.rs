//! Failures and rivals. The target and its hidden state change together, or not at all.

use serde_json::json;
use weir_table::Error;

use crate::support::dimension::{Dimension, events, spelled};
use crate::support::faults::Faulty;
use crate::support::session;

fn tables(target: &Dimension) -> String {
    format!("{} | {}", spelled(target.rows()), spelled(target.state().concat()))
}

#[test]
fn each_write_fails_in_turn_and_any_batch_may_follow() {
    let original = Dimension::new("c string, p string", json!({"track_history": ["c"]}));
    original.apply(&events("U10 a1, U20 a2, U40 a3, U50 c, D70, D80"));
    // It reveals a hidden row, hides a new one, and so writes every kind of file.
    let (batch, other) = (events("U30 b, U45 a4"), events("U15 z"));
    for lasting in [false, true] {
        for step in 0.. {
            let (target, storage) = (original.copy(), Faulty::new(step, lasting));
            let result = target.try_apply(&batch, json!({}), &storage.session());
            let has_landed = target.table.open().version() == Some(1);
            assert!(
                has_landed == result.is_ok() || matches!(result, Err(Error::UnknownOutcome { .. })),
                "step {step}: {result:?}"
            );

            let repeats = (step + usize::from(lasting)) % 2 == 0;
            target.apply(if repeats { &batch } else { &other });
            let expected = match (repeats, has_landed) {
                (true, _) => {
                    "a2[10,30)@20 b-[30,40)@30 a4[40,50)@45 c-[50,70)@50 | a1[10,)@10 a3[40,)@40 T80"
                }
                (false, true) => {
                    "a1[10,15)@10 z-[15,20)@15 a2[20,30)@20 b-[30,40)@30 a4[40,50)@45 c-[50,70)@50 | a3[40,)@40 T80"
                }
                (false, false) => {
                    "a1[10,15)@10 z-[15,20)@15 a3[20,50)@40 c-[50,70)@50 | a2[20,)@20 T80"
                }
            };
            assert_eq!(tables(&target), expected, "step {step}: {result:?}");
            if !storage.has_failed() {
                assert!(step > 20 && result.is_ok());
                break;
            }
        }
    }
}

#[test]
fn a_first_batch_that_was_cut_off_does_not_block_the_next() {
    for step in 0.. {
        let (target, storage) =
            (Dimension::new("c string, p string", json!({})), Faulty::new(step, true));
        let result = target.try_apply(&events("U10 a, U20 a"), json!({}), &storage.session());
        target.apply(&events("U10 a, U20 a"));
        assert_eq!(tables(&target), "a-[10,)@20 | a-[10,)@10");
        if !storage.has_failed() {
            return assert!(step > 10 && result.is_ok());
        }
    }
}

#[test]
fn of_two_racing_runs_one_conflicts() {
    // The last pair changes only hidden state, so that no file of the target shows the clash.
    for (before, first, second, after) in [
        (None, "U10 a", "U20 b", "a-[10,20)@10 b-[20,)@20 | "),
        (Some("U5 z"), "U10 a", "U20 b", "z-[5,10)@5 a-[10,20)@10 b-[20,)@20 | "),
        (Some("U30 z"), "D10", "D20", "z-[30,)@30 | T10 T20"),
    ] {
        let target = Dimension::new("c string, p string", json!({}));
        before.iter().for_each(|batch| drop(target.apply(&events(batch))));
        let [winner, loser] = [first, second].map(|batch| {
            target.table.plan(target.request(&events(batch), json!({})), &session(1)).unwrap()
        });
        winner.run().unwrap();
        let files = target.table.listing();
        assert!(matches!(loser.run(), Err(Error::Conflict(_))));
        assert_eq!(target.table.listing(), files);
        target.apply(&events(second));
        assert_eq!(tables(&target), after);
    }
}
