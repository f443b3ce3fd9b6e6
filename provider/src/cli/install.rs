//! `install` copies this binary into the folder that both CLIs search before any registry.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{CommandOutput, CommandResult};

/// Terraform and OpenTofu each assume their own host for a source that names none.
const DEFAULT_HOSTS: [&str; 2] = ["registry.terraform.io", "registry.opentofu.org"];

#[derive(clap::Args)]
pub struct Install {
    /// The plugin folder or filesystem mirror [default: ~/.terraform.d/plugins]
    #[arg(long, value_name = "FOLDER")]
    dir: Option<PathBuf>,
}

impl Install {
    pub fn run(self) -> CommandResult {
        let home = || Some(std::env::home_dir()?.join(".terraform.d/plugins"));
        let root = self.dir.or_else(home).ok_or("there is no home folder; give `--dir`")?;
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

/// The copy is renamed into place, since writing over a binary fails while it is running.
fn copy_this_binary(folder: &Path, path: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let copy = tempfile::NamedTempFile::new_in(folder)?.into_temp_path();
    fs::copy(std::env::current_exe()?, &copy)?;
    copy.persist(path).map_err(|failure| failure.error)
}
