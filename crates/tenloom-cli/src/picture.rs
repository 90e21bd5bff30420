//! A contraction tree as SVG.

use tenloom::einsum::{ContractionTree, Steps};

const WIDTH: f64 = 1200.0;
const HEIGHT: f64 = 720.0;
const MARGIN: f64 = 24.0;
const CAPTION: f64 = 52.0;
/// A step that costs so many bits less than the whole gets no mark.
const VISIBLE_BITS: f64 = 16.0;

/// The operands are at the bottom. A line's width is its tensor's size, and a mark's is its step's cost.
pub(crate) fn picture(tree: &ContractionTree) -> String {
    let (points, total, largest) = (points(tree), tree.log2_cost(), tree.log2_size().max(1.0));
    let (mut lines, mut marks) = (String::new(), String::new());
    for (number, (result, factors)) in tree.walk(Steps::All).enumerate() {
        let [x, y] = points[result];
        for tensor in factors {
            let ([from_x, from_y], size) = (points[tensor], tree.log2_size_of(tensor));
            let width = 0.4 + 4.0 * (size / largest).clamp(0.0, 1.0).powi(2);
            let colour = if tree.depends_on_slice(tensor) { "#2563eb" } else { "#64748b" };
            let name = |&label: &usize| escaped(&tree.names()[label].text());
            let labels = Vec::from_iter(tree.labels(tensor).iter().map(name)).join(" ");
            lines += &format!(
                "<path d='M{from_x:.1} {from_y:.1}V{y:.1}H{x:.1}' stroke='{colour}' stroke-width='{width:.1}'>\
                 <title>tensor {tensor}, log2 size {size:.1}: {labels}</title></path>\n"
            );
        }
        let cost = tree.log2_cost_of(number);
        if cost > total - VISIBLE_BITS {
            let radius = 1.0 + 9.0 * (1.0 + (cost - total) / VISIBLE_BITS).powi(3);
            marks += &format!(
                "<circle cx='{x:.1}' cy='{y:.1}' r='{radius:.1}'><title>step {number}, log2 cost {cost:.2}</title></circle>\n"
            );
        }
    }
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} {HEIGHT}' font-family='sans-serif'>\n\
         <rect width='{WIDTH}' height='{HEIGHT}' fill='white'/>\n\
         <text x='{MARGIN}' y='28' font-size='18'>{} tensors, log2 cost {total:.2}, log2 size {:.2}, {} sliced labels</text>\n\
         <text x='{MARGIN}' y='48' font-size='13' fill='#475569'>Wider lines are larger tensors, and larger marks are costlier \
         steps. Blue tensors depend on the slice.</text>\n\
         <g fill='none'>\n{lines}</g>\n<g fill='#dc2626' fill-opacity='0.75'>\n{marks}</g>\n</svg>\n",
        tree.operand_count(),
        tree.log2_size(),
        tree.sliced().len(),
    )
}

/// The position of each tensor. The larger subtree goes left, so that no lines cross and the stem is a diagonal.
fn points(tree: &ContractionTree) -> Vec<[f64; 2]> {
    let operands = tree.operand_count();
    let (mut leaves, mut levels) = (vec![1; operands], vec![0; operands]);
    for (_, [left, right]) in tree.walk(Steps::All) {
        leaves.push(leaves[left] + leaves[right]);
        levels.push(1 + levels[left].max(levels[right]));
    }
    let mut first_leaves = vec![0; leaves.len()];
    for (result, [a, b]) in tree.walk(Steps::All).rev() {
        let [left, right] = if leaves[a] < leaves[b] { [b, a] } else { [a, b] };
        first_leaves[left] = first_leaves[result];
        first_leaves[right] = first_leaves[left] + leaves[left];
    }
    let centre = |&leaf: &i32| (f64::from(leaf) + 0.5) / operands as f64;
    let mut across = Vec::from_iter(first_leaves[..operands].iter().map(centre));
    for (_, [left, right]) in tree.walk(Steps::All) {
        across.push(across[left].midpoint(across[right]));
    }
    let top = f64::from(levels[tree.root()].max(1));
    let point = |(across, level): (f64, i32)| {
        let rise = f64::from(level) / top * (HEIGHT - 2.0 * MARGIN - CAPTION);
        [MARGIN + across * (WIDTH - 2.0 * MARGIN), HEIGHT - MARGIN - rise]
    };
    across.into_iter().zip(levels).map(point).collect()
}

/// XML has no way to write most control characters.
fn escaped(text: &str) -> String {
    let escape = |letter: char| match letter {
        '<' | '>' | '&' | '\'' | '"' => format!("&#{};", u32::from(letter)),
        '\0'..='\x1f' | '\u{fffe}' | '\u{ffff}' => letter.escape_unicode().to_string(),
        _ => letter.into(),
    };
    text.chars().map(escape).collect()
}
