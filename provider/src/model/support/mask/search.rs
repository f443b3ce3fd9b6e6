//! Finds many strings in a text at once.
//!
//! A run can open thousands of vaults between the lines of its output. An automaton would be built
//! anew each time, and takes tens of bytes for each byte of a vault. In these sets an addition costs
//! only its own length, and a search only that of the text.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use super::DISTINCTIVE_LENGTH;
use super::view::View;

/// A longer string is stored in pieces, which bounds the work at each position of a text.
const LONGEST_PIECE: usize = 64;

/// One place where a text holds one of the strings.
pub struct Found<'a> {
    pub range: Range<usize>,
    pub string: &'a [u8],
}

/// Strings of at least [`DISTINCTIVE_LENGTH`] bytes, which are found anywhere.
#[derive(Clone)]
pub struct Substrings {
    pieces: HashSet<Box<[u8]>>,
    /// The lengths of the pieces, by their first bytes.
    lengths: HashMap<[u8; DISTINCTIVE_LENGTH], Vec<u8>>,
    /// For each pair of bytes, true if a piece starts with it. This rules out most positions
    /// cheaply.
    first_pairs: Vec<bool>,
}

/// Strings that are found only where no letter or digit adjoins them.
#[derive(Clone, Default)]
pub struct Words {
    words: HashSet<Box<[u8]>>,
    lengths: BTreeSet<usize>,
}

impl Substrings {
    pub fn new() -> Substrings {
        let first_pairs = vec![false; 1 << 16];
        Substrings { pieces: HashSet::new(), lengths: HashMap::new(), first_pairs }
    }

    pub fn add(&mut self, string: &[u8]) {
        let last_piece = &string[string.len().saturating_sub(LONGEST_PIECE)..];
        // The pieces overlap, so that the quoting between two of them is hidden too.
        for piece in string.windows(LONGEST_PIECE).step_by(LONGEST_PIECE - 1).chain([last_piece]) {
            let Some(start) = piece.first_chunk() else { continue };
            self.first_pairs[first_pair(start)] = true;
            let lengths = self.lengths.entry(*start).or_default();
            if !lengths.contains(&(piece.len() as u8)) {
                lengths.push(piece.len() as u8);
            }
            self.pieces.insert(piece.into());
        }
    }

    pub fn find<'a>(&'a self, view: &View, found: &mut Vec<Found<'a>>) {
        for position in 0..view.bytes.len() {
            let rest = &view.bytes[position..];
            let Some(start) = rest.first_chunk() else { break };
            if !self.first_pairs[first_pair(start)] {
                continue;
            }
            for length in self.lengths.get(start).into_iter().flatten() {
                let length = usize::from(*length);
                if let Some(string) = rest.get(..length).and_then(|piece| self.pieces.get(piece)) {
                    found.push(Found { range: view.source(position..position + length), string });
                }
            }
        }
    }
}

impl Words {
    pub fn add(&mut self, word: &[u8]) {
        if !word.is_empty() {
            self.lengths.insert(word.len());
            self.words.insert(word.into());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    pub fn find<'a>(&'a self, view: &View, found: &mut Vec<Found<'a>>) {
        let bytes = &view.bytes;
        for start in 0..bytes.len() {
            if start > 0 && bytes[start - 1].is_ascii_alphanumeric() {
                continue;
            }
            for length in self.lengths.range(..=bytes.len() - start) {
                let end = start + length;
                if !bytes.get(end).is_some_and(u8::is_ascii_alphanumeric)
                    && let Some(string) = self.words.get(&bytes[start..end])
                {
                    found.push(Found { range: view.source(start..end), string });
                }
            }
        }
    }
}

fn first_pair(start: &[u8; DISTINCTIVE_LENGTH]) -> usize {
    usize::from(start[0]) << 8 | usize::from(start[1])
}
