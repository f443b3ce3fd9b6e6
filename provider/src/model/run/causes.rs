//! Why a host stopped before the end of the playbook. Ansible gives no error codes, so the cause is
//! told from the wording of its message.

use itertools::Itertools;

use crate::model::run::event::TaskStatus;
use crate::model::run::trace::TaskOutcome;
use crate::model::support::{Mask, contains_any, strip_prefixes};

/// An error that has several causes lists them in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StopCause {
    TaskFailure,
    /// The host never answered.
    Unreachable,
    /// The host answered at first.
    ConnectionLost,
    Authentication,
    /// It was the bastion that refused the login.
    Bastion,
    Vault,
    BecomePassword,
    HostKey,
    NoConnectionPlugin,
    /// The machine that runs Ansible has no `ssh`.
    NoSsh,
    /// The worker or the container that Ansible runs in did not answer, or stopped answering.
    RemoteLost,
    Timeout,
    Cancelled,
    /// Something other than the provider killed Ansible or one of its forks.
    Killed,
    /// Ansible gave up by itself, as on a syntax error in an included file.
    AnsibleError,
    /// A failure on another host ended the playbook for this one too.
    NotReached,
}

/// The phrases of a refused login. Any refused password has the first. The others are for keys and
/// certificates, under OpenSSH, `paramiko_ssh`, `libssh`, `winrm` and `psrp`.
const LOGIN_REFUSED: [&str; 7] = [
    PASSWORD_REFUSED,
    "Permission denied (",
    "Permission denied, please",
    "authentication fail",
    "Failed to authenticate",
    "failed to authenticate",
    "credentials were rejected",
];

/// The provider's own plugins raise errors with these phrases. Ansible passes on only an error's
/// text.
const BASTION_REFUSED: &str = "The bastion refused the login";
const NO_SSH: &str = "There is no SSH client";
const PASSWORD_REFUSED: &str = "The password was refused";

/// The message for a connection that ended with no error text. When keep-alives go unanswered, only
/// the SSH master says so, and its errors are discarded.
const SILENT_LOSS: &str = "The host stopped answering on an open connection, as a frozen one does.";

pub const VAULT_LOCKED: [&str; 3] = ["Decryption failed", "no vault secrets", "undecryptable"];

pub const VAULT_HINT: &str = "Check `vault_passwords` and `vault_password_files`. Until the vault \
                              opens, the apply will fail too.";

const BECOME_REFUSED: [&str; 6] = [
    "Duplicate become password prompt",
    "Missing sudo password",
    "Incorrect sudo password",
    "Incorrect su password",
    "waiting for privilege escalation prompt",
    "waiting for become success",
];

/// Releases of Ansible say in these ways that a module gave no result.
const NO_MODULE_RESULT: [&str; 3] =
    ["MODULE FAILURE", "Module result deserialization failed", "Premature end of stream"];

impl StopCause {
    /// Tells why a host stopped at `outcome`. `host_answered` is whether the host had answered at
    /// all, and only decides between [`StopCause::ConnectionLost`] and [`StopCause::Unreachable`].
    pub fn of(outcome: &TaskOutcome, host_answered: bool) -> StopCause {
        let message = outcome.message();
        if outcome.status != TaskStatus::Unreachable {
            cause_of_failure(message)
        } else if message.contains("Host key verification failed") {
            StopCause::HostKey
        } else if message.contains(NO_SSH) {
            StopCause::NoSsh
        } else if message.contains(BASTION_REFUSED) {
            StopCause::Bastion
        } else if contains_any(message, &LOGIN_REFUSED) {
            StopCause::Authentication
        } else if host_answered {
            StopCause::ConnectionLost
        } else {
            StopCause::Unreachable
        }
    }

    /// Tells whether the fault lies in the playbook's own logic, and not on the way to the host.
    pub fn is_the_playbooks(self) -> bool {
        self == StopCause::TaskFailure
    }

    pub fn name(self) -> &'static str {
        match self {
            StopCause::TaskFailure => "task failure",
            StopCause::Unreachable => "unreachable",
            StopCause::ConnectionLost => "connection lost",
            StopCause::Authentication | StopCause::Bastion | StopCause::BecomePassword => {
                "authentication"
            }
            StopCause::Vault => "vault",
            StopCause::HostKey => "host key",
            StopCause::NoConnectionPlugin => "missing connection plugin",
            StopCause::NoSsh => "missing `ssh`",
            StopCause::RemoteLost => "Ansible out of reach",
            StopCause::Timeout => "timeout",
            StopCause::Cancelled => "cancelled",
            StopCause::Killed => "Ansible killed",
            StopCause::AnsibleError => "Ansible error",
            StopCause::NotReached => "not reached",
        }
    }

    /// Says what to do about it, where there is more to do than to apply again.
    pub fn hint(self) -> Option<&'static str> {
        match self {
            StopCause::Authentication => Some(
                "Check `ssh.user`, and `ssh.private_key`, `ssh.private_key_file` or `ssh.password`.",
            ),
            StopCause::Bastion => Some(
                "Check the user in `ssh.proxy_jump`. The bastion gets the hosts' key or password, \
                 unless it has its own in `ssh.proxy_private_key`, `ssh.proxy_private_key_file` or \
                 `ssh.proxy_password`.",
            ),
            StopCause::Vault => Some(VAULT_HINT),
            StopCause::BecomePassword => {
                Some("Set `become_password` to the password that `become` needs there.")
            }
            StopCause::HostKey => Some(
                "No task or secret was sent. If the machine was rebuilt on purpose, accept it: give \
                 its entry in `hosts` a new `instance_id`, or put its new key in `host_keys`.",
            ),
            StopCause::NoConnectionPlugin => Some(
                "Install the collection that has it, by hand or through `requirements_file`. \
                 `connection = \"docker\"` needs `community.docker`.",
            ),
            StopCause::NoSsh => Some(
                "Install OpenSSH's client where Ansible runs. `ansible_version` does not bring one.",
            ),
            _ => None,
        }
    }

    /// Says why a check could not look at a host.
    pub fn explain(self, outcome: &TaskOutcome, mask: &Mask) -> String {
        let mut message = stop_message(outcome, mask);
        if self == StopCause::Vault {
            message += &format!("\nIt is read by the task at {}.", outcome.task.place());
        }
        self.with_name_and_hint(&message)
    }

    fn with_name_and_hint(self, message: &str) -> String {
        let explanation = format!("{}: {message}", self.name());
        match self.hint() {
            Some(hint) => format!("{explanation}\n{hint}"),
            None => explanation,
        }
    }
}

/// Tells whether the `errors` of `ssh` say that a host which takes passwords refused the login.
pub fn is_refusal_by_password_host(errors: &str) -> bool {
    let Some((_, rest)) = errors.split_once("Permission denied (") else { return false };
    let methods = rest.split(')').next().unwrap_or_default();
    // If the connection to a bastion has ended, the refusal was the bastion's.
    contains_any(methods, &["password", "keyboard-interactive"])
        && !errors.contains("UNKNOWN port 65535")
}

/// Says why a replay could not log in, in the words that a full check would have.
pub fn explain_refused_password(errors_of_ssh: &str, mask: &Mask) -> String {
    let errors = errors_of_ssh.trim();
    let message = format!("{PASSWORD_REFUSED}: Failed to connect to the host via ssh: {errors}");
    let message = mask.message(&without_noise(&mask.text(&message).to_string()));
    StopCause::Authentication.with_name_and_hint(&message.to_string())
}

/// Says why a replay lost its connection.
pub fn explain_lost_replay(errors_of_ssh: &str, mask: &Mask) -> String {
    let errors = mask.message(&without_noise(&mask.text(errors_of_ssh).to_string())).to_string();
    let reason = if errors.trim().is_empty() { SILENT_LOSS } else { &errors };
    StopCause::Unreachable.with_name_and_hint(reason)
}

/// Returns the masked message of the task at which a host stopped, without the parts that would
/// mislead or that differ from one attempt to the next.
pub(super) fn stop_message(outcome: &TaskOutcome, mask: &Mask) -> String {
    let message = match StopCause::of(outcome, false) {
        StopCause::HostKey => host_key_message(outcome.message()),
        _ => with_a_reason(without_noise(&mask.text(outcome.message()).to_string())),
    };
    mask.message(&message).to_string()
}

/// Gives a reason to a message that has none. Ansible ends its message with the errors of `ssh`,
/// which may be empty.
fn with_a_reason(message: String) -> String {
    let lacks_errors =
        ["via ssh:", "over ssh:"].iter().any(|end| message.trim_end().ends_with(end));
    if lacks_errors { SILENT_LOSS.to_owned() } else { message }
}

fn cause_of_failure(message: &str) -> StopCause {
    // A task's own `ssh` or `sudo` could say the same further down, in its standard error.
    let first_line = message.lines().next().unwrap_or("");
    let sudo_stopped_the_module = message.contains("\nsudo: a password is required")
        && contains_any(message, &NO_MODULE_RESULT);
    if contains_any(first_line, &BECOME_REFUSED) || sudo_stopped_the_module {
        StopCause::BecomePassword
    } else if first_line.contains(PASSWORD_REFUSED) {
        // `wait_for_connection` fails where another task would be unreachable.
        StopCause::Authentication
    } else if first_line.contains("connection plugin") && first_line.contains("not found") {
        StopCause::NoConnectionPlugin
    } else if contains_any(first_line, &VAULT_LOCKED) {
        StopCause::Vault
    } else {
        StopCause::TaskFailure
    }
}

/// Replaces the message of `ssh`, which advises editing a `known_hosts` file that is temporary.
fn host_key_message(message: &str) -> String {
    if !contains_any(message, &["has changed", "HAS CHANGED"]) {
        return "The SSH host key is not among those that are trusted.".to_owned();
    }
    let mut text = "The SSH host key is not the one that is known for this host.".to_owned();
    if let Some(fingerprint) = message.split_whitespace().find(|word| word.starts_with("SHA256:")) {
        text += &format!(" It now offers {}.", fingerprint.trim_end_matches('.'));
    }
    text
}

fn without_noise(message: &str) -> String {
    let is_noise =
        |line: &str| line.contains("Warning: Permanently added") || line.starts_with("debug");
    let message = strip_prefixes(message, &["Task failed: ", "Module failed: ", "Action failed: "]);
    // The first line from `ssh` follows Ansible's own words, and must be judged apart from them.
    let split = message.replacen("via ssh: ", "via ssh:\n", 1);
    let kept = split.lines().filter(|line| !is_noise(line)).join("\n");
    kept.replacen("via ssh:\n", "via ssh: ", 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_that_ends_without_a_word_still_has_a_reason() {
        let mask = Mask::new([]);
        for errors in ["", "Warning: Permanently added 'web' to the list of known hosts.\r\n"] {
            assert_eq!(explain_lost_replay(errors, &mask), format!("unreachable: {SILENT_LOSS}"));
            let message = format!("Task failed: Failed to connect to the host via ssh: {errors}");
            assert_eq!(with_a_reason(without_noise(&message)), SILENT_LOSS);
        }
        let piped = "Data could not be sent. Make sure this host can be reached over ssh: ";
        assert_eq!(with_a_reason(piped.to_owned()), SILENT_LOSS);
        assert_eq!(with_a_reason("via ssh: refused".to_owned()), "via ssh: refused");
    }

    #[test]
    fn only_a_host_that_takes_passwords_can_have_refused_one() {
        assert!(is_refusal_by_password_host("a@b: Permission denied (publickey,password)."));
        assert!(!is_refusal_by_password_host("a@b: Permission denied (publickey).\nNo password!"));
        let bastion = "a@b: Permission denied (password).\nConnection closed by UNKNOWN port 65535";
        assert!(!is_refusal_by_password_host(bastion));
    }
}
