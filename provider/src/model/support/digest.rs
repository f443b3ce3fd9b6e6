//! Short digests that stay the same from release to release, since state holds them.

use aws_lc_rs::digest::{Context, SHA256};

/// 64 bits, in hexadecimal. Each part goes in with its length, so no two lists collide by shifting.
pub fn digest<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    let mut context = Context::new(&SHA256);
    for part in parts {
        context.update(&(part.as_ref().len() as u64).to_le_bytes());
        context.update(part.as_ref());
    }
    short(context)
}

/// The same length, for content of any size.
pub fn of_stream(mut stream: impl std::io::Read) -> std::io::Result<String> {
    let (mut context, mut buffer) = (Context::new(&SHA256), [0; 16 << 10]);
    loop {
        match stream.read(&mut buffer)? {
            0 => return Ok(short(context)),
            length => context.update(&buffer[..length]),
        }
    }
}

fn short(context: Context) -> String {
    hex::encode(&context.finish().as_ref()[..8])
}
