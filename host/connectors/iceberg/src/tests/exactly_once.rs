use super::*;
use crate::intent::Intent;

#[test]
fn all_files_of_a_table_share_one_snapshot_though_some_ended_early() {
    let catalog = MemoryCatalog::new();
    let mut run = Run::start(&catalog, "max-open-partitions = 2");
    run.write_to(&[1, 2, 3, 4, 1]);
    assert!(run.progress.sealed.is_empty());
    run.commit(&[5]);
    let metadata = catalog.table("ods.t").metadata;
    let [snapshot] = &metadata.snapshots[..] else {
        panic!("{metadata:?}");
    };
    assert_eq!(snapshot.summary["added-data-files"], "6");
    assert_eq!(catalog.stored("ods.t"), catalog.reachable("ods.t"));
}

#[test]
fn a_table_whose_files_all_ended_early_is_sealed_when_it_falls_due() {
    let toml = "table = 'ods.%{table}'\nmax-open-partitions = 1\ncommit.interval = '20ms'";
    let mut run = Run::start(&MemoryCatalog::new(), toml);
    run.write(&[
        (&[("table", "a")], r#"{"id":1}"#),
        (&[("table", "b")], r#"{"id":1}"#),
    ]);
    while let Some(due) = run.sink.next_due() {
        std::thread::sleep(due.saturating_duration_since(std::time::Instant::now()));
        run.sink.seal(Seal::Due, &mut run.progress).unwrap();
    }
    assert_eq!(run.progress.sealed.len(), 2);
}

#[test]
fn an_intent_is_published_once_whatever_is_lost_and_whoever_repeats_it() {
    let catalog = MemoryCatalog::new();
    let mut run = Run::start(&catalog, "");
    let intent = run.intent_for(&[1, 2]);
    (catalog.faults.lock()).extend([Fault::LostRequest, Fault::Refusal, Fault::LostReply]);
    for rows in [0, 0, 2] {
        assert!(run.sink.publish(&intent).is_err());
        assert_eq!(catalog.rows("ods.t"), rows);
    }
    run.publish(&intent);
    run.commit(&[3]);
    catalog.alter("ods.t", |it| drop(it.snapshots.remove(0)));
    std::fs::remove_dir_all(catalog.root.path().join("ods.t/data")).unwrap();
    Run::start(&catalog, "table = 'other.%{table}'").publish(&intent);
    assert_eq!(catalog.rows("ods.t"), 3);
}

#[test]
fn of_two_agents_that_perform_one_intent_at_once_only_one_commits() {
    let catalog = MemoryCatalog::new();
    let (mut run, mut heir) = (Run::start(&catalog, ""), Run::start(&catalog, ""));
    let intent = run.intent_for(&[1]);
    let copy = intent.clone();
    (catalog.faults.lock()).push_back(Fault::Race(Box::new(move || heir.publish(&copy))));
    run.publish(&intent);
    assert_eq!(catalog.rows("ods.t"), 1);
    assert_eq!(catalog.stored("ods.t"), catalog.reachable("ods.t"));
}

#[test]
fn an_intent_is_numbered_above_those_that_wait_from_an_earlier_run() {
    let catalog = MemoryCatalog::new();
    let mut run = Run::start(&catalog, "");
    let mut intents = vec![run.intent_for(&[1]), run.intent_for(&[2])];
    let mut run = Run::resume(&catalog, "", &run.agent);
    intents.push(run.intent_for(&[3]));
    for intent in &intents {
        run.publish(intent);
        run.publish(intent);
    }
    Run::start(&catalog, "").commit(&[4]);
    assert_eq!(catalog.rows("ods.t"), 4);
}

#[test]
fn agents_with_one_id_that_give_one_number_to_two_intents_lose_neither() {
    let catalog = MemoryCatalog::new();
    let (mut one, mut other) = (Run::start(&catalog, ""), Run::start(&catalog, ""));
    let intents = [one.intent_for(&[1]), other.intent_for(&[2])];
    for intent in intents.iter().chain(&intents) {
        one.publish(intent);
    }
    assert_eq!(catalog.rows("ods.t"), 2);
}

#[test]
fn an_intent_that_others_with_its_counter_have_overtaken_is_not_taken_for_published() {
    let catalog = MemoryCatalog::new();
    let (mut slow, mut fast) = (Run::start(&catalog, ""), Run::start(&catalog, ""));
    let intent = slow.intent_for(&[1]);
    fast.commit(&[2]);
    fast.commit(&[3]);
    assert_eq!(slow.sink.publish(&intent).unwrap(), Outcome::NotPublished);
}

/// Has `commits` follow an intent under its counter, and then performs it. With `expires`, only the
/// last snapshot is left by then.
fn outcome_after(commits: usize, was_published: bool, expires: bool) -> Outcome {
    let catalog = MemoryCatalog::new();
    let (mut slow, mut copy) = (Run::start(&catalog, ""), Run::start(&catalog, ""));
    let intent = slow.intent_for(&[1]);
    if was_published {
        copy.publish(&intent);
    }
    (0..commits).for_each(|_| copy.commit(&[2]));
    catalog.alter("ods.t", |it| {
        let last = it.last_sequence_number;
        (it.snapshots).retain(|it| !expires || it.sequence_number == last);
    });
    let rows = catalog.rows("ods.t");
    let outcome = slow.sink.publish(&intent).unwrap();
    assert_eq!(catalog.rows("ods.t"), rows);
    outcome
}

#[test]
fn after_expiry_the_counter_tells_what_became_of_a_recent_intent() {
    let published = Outcome::Published("ods.t".into());
    assert_eq!(outcome_after(8, true, true), published);
    assert_eq!(outcome_after(9, false, true), Outcome::NotPublished);
}

#[test]
fn of_an_older_intent_only_snapshots_can_tell_and_without_them_it_is_in_doubt() {
    let published = Outcome::Published("ods.t".into());
    assert_eq!(outcome_after(9, true, false), published);
    assert_eq!(outcome_after(10, false, false), Outcome::NotPublished);
    for (commits, was_published) in [(9, true), (10, false)] {
        let outcome = outcome_after(commits, was_published, true);
        assert!(matches!(outcome, Outcome::Unknown(_)), "{outcome:?}");
    }
}

#[test]
fn an_intent_that_would_spoil_the_table_is_not_published() {
    type Spoiler = fn(&MemoryCatalog);
    let spoilers: [(Spoiler, &str); 3] = [
        (
            |it| std::fs::remove_file(&it.stored("ods.t/data")[1]).unwrap(),
            "has removed",
        ),
        (
            |it| std::fs::remove_file(&it.stored("ods.t/metadata")[0]).unwrap(),
            "has removed",
        ),
        (
            |it| {
                it.alter("ods.t", |it| {
                    it.schemas[0]["fields"][0]["required"] = true.into()
                })
            },
            "has come to require `id`",
        ),
    ];
    for (spoil, reason) in spoilers {
        let catalog = MemoryCatalog::new();
        let intent = Run::start(&catalog, "").intent_for(&[1, 2]);
        spoil(&catalog);
        let mut run = Run::start(&catalog, "");
        assert_eq!(run.sink.publish(&intent).unwrap(), Outcome::NotPublished);
        assert!(run.agent.record().faults[0].contains(reason));
        assert_eq!(catalog.rows("ods.t"), 0);
    }
}

#[test]
fn a_table_that_takes_the_name_of_another_gets_none_of_its_files() {
    let catalog = MemoryCatalog::new();
    let mut run = Run::start(&catalog, "");
    let intent = run.intent_for(&[1]);
    run.write_to(&[2]);
    catalog.alter("ods.t", |it| it.table_uuid = "another".into());
    assert!(run.seal().is_empty() && run.waits().contains("dropped or replaced"));
    let outcome = Run::start(&catalog, "").sink.publish(&intent);
    assert!(matches!(outcome, Ok(Outcome::Unknown(_))), "{outcome:?}");
}

#[test]
fn an_intent_of_the_first_version_is_read_and_written_as_it_was() {
    let stored = include_str!("../../fixtures/intent-1.json").trim_end();
    let intent: Intent = serde_json::from_str(stored).unwrap();
    assert_eq!(serde_json::to_string(&intent).unwrap(), stored);
}
