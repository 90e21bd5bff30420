//! Mutations of a program's text that tend to leave it readable, and so reach the shape rules and the kernels.

use std::ops::Range;

use tenloom::DType;
use tenloom::ops::Op;

use crate::draw::Draw;

const NUMBERS: [i64; 12] = [0, 0, 1, 2, 3, 5, 17, -1, 1 << 31, 1 << 32, 1 << 62, i64::MAX];
const STABLEHLO_DTYPES: [&str; 9] =
    ["i1", "i8", "ui8", "i64", "ui64", "f16", "f32", "f64", "complex<f32>"];

/// Replaces a word by another of its kind, at one place or, so that types still agree, at all.
pub(crate) fn reword(text: &str, draw: &mut Draw) -> Option<String> {
    let words = words(text);
    let chosen = words.get(draw.below(words.len()))?;
    let old = &text[chosen.clone()];
    let new = match old {
        _ if old.parse::<u64>().is_ok() => draw.pick(&NUMBERS).to_string(),
        _ if text.contains("tensor<") && is_stablehlo_dtype(old) => {
            draw.pick(&STABLEHLO_DTYPES).into()
        }
        _ if DType::from_name(old).is_some() => draw.dtype().to_string(),
        _ if Op::catalog().any(|op| op.name == old) => {
            draw.pick(&Vec::from_iter(Op::catalog())).name.into()
        }
        _ if old.starts_with('%') => {
            let values =
                words.iter().map(|word| &text[word.clone()]).filter(|word| word.starts_with('%'));
            draw.pick(&Vec::from_iter(values)).into()
        }
        _ => return None,
    };
    let is_everywhere = !old.starts_with('%') && draw.one_in(2);
    let mut text_now = text.to_owned();
    let replaced =
        |word: &&Range<usize>| *word == chosen || is_everywhere && &text[(*word).clone()] == old;
    for word in words.iter().rev().filter(replaced) {
        text_now.replace_range(word.clone(), &new);
    }
    Some(text_now)
}

fn is_stablehlo_dtype(word: &str) -> bool {
    DType::from_name(word.strip_prefix("u").unwrap_or(word)).is_some() || word == "i1"
}

/// `2x3xf32` has the words `2`, `3` and `f32`.
fn words(text: &str) -> Vec<Range<usize>> {
    let (mut words, mut start) = (Vec::new(), 0);
    for (at, letter) in text.char_indices() {
        let ends_extent = letter == 'x' && text[start..at].parse::<u64>().is_ok();
        if ends_extent || !(letter.is_ascii_alphanumeric() || "_%".contains(letter)) {
            words.extend((start < at).then_some(start..at));
            start = at + letter.len_utf8();
        }
    }
    words
}

#[test]
fn an_extent_changes_at_one_place_or_at_all() {
    let reworded = |choices: &[u8]| {
        reword("<4x7xf32> <4xf32>", &mut Draw(arbitrary::Unstructured::new(choices))).unwrap()
    };
    assert_eq!(reworded(&[0, 6, 0]), "<17x7xf32> <4xf32>");
    assert_eq!(reworded(&[0, 6, 1]), "<17x7xf32> <17xf32>");
}
