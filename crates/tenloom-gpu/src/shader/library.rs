//! The WGSL functions that shaders call. A shader gets only those that it needs.
//!
//! In the files, a blank line ends each item. A file is copied for several types: `$T` is an integer type, `$F` a
//! float and `$C` its complex type, and `$U` and `$I` are the integers of the same `$BITS`.

mod series;

use std::sync::LazyLock;

use rustc_hash::{FxHashMap, FxHashSet};

static ITEMS: LazyLock<FxHashMap<String, String>> = LazyLock::new(|| {
    let for_width = |text: &str, bits: &str| {
        let typed = [("$F", "f"), ("$C", "c"), ("$U", "u"), ("$I", "i"), ("$BITS", "")];
        typed.iter().fold(text.to_owned(), |text, (mark, kind)| {
            text.replace(mark, &format!("{kind}{bits}"))
        })
    };
    let mut texts = vec![
        include_str!("library/common.wgsl").to_owned(),
        include_str!("library/precision.wgsl").into(),
    ];
    texts.extend(series::functions());
    let truncations =
        ["f32", "f64"].map(|float| include_str!("library/truncation.wgsl").replace("$F", float));
    for bits in ["32", "64"] {
        let of_floats = [
            include_str!("library/real.wgsl"),
            include_str!("library/elementary.wgsl"),
            include_str!("library/complex.wgsl"),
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
    if words(&linked).any(|word| word == "f64") {
        format!("enable wgpu_f64;\n{linked}")
    } else {
        linked
    }
}

#[cfg(test)]
mod tests {
    use wgpu::naga::front::wgsl;
    use wgpu::naga::valid::{Capabilities, ValidationFlags, Validator};

    use super::{ITEMS, link};

    fn validate(names: impl Iterator<Item = &'static String>, capabilities: Capabilities) {
        let names = Vec::from_iter(names.map(String::as_str)).join(" ");
        let code = link(&format!("var<private> zero: u32; /* {names} */"));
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
