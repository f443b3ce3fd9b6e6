//! Randomness from the system, for keys, ids and tokens.

/// Returns this many random bytes, in hexadecimal.
pub fn hex(bytes: usize) -> String {
    let mut buffer = vec![0; bytes];
    aws_lc_rs::rand::fill(&mut buffer).expect("the system has a source of randomness");
    hex::encode(buffer)
}
