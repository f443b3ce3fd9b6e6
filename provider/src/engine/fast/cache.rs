//! A resource's recording on disk. It holds resolved secrets, so it is encrypted.
//!
//! The file is `HEADER`, a 12-byte nonce, and JSON sealed with AES-256-GCM. The key comes from the
//! resource's private state.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::hmac;

use crate::ansible::workspace::create_private;
use crate::engine::sources::{list, modified};
use crate::model::replay::{LIFETIME_SECONDS, Recording};

const HEADER: &[u8] = b"terraform-provider-ansible recording 1\n";

pub struct Cache {
    file: PathBuf,
    key: RandomizedNonceKey,
}

impl Cache {
    pub fn new(folder: &Path, secret: &str) -> Cache {
        let secret = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
        let derive = |purpose: &str| hmac::sign(&secret, purpose.as_bytes());
        Cache {
            file: folder.join("recordings").join(hex::encode(&derive("name").as_ref()[..16])),
            key: RandomizedNonceKey::new(&AES_256_GCM, derive("key").as_ref()).expect("32 bytes"),
        }
    }

    /// Fails with the reason, in words for the log.
    pub fn load(&self) -> Result<Recording, String> {
        let folder = self.file.parent().unwrap_or(&self.file).display();
        let mut bytes =
            fs::read(&self.file).map_err(|_| format!("there is no recording in `{folder}`"))?;
        let mut open = || {
            let (header, rest) = bytes.split_at_mut_checked(HEADER.len())?;
            let (nonce, sealed) =
                rest.split_at_mut_checked(NONCE_LEN).filter(|_| header == HEADER)?;
            let nonce = Nonce::try_assume_unique_for_key(nonce).ok()?;
            serde_json::from_slice(self.key.open_in_place(nonce, Aad::from(HEADER), sealed).ok()?)
                .ok()
        };
        open().ok_or("the recording is damaged, or from another release".to_owned())
    }

    /// A reader sees the old file or the new one, whoever else writes.
    pub fn store(&self, recording: &Recording) -> io::Result<()> {
        let folder = self.file.parent().unwrap_or(&self.file);
        create_private(folder)?;
        let mut sealed = serde_json::to_vec(recording)?;
        let nonce = self.key.seal_in_place_append_tag(Aad::from(HEADER), &mut sealed);
        let nonce = nonce.map_err(|_| io::Error::other("encryption failed"))?;
        let mut new = tempfile::NamedTempFile::new_in(folder)?;
        [HEADER, nonce.as_ref(), &sealed].iter().try_for_each(|part| new.write_all(part))?;
        new.persist(&self.file)?;

        // Those of destroyed resources go this way too.
        let lifetime = Duration::from_secs(LIFETIME_SECONDS as u64);
        let is_ours = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name.starts_with(".tmp") || (name.len() == 32 && hex::decode(&*name).is_ok())
        };
        for path in list(folder).into_iter().filter(is_ours) {
            if modified(&path).and_then(|at| at.elapsed().ok()).is_some_and(|age| age > lifetime) {
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}
