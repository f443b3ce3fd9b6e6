//! Reads a text through its quoting, and remembers where each byte came from.
//!
//! Quotings nest in any order and to any depth, so a secret's spellings cannot be listed. The
//! quoting is taken off the secret and off the text alike, and what is left is compared.

use std::ops::Range;

#[derive(Default)]
pub struct View {
    pub bytes: Vec<u8>,
    /// For each byte, the part of the text that spells it.
    sources: Vec<Range<usize>>,
}

impl View {
    pub fn of(text: &str) -> View {
        View { bytes: text.into(), sources: (0..text.len()).map(|at| at..at + 1).collect() }
    }

    /// Returns the part of the text that spells these bytes. There must be at least one.
    pub fn source(&self, bytes: Range<usize>) -> Range<usize> {
        self.sources[bytes.start].start..self.sources[bytes.end - 1].end
    }

    /// Decodes the escapes of URLs, JSON, YAML, Python and regular expressions.
    pub fn unescaped(&self) -> View {
        self.decode_each(b'%', percent_escape).decode_each(b'\\', backslash_escape)
    }

    /// Drops quotes, line breaks and whatever else separates words.
    pub fn without_separators(&self) -> View {
        let spelled = self.bytes.iter().copied().zip(self.sources.iter().cloned());
        let (bytes, sources) = spelled.filter(|(byte, _)| !is_separator(*byte)).unzip();
        View { bytes, sources }
    }

    /// Leaves one space for each run of separators, so that words can still be told apart.
    pub fn with_plain_separators(&self) -> View {
        let mut view = View::default();
        for (byte, source) in self.bytes.iter().zip(&self.sources) {
            if !is_separator(*byte) {
                view.push(*byte, source.clone());
            } else if view.bytes.last() != Some(&b' ') {
                view.push(b' ', source.clone());
            }
        }
        view
    }

    /// Decodes all the digits of base 64 as one text, once for each place where a group of four
    /// can start. Whatever was encoded anywhere is in one of the four views, amid noise.
    pub fn base64_readings(&self) -> impl Iterator<Item = View> {
        let digits: Vec<(u8, &Range<usize>)> = (self.bytes.iter().zip(&self.sources))
            .filter_map(|(byte, source)| Some((base64_digit(*byte)?, source)))
            .collect();
        (0..4).map(move |skipped| {
            let mut view = View::default();
            for group in digits.get(skipped..).unwrap_or_default().chunks(4) {
                for index in 1..group.len() {
                    let (high, first) = group[index - 1];
                    let (low, last) = group[index];
                    view.push(high << (2 * index) | low >> (6 - 2 * index), first.start..last.end);
                }
            }
            view
        })
    }

    fn push(&mut self, byte: u8, source: Range<usize>) {
        self.bytes.push(byte);
        self.sources.push(source);
    }

    /// Decodes each escape that starts with `mark`. `decode` gets the bytes from the mark on.
    fn decode_each(&self, mark: u8, decode: fn(&[u8]) -> Escape) -> View {
        let mut view = View::default();
        let mut position = 0;
        while position < self.bytes.len() {
            if self.bytes[position] != mark {
                view.push(self.bytes[position], self.sources[position].clone());
                position += 1;
                continue;
            }
            let escape = decode(&self.bytes[position..]);
            for byte in escape.meaning {
                view.push(byte, self.source(position..position + escape.length));
            }
            position += escape.length;
        }
        view
    }
}

/// The next `length` bytes stand for `meaning`.
struct Escape {
    length: usize,
    meaning: Vec<u8>,
}

impl Escape {
    fn character(length: usize, character: char) -> Escape {
        Escape { length, meaning: character.to_string().into() }
    }
}

/// A form in a URL has `+` for a space, and a list of arguments has commas between its words.
fn is_separator(byte: u8) -> bool {
    byte <= b' ' || matches!(byte, b'"' | b'\'' | b',' | b'+')
}

/// Decodes `%XX`. Each further round of encoding puts `25` after the percent sign.
fn percent_escape(bytes: &[u8]) -> Escape {
    let mut length = 1;
    while bytes[length..].starts_with(b"25") {
        length += 2;
    }
    match hexadecimal(&bytes[length..], 2) {
        Some(byte) => Escape { length: length + 2, meaning: vec![byte as u8] },
        None => Escape::character(length, '%'),
    }
}

/// Decodes a backslash escape. Each quoting doubles the backslashes, so any number counts as one.
fn backslash_escape(bytes: &[u8]) -> Escape {
    let backslashes = count_backslashes(bytes);
    let letter = |character| Some(Escape::character(backslashes + 1, character));
    let escape = match bytes.get(backslashes) {
        Some(b'0' | b'a' | b'b' | b'e' | b'f' | b'n' | b'r' | b't' | b'v') => letter(' '),
        Some(b'N') => letter('\u{85}'),
        Some(b'_') => letter('\u{a0}'),
        Some(b'L') => letter('\u{2028}'),
        Some(b'P') => letter('\u{2029}'),
        Some(b'x') => utf8_escapes(bytes).or_else(|| code_point_escape(bytes, b'x', 2)),
        Some(b'u') => surrogate_escapes(bytes).or_else(|| code_point_escape(bytes, b'u', 4)),
        Some(b'U') => code_point_escape(bytes, b'U', 8),
        _ => None,
    };
    escape.unwrap_or(Escape { length: backslashes, meaning: Vec::new() })
}

fn code_point_escape(bytes: &[u8], letter: u8, digits: usize) -> Option<Escape> {
    let (length, number) = numeric_escape(bytes, letter, digits)?;
    Some(Escape::character(length, char::from_u32(number)?))
}

/// Python writes the bytes of a character one by one, as in `\xc3\xa9`.
fn utf8_escapes(bytes: &[u8]) -> Option<Escape> {
    let mut escape = Escape { length: 0, meaning: Vec::new() };
    while escape.meaning.len() < 4 {
        let (length, byte) = numeric_escape(&bytes[escape.length..], b'x', 2)?;
        escape.length += length;
        escape.meaning.push(byte as u8);
        if str::from_utf8(&escape.meaning).is_ok() {
            return Some(escape);
        }
    }
    None
}

/// JSON writes a character beyond U+FFFF as two escapes.
fn surrogate_escapes(bytes: &[u8]) -> Option<Escape> {
    let (first_length, high) = numeric_escape(bytes, b'u', 4)?;
    let (second_length, low) = numeric_escape(&bytes[first_length..], b'u', 4)?;
    let character = char::decode_utf16([high as u16, low as u16]).next()?.ok()?;
    if character.len_utf16() == 1 {
        return None;
    }
    Some(Escape::character(first_length + second_length, character))
}

/// Reads backslashes, `letter` and a number. Returns the length of all that, and the number.
fn numeric_escape(bytes: &[u8], letter: u8, digits: usize) -> Option<(usize, u32)> {
    let backslashes = count_backslashes(bytes);
    if backslashes == 0 || bytes.get(backslashes) != Some(&letter) {
        return None;
    }
    let number = hexadecimal(&bytes[backslashes + 1..], digits)?;
    Some((backslashes + 1 + digits, number))
}

fn count_backslashes(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|byte| **byte == b'\\').count()
}

fn hexadecimal(bytes: &[u8], digits: usize) -> Option<u32> {
    let add = |number, byte: &u8| Some(number * 16 + char::from(*byte).to_digit(16)?);
    bytes.get(..digits)?.iter().try_fold(0, add)
}

/// Returns the value of a digit in the standard alphabet of base 64, or in the one for URLs.
fn base64_digit(byte: u8) -> Option<u8> {
    match byte {
        b'A'..=b'Z' => Some(byte - b'A'),
        b'a'..=b'z' => Some(byte - b'a' + 26),
        b'0'..=b'9' => Some(byte - b'0' + 52),
        b'+' | b'-' => Some(62),
        b'/' | b'_' => Some(63),
        _ => None,
    }
}
