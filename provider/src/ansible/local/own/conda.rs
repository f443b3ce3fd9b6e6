//! Downloads the locked packages of conda-forge's Python, and unpacks them into one prefix.
//!
//! The `rattler` crate would do the same, but it is far larger, and it turns on `preserve_order` in
//! `serde_json` for the whole program.

use std::error::Error;
use std::fs;
use std::io::Cursor;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use futures_util::future::try_join_all;
use rattler_conda_types::package::{FileMode, PackageFile, PathsJson};
use regex::bytes::{NoExpand, Regex};
use reqwest::{Client, Url};
use tokio::task::block_in_place;
use zip::ZipArchive;

use super::condarc::{Condarc, with_causes};
use super::lock_files::CondaPackage;
use crate::ansible::process::Environment;

const ATTEMPTS: u64 = 3;

pub async fn install(
    packages: &[CondaPackage],
    prefix: &Path,
    environment: &Environment,
) -> Result<(), String> {
    let condarc = Condarc::read(environment)?;
    let channel = Url::parse(&format!("{}/", condarc.channel()))
        .map_err(|error| format!("The mirror of conda-forge is not an address: {error}."))?;
    let client = match channel.scheme() {
        "file" => None,
        _ => Some(condarc.client()?),
    };
    let downloads = packages.iter().map(|package| download(client.as_ref(), &channel, package));
    for (package, bytes) in packages.iter().zip(try_join_all(downloads).await?) {
        block_in_place(|| unpack(&bytes, prefix))
            .map_err(|error| format!("Cannot unpack `{}`: {error}.", package.file))?;
    }
    Ok(())
}

/// Fetches a package and verifies its hash. `client` is `None` if the channel is a local folder.
async fn download(
    client: Option<&Client>,
    channel: &Url,
    package: &CondaPackage,
) -> Result<Vec<u8>, String> {
    let CondaPackage { file, sha256 } = package;
    let address = channel.join(file).map_err(|error| error.to_string())?;
    let bytes: Result<_, Box<dyn Error + Send + Sync>> = match client {
        // The error must not show the address, whose path can hold a token.
        Some(client) => fetch(client, &address).await.map_err(|error| error.without_url().into()),
        None => fs::read(address.to_file_path().unwrap_or_default()).map_err(Into::into),
    };
    let server = channel.host_str().unwrap_or(channel.path());
    let bytes = bytes.map_err(|error| {
        let why = with_causes(&*error);
        format!(
            "Cannot download `{file}` from {server}: {why}.\n\
             A mirror, a proxy and certificates can be set in `.condarc`."
        )
    })?;
    if hex::encode(block_in_place(|| digest(&SHA256, &bytes))) != *sha256 {
        return Err(format!("`{file}` from {server} has another hash than the provider expects."));
    }
    Ok(bytes)
}

async fn fetch(client: &Client, address: &Url) -> reqwest::Result<Vec<u8>> {
    let once =
        || async { client.get(address.clone()).send().await?.error_for_status()?.bytes().await };
    let may_pass =
        |error: &reqwest::Error| error.status().is_none_or(|code| code.is_server_error());
    for attempt in 1..ATTEMPTS {
        match once().await {
            Err(error) if may_pass(&error) => {
                tokio::time::sleep(Duration::from_secs(attempt)).await
            }
            result => return result.map(Vec::from),
        }
    }
    once().await.map(Vec::from)
}

/// Unpacks a `.conda` package, which is a zip file of two compressed tar archives, into `prefix`.
///
/// `tar` writes nothing outside `prefix`, whatever names and links an archive holds.
fn unpack(package: &[u8], prefix: &Path) -> Result<(), Box<dyn Error>> {
    let mut package = ZipArchive::new(Cursor::new(package))?;
    for index in 0..package.len() {
        let member = package.by_index(index)?;
        if member.name_raw().ends_with(b".tar.zst") {
            tar::Archive::new(zstd::Decoder::new(member)?).unpack(prefix)?;
        }
    }
    for entry in PathsJson::from_package_directory(prefix)?.paths {
        // Binary files keep their placeholder: macOS refuses a program that was changed, and Python
        // finds its prefix by itself.
        let in_text = entry.prefix_placeholder.filter(|found| found.file_mode == FileMode::Text);
        let Some(found) = in_text else { continue };
        let file = prefix.join(&entry.relative_path).canonicalize()?;
        if !file.starts_with(prefix.canonicalize()?) {
            return Err(format!("`{}` is outside its folder", entry.relative_path.display()).into());
        }
        let placeholder = Regex::new(&regex::escape(&found.placeholder))?;
        let text = fs::read(&file)?;
        fs::write(&file, placeholder.replace_all(&text, NoExpand(prefix.as_os_str().as_bytes())))?;
    }
    Ok(fs::remove_dir_all(prefix.join("info"))?)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use serde_json::json;
    use zip::write::{SimpleFileOptions, ZipWriter};

    use super::*;

    /// Builds a package with one file at `name`, whose list of files has a placeholder in `listed`.
    fn package(name: &str, listed: &str) -> Vec<u8> {
        let entry = json!({
            "_path": listed, "path_type": "hardlink", "file_mode": "text", "prefix_placeholder": "/old"
        });
        let listing = json!({"paths_version": 1, "paths": [entry]}).to_string();
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        for (member, name, text) in
            [("pkg", name, "/old/bin"), ("info", "info/paths.json", &listing)]
        {
            let mut header = tar::Header::new_old();
            // `set_path` would refuse a name with `..`.
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_size(text.len() as u64);
            header.set_mode(0o644);
            header.set_cksum();
            let mut archive = tar::Builder::new(Vec::new());
            archive.append(&header, text.as_bytes()).unwrap();
            zip.start_file(format!("{member}-a.tar.zst"), SimpleFileOptions::default()).unwrap();
            zip.write_all(&zstd::encode_all(&*archive.into_inner().unwrap(), 1).unwrap()).unwrap();
        }
        zip.finish().unwrap().into_inner()
    }

    #[test]
    fn a_text_file_gets_the_prefix_in_place_of_its_placeholder() {
        let folder = tempfile::tempdir().unwrap();
        let prefix = folder.path().join("python");

        unpack(&package("bin/tool", "bin/tool"), &prefix).unwrap();

        let text = fs::read_to_string(prefix.join("bin/tool")).unwrap();
        assert_eq!(text, format!("{}/bin", prefix.display()));
        assert!(!prefix.join("info").exists());
    }

    #[test]
    fn nothing_is_written_outside_the_prefix() {
        let folder = tempfile::tempdir().unwrap();
        let beside = folder.path().join("beside");
        fs::write(&beside, "/old").unwrap();

        let result = unpack(&package("../beside", "../beside"), &folder.path().join("python"));

        assert!(result.unwrap_err().to_string().contains("is outside its folder"));
        assert_eq!(fs::read_to_string(beside).unwrap(), "/old");
    }
}
