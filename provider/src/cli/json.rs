//! Parses the JSON that Terraform prints.

use serde::Deserialize;
use serde_json::Value as Json;

/// Some shells of Windows put this before the output that they redirect.
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// Input that nests less deeply than this cannot overflow the parser's stack.
const SAFE_DEPTH: i64 = 400;

/// Variables at their deepest nest beyond serde_json's usual limit once their types are added, so
/// the limit is lifted where that is safe.
pub fn parse(bytes: &[u8]) -> serde_json::Result<Json> {
    let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
    let mut parser = serde_json::Deserializer::from_slice(bytes);
    if deepest_nesting(bytes) < SAFE_DEPTH {
        parser.disable_recursion_limit();
    }
    let json = Json::deserialize(&mut parser)?;
    parser.end()?;
    Ok(json)
}

fn deepest_nesting(bytes: &[u8]) -> i64 {
    let mut depth = 0;
    let mut deepest = 0;
    for byte in bytes {
        match byte {
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}
