//! Short digests. State holds them, so they must stay the same from release to release.

use std::io::{self, Read};

use aws_lc_rs::digest::{Context, SHA256};
use serde_json::Value as Json;

use crate::model::support::names::Digest;

/// A digest keeps this many bytes of the SHA-256 hash.
const DIGEST_BYTES: usize = 8;

/// Hashes a list of parts. Each part goes in with its length, so `["ab", "c"]` and `["a", "bc"]`
/// have different digests.
pub fn digest<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> Digest {
    let mut context = Context::new(&SHA256);
    for part in parts {
        let bytes = part.as_ref();
        context.update(&(bytes.len() as u64).to_le_bytes());
        context.update(bytes);
    }
    finish(context)
}

/// Returns the text of `value` to digest, with sorted keys whichever order the map keeps.
pub fn canonical(mut value: Json) -> String {
    value.sort_all_objects();
    value.to_string()
}

/// Hashes content of any size without holding it in memory.
pub fn of_stream(mut stream: impl Read) -> io::Result<Digest> {
    let mut context = Context::new(&SHA256);
    let mut buffer = [0; 16 << 10];
    loop {
        match stream.read(&mut buffer)? {
            0 => return Ok(finish(context)),
            length => context.update(&buffer[..length]),
        }
    }
}

fn finish(context: Context) -> Digest {
    hex::encode(&context.finish().as_ref()[..DIGEST_BYTES]).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digests_are_those_that_stored_state_holds() {
        assert_eq!(digest(["ab", "c"]), "43ee655579de01ca");
        assert_eq!(of_stream(&b"abc"[..]).unwrap(), "ba7816bf8f01cfea");
        let unsorted = serde_json::json!([{"b": {"d": 1, "c": null}, "a": "x"}]);
        assert_eq!(canonical(unsorted), r#"[{"a":"x","b":{"c":null,"d":1}}]"#);
    }
}
