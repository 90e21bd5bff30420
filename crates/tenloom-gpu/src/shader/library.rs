//! The WGSL functions that shaders call. A shader gets only those that it needs.
//!
//! In the files, a blank line ends each item. A file is copied for several types: `$T` is an integer type, `$F` a
//! float and `$C` its complex type, and `$U` and `$I` are the integers of the same `$BITS`.

mod series;

use std::sync::LazyLock;

use rustc_hash::{FxHashMap, FxHashSet};

/// The bits of 2/π, which every shader has among its parameters. A driver would copy an array in the code for each
/// sine, and take seconds to compile a few.
#[rustfmt::skip]
pub(super) const TWO_OVER_PI: [u32; 40] = [
    0, 0, 0, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab,
    0xdebbc561, 0xb7246e3a, 0x424dd2e0, 0x06492eea, 0x09d1921c, 0xfe1deb1c, 0xb129a73e, 0xe88235f5,
    0x2ebb4484, 0xe99c7026, 0xb45f7e41, 0x3991d639, 0x835339f4, 0x9c845f8b, 0xbdf9283b, 0x1ff897ff,
    0xde05980f, 0xef2f118b, 0x5a0a6d1f, 0x6d367ecf, 0x27cb09b7, 0x4f463f66, 0x9e5fea2d, 0x7527bac7,
    0xebe5f17b, 0x3d0739f7, 0x8a5292ea, 0x6bfb5fb1, 0x1f8d5d08, 0x56033046,
];

static ITEMS: LazyLock<FxHashMap<String, String>> = LazyLock::new(|| {
    let for_width = |text: &str, bits: &str| {
        let typed = [("$F", "f"), ("$C", "c"), ("$U", "u"), ("$I", "i"), ("$BITS", "")];
        typed.iter().fold(text.to_owned(), |text, (mark, kind)| {
            text.replace(mark, &format!("{kind}{bits}"))
        })
    };
    let common = [
        include_str!("library/common.wgsl"),
        include_str!("library/division.wgsl"),
        include_str!("library/precision.wgsl"),
    ];
    let mut texts = Vec::from_iter(common.map(String::from));
    texts.extend(series::functions());
    let truncations =
        ["f32", "f64"].map(|float| include_str!("library/truncation.wgsl").replace("$F", float));
    for bits in ["32", "64"] {
        let of_floats = [
            include_str!("library/real.wgsl"),
            include_str!("library/elementary.wgsl"),
            include_str!("library/complex.wgsl"),
            include_str!("library/statistics.wgsl"),
        ];
        texts.extend(of_floats.map(|text| for_width(text, bits)));
        for text in [include_str!("library/integer.wgsl"), &truncations[0], &truncations[1]] {
            texts.extend(["$I", "$U"].map(|integer| for_width(&text.replace("$T", integer), bits)));
        }
    }
    texts.iter().flat_map(|text| items(text)).collect()
});

/// Each item's name, and its code without comments.
fn items(text: &str) -> Vec<(String, String)> {
    let lines = Vec::from_iter(text.lines().filter(|line| !line.trim_start().starts_with("//")));
    let items = lines.split(|line| line.is_empty()).map(|lines| lines.join("\n"));
    items.filter_map(|code| Some((words(&code.clone()).nth(1)?.into(), code))).collect()
}

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The code, followed by every item that it uses.
pub(crate) fn link(code: &str) -> String {
    let (mut linked, mut seen, mut unread) = (String::new(), FxHashSet::default(), vec![code]);
    while let Some(code) = unread.pop() {
        linked.extend([code, "\n"]);
        let used = words(code).filter_map(|word| ITEMS.get_key_value(word));
        unread.extend(used.filter(|(name, _)| seen.insert(*name)).map(|(_, item)| item.as_str()));
    }
    let has_doubles = words(&linked).any(|word| word == "f64");
    if has_doubles { format!("enable wgpu_f64;\n{linked}") } else { linked }
}

#[cfg(test)]
mod tests {
    use wgpu::naga::front::wgsl;
    use wgpu::naga::valid::{Capabilities, ValidationFlags, Validator};

    use super::{ITEMS, link};

    fn validate(names: impl Iterator<Item = &'static String>, capabilities: Capabilities) {
        let names = Vec::from_iter(names.map(String::as_str)).join(" ");
        let code = link(&format!(
            "var<private> zero: u32; var<private> p: array<vec4<u32>, 11>; /* {names} */"
        ));
        let module = wgsl::parse_str(&code)
            .unwrap_or_else(|error| panic!("{}", error.emit_to_string(&code)));
        let outcome = Validator::new(ValidationFlags::all(), capabilities).validate(&module);
        outcome.unwrap_or_else(|error| panic!("{}", error.emit_to_string(&code)));
    }

    #[test]
    fn every_item_is_valid_and_the_narrow_ones_need_no_feature() {
        validate(ITEMS.keys(), Capabilities::FLOAT64 | Capabilities::SHADER_INT64);
        validate(ITEMS.keys().filter(|name| !name.contains("64")), Capabilities::empty());
    }
}
