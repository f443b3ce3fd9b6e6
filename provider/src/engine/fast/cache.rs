//! A resource's recording on disk. It holds resolved secrets, so it is encrypted.
//!
//! The file is `HEADER`, a 12-byte nonce, and JSON sealed with AES-256-GCM. The key comes from the
//! resource's private state and from its secrets. State lacks those of the provider block, so a
//! reader of state and of the cache cannot get them out of a recording.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::hmac;

use crate::ansible::cache_folder::{create_cache_folder, verify_cache_folder};
use crate::engine::files;
use crate::model::replay::{Fallback, Recording};

const FOLDER: &str = "recordings";

const HEADER: &[u8] = b"terraform-provider-ansible recording 9\n";

/// The number of bytes that a file's name has, in hexadecimal.
const NAME_BYTES: usize = 16;

/// A file is removed once it is this old. Its resource may be gone, or have a long maximum age.
const LONGEST_KEPT: Duration = Duration::from_secs(30 * 24 * 3600);

pub struct Cache {
    cache_dir: PathBuf,
    folder: PathBuf,
    name: String,
    key: RandomizedNonceKey,
}

impl Cache {
    pub fn new(cache_dir: &Path, resource_key: &str, secrets: &str) -> Cache {
        let secret = hmac::Key::new(hmac::HMAC_SHA256, resource_key.as_bytes());
        let derive = |purpose: &str| hmac::sign(&secret, purpose.as_bytes());
        let key = derive(&format!("key {secrets}"));
        Cache {
            cache_dir: cache_dir.to_owned(),
            folder: cache_dir.join(FOLDER),
            name: hex::encode(&derive("name").as_ref()[..NAME_BYTES]),
            key: RandomizedNonceKey::new(&AES_256_GCM, key.as_ref()).expect("32 bytes"),
        }
    }

    pub fn load(&self) -> Result<Recording, Fallback> {
        verify_cache_folder(&self.cache_dir, &self.folder)
            .map_err(|error| Fallback::UnsafeCache(error.to_string()))?;
        let bytes = fs::read(self.folder.join(&self.name));
        let bytes = bytes.map_err(|_| Fallback::NoRecording(self.folder.clone()))?;
        self.open(bytes).ok_or(Fallback::Damaged)
    }

    /// Replaces the file atomically, so a reader sees the old one or the new one, whoever else
    /// writes.
    pub fn store(&self, recording: &Recording) -> io::Result<()> {
        create_cache_folder(&self.cache_dir, FOLDER)?;
        let mut sealed = serde_json::to_vec(recording)?;
        let nonce = self.key.seal_in_place_append_tag(Aad::from(HEADER), &mut sealed);
        let nonce = nonce.map_err(|_| io::Error::other("encryption failed"))?;
        let mut new = tempfile::NamedTempFile::new_in(&self.folder)?;
        for part in [HEADER, nonce.as_ref(), &sealed] {
            new.write_all(part)?;
        }
        new.persist(self.folder.join(&self.name))?;
        self.remove_expired();
        Ok(())
    }

    fn open(&self, mut bytes: Vec<u8>) -> Option<Recording> {
        if !bytes.starts_with(HEADER) {
            return None;
        }
        let (nonce, sealed) = bytes[HEADER.len()..].split_at_mut_checked(NONCE_LEN)?;
        let nonce = Nonce::try_assume_unique_for_key(nonce).ok()?;
        let json = self.key.open_in_place(nonce, Aad::from(HEADER), sealed).ok()?;
        serde_json::from_slice(json).ok()
    }

    /// Removes old recordings, those of destroyed resources among them.
    fn remove_expired(&self) {
        for path in files::list(&self.folder) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_recording = hex::decode(&*name).is_ok_and(|bytes| bytes.len() == NAME_BYTES);
            let age = files::modified(&path).and_then(|modified| modified.elapsed().ok());
            let has_expired = age.is_some_and(|age| age > LONGEST_KEPT);
            if has_expired && (is_recording || name.starts_with(".tmp")) {
                let _ = fs::remove_file(&path);
            }
        }
    }
}
