//! The provider's log: standard error, which Terraform shows under `TF_LOG` or `TF_LOG_PROVIDER`.

use std::io::Write;
use std::sync::LazyLock;

pub fn is_on() -> bool {
    static ON: LazyLock<bool> = LazyLock::new(|| {
        ["TF_LOG", "TF_LOG_PROVIDER"].iter().any(|name| std::env::var_os(name).is_some())
    });
    *ON
}

/// `line` must already be masked.
pub fn info(line: impl std::fmt::Display) {
    if is_on() {
        // The pipe is gone once Terraform is killed, and cleaning up must go on.
        let _ = std::io::stderr().write_all(format!("[INFO] {line}\n").as_bytes());
    }
}
