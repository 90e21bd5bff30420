//! What libFuzzer calls.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use arbitrary::Unstructured;
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

use crate::draw::Draw;
use crate::rewording::reword;
use crate::{TARGETS, Target};

static CHOSEN: LazyLock<(&str, Target)> = LazyLock::new(|| {
    let name = std::env::var("TENLOOM_FUZZ_TARGET").expect("TENLOOM_FUZZ_TARGET is set");
    *TARGETS.iter().find(|target| target.0 == name).expect("the target exists")
});

// A message is made from the input too.
fuzz_target!(|input: &[u8]| drop(CHOSEN.1(input).map_err(|error| error.to_string())));

fuzz_mutator!(|bytes: &mut [u8], length: usize, longest: usize, seed: u32| {
    let is_program = matches!(CHOSEN.0, "program" | "stablehlo");
    let text = str::from_utf8(&bytes[..length]).ok().filter(|_| is_program && seed % 4 != 0);
    let reworded = (0..4).find_map(|attempt| {
        let mut hasher = DefaultHasher::new();
        (seed, attempt).hash(&mut hasher);
        reword(text?, &mut Draw(Unstructured::new(&hasher.finish().to_le_bytes())))
    });
    match reworded.filter(|text| text.len() <= longest) {
        Some(text) => {
            bytes[..text.len()].copy_from_slice(text.as_bytes());
            text.len()
        }
        None => fuzzer_mutate(bytes, length, longest),
    }
});
