//! `install` copies this binary into a folder that both CLIs search before any registry.

use std::path::{Path, PathBuf};
use std::{fs, io};

use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;

use super::{CommandOutput, CommandResult};

/// Terraform and OpenTofu each assume their own host for a source that names none.
const DEFAULT_HOSTS: [&str; 2] = ["registry.terraform.io", "registry.opentofu.org"];

#[derive(clap::Args)]
pub struct Install {
    /// The plugin folder or filesystem mirror [default: ~/.terraform.d/plugins, or the user's data
    /// folder if creating that would hide OpenTofu's XDG configuration]
    #[arg(long, value_name = "FOLDER")]
    dir: Option<PathBuf>,
}

impl Install {
    pub fn run(self) -> CommandResult {
        let root =
            self.dir.or_else(default_folder).ok_or("there is no home folder; give `--dir`")?;
        let version = env!("CARGO_PKG_VERSION");
        let system = std::env::consts::OS.replace("macos", "darwin");
        let machine = std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");

        let mut output = String::new();
        for host in DEFAULT_HOSTS {
            let folder = root.join(format!("{host}/osdrift/ansible/{version}/{system}_{machine}"));
            let path = folder.join(format!("terraform-provider-ansible_v{version}"));
            copy_this_binary(&folder, &path)
                .map_err(|error| format!("cannot write `{}`: {error}", path.display()))?;
            output += &format!("Installed {}\n", path.display());
        }
        output += "\nUse it with `source = \"osdrift/ansible\"` in `required_providers`. If this \
                   replaced another build of the same version, remove the provider from \
                   `.terraform.lock.hcl` before `init`.\n";
        Ok(CommandOutput::success(output))
    }
}

/// OpenTofu uses its XDG folders only while `~/.terraform.d` does not exist. Both CLIs also search
/// Terraform's folder among the user's data.
fn default_folder() -> Option<PathBuf> {
    let folders = Xdg::new().ok()?;
    let classic = folders.home_dir().join(".terraform.d");
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let uses_xdg = is_set("XDG_CONFIG_HOME")
        || is_set("XDG_DATA_HOME")
        || folders.config_dir().join("opentofu").exists();
    let folder = if classic.exists() || !uses_xdg {
        classic
    } else if cfg!(target_os = "macos") {
        folders.home_dir().join("Library/Application Support/io.terraform")
    } else {
        folders.data_dir().join("terraform")
    };
    Some(folder.join("plugins"))
}

/// The copy is renamed into place, since writing over a binary fails while it is running.
fn copy_this_binary(folder: &Path, path: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let copy = tempfile::NamedTempFile::new_in(folder)?.into_temp_path();
    fs::copy(std::env::current_exe()?, &copy)?;
    copy.persist(path).map_err(|failure| failure.error)
}
