//! What a plan makes of files that changed while no refresh was looking.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use provider::model::inputs::edits::{Edits, FileState};
use provider::model::lifecycle::plan::{CommandTimes, edits_without_refresh};

fn at(second: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(second)
}

#[test]
fn the_time_of_an_edit_tells_whether_a_saved_plan_has_seen_it() {
    let command = CommandTimes { plan_saved: Some(at(10)), began: at(20) };
    let found = Edits::from([("vars.yml".to_owned(), FileState::Content("new".into()))]);
    let edits_if_written_at = |second| {
        edits_without_refresh(&Edits::new(), found.clone(), &command, |_| Some(at(second)))
    };

    assert_eq!(edits_if_written_at(5), Ok(found.clone()));
    let error = edits_if_written_at(15).unwrap_err();
    assert!(error.detail.starts_with("`vars.yml` changed after the plan was saved"));
    assert_eq!(edits_if_written_at(25), Ok(Edits::new()), "this very apply wrote it");
}

#[test]
fn each_state_of_a_file_is_stored_as_the_release_stored_it() {
    let stored = r#"["","listed","unreadable","edited during the apply","00ff"]"#;
    let states: Vec<FileState> = serde_json::from_str(stored).unwrap();
    assert_eq!(states[0], FileState::Gone);
    assert_eq!(states[3], FileState::EditedDuringApply);
    assert_eq!(serde_json::to_string(&states).unwrap(), stored);
}
