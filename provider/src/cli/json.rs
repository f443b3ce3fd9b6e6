//! Parses the JSON that Terraform prints.

use serde::de::DeserializeOwned;

/// Some shells of Windows put this before the output that they redirect.
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// Input that nests less deeply than this cannot overflow the parser's stack.
const SAFE_DEPTH: i64 = 400;

/// Parses JSON. Deeply nested variables exceed serde_json's usual limit once Terraform adds their
/// types, so the limit is lifted where that is safe.
pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> serde_json::Result<T> {
    let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
    let mut parser = serde_json::Deserializer::from_slice(bytes);
    if deepest_nesting(bytes) < SAFE_DEPTH {
        parser.disable_recursion_limit();
    }
    let json = T::deserialize(&mut parser)?;
    parser.end()?;
    Ok(json)
}

fn deepest_nesting(bytes: &[u8]) -> i64 {
    let mut depth = 0;
    let mut deepest = 0;
    let mut in_string = false;
    let mut bytes = bytes.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            b'[' | b'{' if !in_string => {
                depth += 1;
                deepest = deepest.max(depth);
            }
            b']' | b'}' if !in_string => depth -= 1,
            _ => {}
        }
    }
    deepest
}

#[cfg(test)]
mod tests {
    use serde_json::Value as Json;

    use super::*;

    #[test]
    fn brackets_inside_a_string_are_no_nesting() {
        let after_string = |bracket: &str, depth: usize| {
            let nested = "[".repeat(depth) + &"]".repeat(depth);
            parse::<Json>(format!(r#"["\"{}\\", {nested}]"#, bracket.repeat(100_000)).as_bytes())
        };
        assert!(after_string("[", 200).is_ok());
        assert!(after_string("]", 100_000).unwrap_err().to_string().contains("recursion limit"));
    }
}
