//! Downloads the locked packages of conda-forge's Python, and unpacks them into one prefix.
//!
//! The `rattler` crate would link them too, but it turns on `preserve_order` in `serde_json` for the
//! whole program, and digests in users' state depend on sorted keys.

use std::error::Error;
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use futures_util::future::try_join_all;
use regex::bytes::{NoExpand, Regex};
use reqwest::{Client, Url};
use serde::Deserialize;
use tokio::task::block_in_place;

use super::condarc::{Condarc, with_causes};
use super::lock_files::CondaPackage;
use crate::ansible::process::Environment;

const ATTEMPTS: u64 = 3;

/// A package lists its files in `info/paths.json`.
#[derive(Deserialize)]
struct Listing {
    paths: Vec<ListedFile>,
}

#[derive(Deserialize)]
struct ListedFile {
    #[serde(rename = "_path")]
    path: PathBuf,
    /// The file holds this in place of the prefix.
    prefix_placeholder: Option<String>,
    file_mode: Option<String>,
}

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
        block_in_place(|| unpack(package, &bytes, prefix))
            .map_err(|error| format!("Cannot unpack `{}`: {error}.", package.file))?;
    }
    Ok(())
}

/// With no client, the channel is a folder.
async fn download(
    client: Option<&Client>,
    channel: &Url,
    package: &CondaPackage,
) -> Result<Vec<u8>, String> {
    let CondaPackage { file, sha256 } = package;
    let address = channel.join(file).map_err(|error| error.to_string())?;
    let bytes = match client {
        // The rest of the address can hold a token.
        Some(client) => fetch(client, &address).await.map_err(|it| with_causes(&it.without_url())),
        None => fs::read(address.to_file_path().unwrap_or_default()).map_err(|it| it.to_string()),
    };
    let server = channel.host_str().unwrap_or(channel.path());
    let bytes = bytes.map_err(|why| {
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
    let may_pass = |error: &reqwest::Error| error.status().is_none_or(|it| it.is_server_error());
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

fn unpack(package: &CondaPackage, bytes: &[u8], prefix: &Path) -> Result<(), Box<dyn Error>> {
    fs::create_dir_all(prefix)?;
    // Its name tells its format.
    let name = Path::new(&package.file).file_name().unwrap_or_default();
    let mut archive = tempfile::Builder::new().suffix(name).tempfile_in(prefix)?;
    archive.write_all(bytes)?;
    // An extraction can clear its folder, so it gets one of its own.
    let unpacked = tempfile::tempdir_in(prefix)?;
    rattler_package_streaming::fs::extract(archive.path(), unpacked.path())?;

    let listing = fs::read(unpacked.path().join("info/paths.json"))?;
    for file in serde_json::from_slice::<Listing>(&listing)?.paths {
        let (from, to) = (unpacked.path().join(&file.path), prefix.join(&file.path));
        fs::create_dir_all(to.parent().unwrap_or(prefix))?;
        fs::rename(from, &to)?;
        // Programs stay as they are, since macOS would refuse a changed one. Python finds its own.
        if let Some(placeholder) = file.prefix_placeholder
            && file.file_mode.as_deref() != Some("binary")
        {
            let placeholder = Regex::new(&regex::escape(&placeholder))?;
            let text = fs::read(&to)?;
            fs::write(
                &to,
                placeholder.replace_all(&text, NoExpand(prefix.as_os_str().as_bytes())),
            )?;
        }
    }
    Ok(())
}
