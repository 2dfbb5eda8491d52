//! What a run that was killed on a full disk leaves: a link to the only copy, in the backup folder.
use std::{fs, os::unix::fs::symlink, path::PathBuf};

use crate::common::{
    Conversation, Home, Session, home::text, snapshot::assert_same_bytes, store::KEY,
};

fn home_with_parked() -> (Home, Session, PathBuf) {
    let home = Home::new();
    let session = home.state.add(KEY, &Conversation::with_turns("chat", 10));
    let copy = home.path.join("roomy/parked/0badc0de");
    fs::create_dir_all(copy.parent().unwrap()).unwrap();
    fs::rename(&session.path, &copy).unwrap();
    symlink(&copy, &session.path).unwrap();
    (home, session, copy)
}

#[test]
fn it_is_reported_until_a_writing_run_has_put_it_back_and_its_copy_stays() {
    for fix in [
        &["cleanup"][..],
        &["archive", "--purge", "0"],
        &["doctor", "--fix"],
    ] {
        let (home, session, copy) = home_with_parked();
        let original = session.bytes();
        home.run(&["scan"]).exits(0).says("keep that disk mounted");
        assert_eq!(
            text(&home.json(&["doctor"])["findings"][0]["check"]),
            "parked-file"
        );
        home.json(&[fix, &["--backup-dir", "roomy"]].concat());
        assert!(!session.path.is_symlink());
        assert_same_bytes(&original, session.bytes());
        assert_same_bytes(&original, fs::read(copy).unwrap());
        assert_eq!(home.json(&["doctor"])["findings"], serde_json::json!([]));
    }
}

#[test]
fn a_new_state_folder_in_the_old_place_never_deletes_the_copy() {
    let (home, _, copy) = home_with_parked();
    fs::rename(&home.state.root, home.path.join("moved")).unwrap();
    home.state.add(KEY, &Conversation::with_turns("chat", 10));
    home.json(&["cleanup", "--keep", "2", "--backup-dir", "roomy"]);
    home.json(&["archive", "--purge", "0", "--backup-dir", "roomy"]);
    assert!(copy.exists());
}

#[test]
fn without_its_disk_it_is_an_error_that_says_so() {
    let (home, session, _) = home_with_parked();
    fs::rename(home.path.join("roomy"), home.path.join("unmounted")).unwrap();
    home.run(&["cleanup", "--keep", "4"])
        .exits(1)
        .says("mount that disk");
    home.run(&["cleanup"]).says("keep that disk mounted");
    assert!(session.path.is_symlink());
}

#[test]
fn a_run_leaves_alone_what_another_state_folder_is_writing_to_a_shared_backup_folder() {
    let home = Home::new();
    let unfinished = home
        .state
        .write(home.path.join("roomy/.ocm-tmp-0123456789abcdef-Ab12Cd"), "");
    home.json(&["cleanup", "--backup-dir", "roomy"]);
    assert!(unfinished.exists());
}

#[test]
fn a_link_of_the_users_own_into_a_folder_called_parked_stays_a_link() {
    let (home, session, copy) = home_with_parked();
    let own = copy.with_file_name("chat.jsonl");
    fs::rename(&copy, &own).unwrap();
    fs::remove_file(&session.path).unwrap();
    symlink(&own, &session.path).unwrap();
    home.run(&["cleanup", "--keep", "4"])
        .exits(1)
        .says("symbolic link");
    assert!(session.path.is_symlink());
}
