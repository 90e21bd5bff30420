//! GPT-2's byte-pair encoding.

use std::collections::HashMap;

use tenloom::{Error, Result};

/// Each token's bytes. Tokens are numbered in the order of the merges that made them.
pub(crate) struct Vocabulary(HashMap<Vec<u8>, i64>);

impl Vocabulary {
    /// From the entries of `vocab.json`, which write the unprintable bytes as the characters from U+0100 on.
    pub(crate) fn new(entries: HashMap<String, i64>) -> Self {
        let (plain, moved): (Vec<u8>, Vec<u8>) =
            (0..=255).partition(|byte| matches!(byte, 33..=126 | 161..=172 | 174..));
        let plain = plain.into_iter().map(|byte| (char::from(byte), byte));
        let bytes: HashMap<char, u8> = plain.chain(('\u{100}'..).zip(moved)).collect();
        let decoded =
            |text: &str| text.chars().filter_map(|letter| bytes.get(&letter).copied()).collect();
        Self(entries.iter().map(|(text, &token)| (decoded(text), token)).collect())
    }

    pub(crate) fn bytes(&self, token: i64) -> &[u8] {
        self.0.iter().find(|entry| *entry.1 == token).map_or(&[], |(bytes, _)| bytes)
    }

    pub(crate) fn encode(&self, mut text: &str) -> Result<Vec<i64>> {
        let mut tokens = Vec::new();
        while !text.is_empty() {
            let word;
            (word, text) = text.split_at(word_length(text));
            let (word, mut cuts) = (word.as_bytes(), Vec::from_iter(0..=word.len()));
            let merged =
                |(i, cuts): (usize, &[usize])| Some((self.0.get(&word[cuts[0]..cuts[2]])?, i));
            while let Some((_, i)) = cuts.windows(3).enumerate().filter_map(merged).min() {
                cuts.remove(i + 1);
            }
            for ends in cuts.windows(2) {
                let token = self.0.get(&word[ends[0]..ends[1]]);
                tokens.push(
                    *token
                        .ok_or_else(|| Error::custom("the vocabulary lacks a byte of the text"))?,
                );
            }
        }
        Ok(tokens)
    }
}

/// A word is a contraction, or a run of letters, digits or symbols with the space before it, or the other white space.
fn word_length(text: &str) -> usize {
    if let Some(ending) =
        ["'s", "'t", "'re", "'ve", "'m", "'ll", "'d"].iter().find(|&it| text.starts_with(it))
    {
        return ending.len();
    }
    let class = |letter: char| {
        [letter.is_whitespace(), letter.is_numeric(), letter.is_alphabetic()]
            .iter()
            .position(|&it| it)
    };
    let body = text.strip_prefix(' ').unwrap_or(text);
    match body.chars().next().filter(|first| !first.is_whitespace()) {
        Some(first) => {
            text.len() - body.trim_start_matches(|letter| class(letter) == class(first)).len()
        }
        None if text.trim_start().is_empty() => text.len(),
        None => {
            let run = &text[..text.len() - text.trim_start().len()];
            run.char_indices().skip(1).last().map_or(run.len(), |(last, _)| last)
        }
    }
}

#[test]
fn words_are_split_and_then_merged_in_order() {
    let entries = ["a", "b", "c", "\u{120}", "'", "s", "bc", "ab", "\u{120}a", "'s"];
    let vocabulary = Vocabulary::new(entries.map(String::from).into_iter().zip(0..).collect());
    assert_eq!(vocabulary.encode("abc  abc's").unwrap(), [0, 6, 3, 8, 6, 9]);
    assert_eq!(vocabulary.bytes(8), b" a");
}
