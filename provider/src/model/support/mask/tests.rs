//! The acceptance tests check the spellings that Ansible's own filters produce.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

fn mask(secrets: &[&str]) -> Mask {
    Mask::new(secrets.iter().map(|secret| secret.to_string()))
}

pub fn shown(lines: Vec<Masked>) -> Vec<String> {
    lines.into_iter().map(|line| line.0).collect()
}

#[test]
fn only_the_secret_is_hidden_in_each_spelling() {
    let mask =
        mask(&["s3cr\"et-one", "et-one-two", "42", "a'b", "line one\nline two", "it's é😀.x"]);
    let cases = [
        ("x s3cr\"et-one-two y", "x (hidden) y"),
        (r#"{"v": "s3cr\"et-one"}"#, r#"{"v": "(hidden)"}"#),
        ("czNjciJldC1vbmU=", "(hidden)="),
        (r"pin 42, port 8042, [4, 2]\n42", r"pin (hidden), port 8042, [4, 2]\n(hidden)"),
        ("'a''b' a%27b ab", "'(hidden)' (hidden) ab"),
        ("  line two", "  (hidden)"),
        (r#"echo 'it'\"'\"'s é😀.x' >f"#, "echo '(hidden)' >f"),
        (r#""it's \\u00e9\\ud83d\\ude00.x""#, r#""(hidden)""#),
        (r#""it's \xE9\U0001F600.x""#, r#""(hidden)""#),
        (r#"b"it's \xc3\xa9\xf0\x9f\x98\x80.x""#, r#"b"(hidden)""#),
        (r"^it's\ é😀\.x$", "^(hidden)$"),
        ("?a=it%2527s+%C3%A9%F0%9F%98%80.x&b", "?a=(hidden)&b"),
        (r#"["echo", "it's", "é😀.x", "end"]"#, r#"["echo", "(hidden)", "end"]"#),
    ];
    for (text, masked) in cases {
        assert_eq!(mask.text(text).0, masked);
    }
}

#[test]
fn a_secret_is_hidden_over_several_lines() {
    let mask = mask(&["correct horse battery"]);
    let folded = shown(mask.lines(["a: correct", "  horse battery, b", "c"]));
    assert_eq!(folded, ["a: (hidden)", "(hidden), b", "c"]);
    assert_eq!(mask.line("    \"horse\",", &mut false).0, HIDDEN);
    assert_eq!(mask.line("a horse", &mut false).0, "a horse");
}

#[test]
fn a_loop_item_is_hidden_after_the_secret_that_it_is_a_part_of() {
    let item = format!("(item:{})", hex::encode("admin"));
    let message = format!("{item}-S3cr3t is wrong for {item} (item:x)");
    assert_eq!(
        mask(&["admin-S3cr3t"]).message(&message).0,
        "(hidden) is wrong for (item) (item:x)"
    );
}

#[test]
fn vaults_can_be_opened_between_any_two_lines() {
    let mut mask = mask(&[]);
    for number in 0..3000 {
        let value = format!("value-{number:05}");
        mask.add_decrypted(&value, &[]);
        assert_eq!(mask.text(&format!("is {value}.")).0, "is (hidden).");
    }
}

#[test]
fn a_private_key_is_hidden_to_its_last_line() {
    let lines =
        ["a", "-----BEGIN EC PRIVATE KEY-----", "Zm9v", "-----END EC PRIVATE KEY-----", "b"];
    for mask in [mask(&[]), mask(&[&lines[1..4].join("\n")])] {
        assert_eq!(shown(mask.lines(lines)), ["a", "(hidden private key)", HIDDEN, HIDDEN, "b"]);
    }
}

fn quote(text: &str, quoting: u8) -> String {
    match quoting {
        0 => Json::from(text).to_string(),
        1 => format!("'{}'", text.replace('\'', r#"'"'"'"#)),
        2 => format!("'{}'", text.replace('\'', "''")),
        3 => regex::escape(text),
        _ => Json::from_iter(text.split(' ')).to_string(),
    }
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn nested_quotings_never_uncover_a_secret(
        middle in r#"[ -~é😀\\"']{0,90}"#,
        quotings in prop::collection::vec(0..5u8, 0..4),
    ) {
        let secret = format!("HEAD{middle}TAIL");
        let text = quotings.iter().fold(format!("<{secret}>"), |text, each| quote(&text, *each));
        let masked = mask(&[&secret]).text(&text).0;
        prop_assert!(masked.contains("<(hidden)>"), "{text} gave {masked}");
    }

    #[test]
    fn a_secret_is_found_at_any_place_in_base_64(before in ".{0,9}", after in ".{0,9}") {
        let secret = "s3?>?~\"ét";
        for alphabet in [BASE64_STANDARD, BASE64_URL_SAFE] {
            let encoded = alphabet.encode(format!("{before}{secret}{after}"));
            let [found] = &mask(&[secret]).occurrences(&encoded)[..] else { panic!("{encoded}") };
            prop_assert_eq!(found.start, before.len() * 8 / 6);
            prop_assert_eq!(found.end, ((before.len() + secret.len()) * 8).div_ceil(6));
        }
    }
}
