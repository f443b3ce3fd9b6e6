//! Hides loop items, which often hold secrets and so are kept out of messages.
//!
//! An item can be part of a known secret, which would not be recognised once that part is gone. So
//! Python only marks each item, as `(item:HEX)`, and it is hidden here along with the secrets.

use std::ops::Range;

const MARK: &str = "(item:";

/// Returns the text with each item in the place of its mark, and where the items then are.
pub fn restore(marked: &str) -> (String, Vec<Range<usize>>) {
    let mut pieces = marked.split(MARK);
    let mut text = pieces.next().unwrap_or_default().to_owned();
    let mut items = Vec::new();
    for piece in pieces {
        match decode(piece) {
            Some((item, rest)) => {
                items.push(text.len()..text.len() + item.len());
                text.extend([&item, rest]);
            }
            None => text.extend([MARK, piece]),
        }
    }
    (text, items)
}

/// Returns the item that `piece` starts with, and the text after its mark.
fn decode(piece: &str) -> Option<(String, &str)> {
    let (digits, rest) = piece.split_once(')')?;
    let bytes = hex::decode(digits).ok()?;
    // An item's line breaks become spaces, so that the message keeps its number of lines.
    Some((String::from_utf8_lossy(&bytes).replace('\n', " "), rest))
}
