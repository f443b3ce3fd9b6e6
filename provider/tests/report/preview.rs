//! A preview that the resource writes is read back whole.

use provider::formats::preview::{OtherVersion, Preview, PreviewPart};
use provider::model::drift::findings::DiffTexts;
use provider::model::drift::observation::HostTexts;

/// Each finding is a host, a task, and the observed and wanted texts.
fn written_and_read(findings: &[[&str; 4]]) -> Preview {
    let mut found = HostTexts::new();
    for [host, task, observed, wanted] in findings {
        let texts = DiffTexts { observed: observed.to_string(), wanted: wanted.to_string() };
        found.entry((*host).into()).or_default().insert(task.to_string(), texts);
    }
    // The playbook's name and the id are the user's text, and cannot pass for a version.
    let warning = Preview::of_texts(&found).into_warning("a [version 2]", "b [version 3]");
    Preview::from_warning(&warning.summary, &warning.detail).unwrap().unwrap()
}

#[test]
fn hosts_tasks_and_lines_survive_the_round_trip() {
    let preview = written_and_read(&[
        ["web1", "app : Install:", "same:\nold", "same:\nnew"],
        ["web2", "app : Install:", "same:\nold", "same:\nnew"],
        ["db", "(not checked)", "unreachable:\n\n  why", ""],
        ["db", "Users", "a", "b"],
    ]);
    let task = |hosts, task, lines| PreviewPart::Task { hosts, task, lines };
    let expected = [
        task("db", "(not checked)", vec!["unreachable:", "", "  why"]),
        task("db", "Users", vec!["- a", "+ b"]),
        task("web1 and web2", "app : Install:", vec!["  same:", "- old", "+ new"]),
    ];
    assert_eq!(preview.parts(), expected);
}

#[test]
fn an_empty_preview_and_one_that_was_cut_end_in_a_note() {
    let empty = written_and_read(&[]);
    assert!(matches!(empty.parts()[..], [PreviewPart::Note(note)] if note.contains("nothing")));

    let long = written_and_read(&[["web", "Motd", &"line\n".repeat(100), ""]]);
    assert_eq!(long.parts().last(), Some(&PreviewPart::Note("... and 22 more lines")));
}

#[test]
fn another_warning_is_skipped_and_another_version_is_refused() {
    assert_eq!(Preview::from_warning("web1 is held", ""), Ok(None));
    let later = "Preview of site.yml with the new arguments (id 1) [version 2]";
    assert_eq!(Preview::from_warning(later, ""), Err(OtherVersion(2)));
}
