//! The Python that runs inside Ansible, embedded in this program.

use std::io;

use super::workspace::Folders;

macro_rules! embed {
    ($($path:literal),* $(,)?) => {
        &[$(($path, include_str!(concat!("../../python/", $path)))),*]
    };
}

pub const FILES: &[(&str, &str)] = embed![
    "plugins/action/terraform_reach.py",
    "plugins/callback/terraform_events.py",
    "plugins/modules/terraform_watch.py",
    "plugins/vars/terraform_startup.py",
    "terraform_ansible/__init__.py",
    "terraform_ansible/channel.py",
    "terraform_ansible/fast/__init__.py",
    "terraform_ansible/fast/fingerprint.py",
    "terraform_ansible/fast/hazards.py",
    "terraform_ansible/fast/payload.py",
    "terraform_ansible/fast/recorder.py",
    "terraform_ansible/inventory.py",
    "terraform_ansible/output.py",
    "terraform_ansible/patch.py",
    "terraform_ansible/prologue.py",
    "terraform_ansible/results.py",
    "terraform_ansible/sources.py",
    "terraform_ansible/ssh.py",
    "terraform_ansible/startup.py",
    "terraform_ansible/tasks.py",
    "terraform_ansible/vault.py",
    "terraform_ansible/worker.py",
];

pub fn write(folders: &Folders) -> io::Result<()> {
    FILES.iter().try_for_each(|(path, source)| folders.write(path, source).map(drop))
}

/// The program that replays module calls on a host, less its call of `main`.
pub fn replayer() -> String {
    let fingerprint = include_str!("../../python/terraform_ansible/fast/fingerprint.py");
    let replay = include_str!("../../python/terraform_ansible/fast/replay.py");
    // Python allows this line only at the top.
    format!("{fingerprint}{}", replay.replace("from __future__ import annotations", ""))
}
