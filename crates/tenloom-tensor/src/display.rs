//! Printing tensors in NumPy's nested brackets.

use std::fmt;

use crate::{DType, Scalar, Tensor, View};

/// Larger tensors show only the ends of each axis.
const PRINTED_IN_FULL: usize = 1000;
const SHOWN_AT_EACH_END: usize = 3;
/// Even the ends of each axis are too many in a tensor of many short axes.
const MOST_SHOWN: usize = 2000;
const LINE_WIDTH: usize = 100;

/// Prints each number with the fewest digits that identify it, or with the format's precision.
/// Past 1,000 elements only the ends of each axis are shown, unless the format is `{:#}`.
/// An element of a caller-defined type is shown as its bytes in hexadecimal.
impl<T> fmt::Display for View<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.layout.is_empty() {
            return f.write_str("[]");
        }
        let abridged = self.layout.len() > PRINTED_IN_FULL && !f.alternate();
        let shown = shown_indices(self.shape(), abridged);
        let mut cursor = vec![0; self.rank()];
        let mut cells = Vec::new();
        loop {
            let index: Vec<_> = shown.iter().zip(&cursor).map(|(axis, &at)| axis[at]).collect();
            let text = match self.scalar(&index) {
                Ok(value) => element_text(value, self.dtype, f.precision()),
                Err(_) => hexadecimal(self.element_bytes(&index).map_err(|_| fmt::Error)?),
            };
            let Some(axis) = (0..self.rank()).rfind(|&a| cursor[a] + 1 < shown[a].len()) else {
                cells.push((text, None));
                break;
            };
            cursor[axis] += 1;
            cursor[axis + 1..].fill(0);
            let skips = shown[axis][cursor[axis]] > index[axis] + 1;
            cells.push((text, Some(Advance { axis, skips })));
        }
        let cut_short = |axis: usize| shown[axis].last() != Some(&(self.shape()[axis] - 1));
        write_cells(f, &cells, self.rank(), (0..self.rank()).take_while(|&a| cut_short(a)).count())
    }
}

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.view() {
            Ok(view) => view.fmt(f),
            Err(_) => write!(f, "{}{:?} on {}", self.dtype, self.shape(), self.placement()),
        }
    }
}

/// How the index moves from one printed element to the next.
struct Advance {
    axis: usize,
    skips: bool,
}

/// The indices to print along each axis. Leading axes shrink to their first index if need be.
fn shown_indices(shape: &[usize], abridged: bool) -> Vec<Vec<usize>> {
    let mut count = 1_usize;
    let along = |&extent: &usize| -> Vec<usize> {
        let ends = SHOWN_AT_EACH_END;
        count = count.saturating_mul(extent.min(2 * ends));
        if abridged && count > MOST_SHOWN {
            vec![0]
        } else if abridged && extent > 2 * ends {
            (0..ends).chain(extent - ends..extent).collect()
        } else {
            (0..extent).collect()
        }
    };
    let mut shown: Vec<_> = shape.iter().rev().map(along).collect();
    shown.reverse();
    shown
}

fn write_cells(
    f: &mut fmt::Formatter<'_>,
    cells: &[(String, Option<Advance>)],
    rank: usize,
    axes_cut_short: usize,
) -> fmt::Result {
    let width = cells.iter().map(|(text, _)| text.len()).max().unwrap_or(0);
    let per_line = (LINE_WIDTH.saturating_sub(rank) / (width + 1)).max(1);
    let mut on_line = 0;
    f.write_str(&"[".repeat(rank))?;
    for (text, step) in cells {
        write!(f, "{}{text}", " ".repeat(width - text.len()))?;
        let Some(Advance { axis, skips }) = *step else { break };
        let closed = rank - 1 - axis;
        on_line = if closed == 0 { (on_line + 1) % per_line } else { 0 };
        let gap = match on_line {
            0 => "\n".repeat(closed.clamp(1, 2)) + &" ".repeat(axis + 1),
            _ => " ".into(),
        };
        let ellipsis = if skips { format!("...{gap}") } else { String::new() };
        write!(f, "{}{gap}{ellipsis}{}", "]".repeat(closed), "[".repeat(closed))?;
    }
    write!(f, "{}{}", "]".repeat(rank - axes_cut_short), " ...]".repeat(axes_cut_short))
}

fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(crate) fn element_text(value: Scalar, dtype: DType, precision: Option<usize>) -> String {
    let real = |x: f64| match precision {
        Some(digits) => format!("{x:.digits$}"),
        None => format!("{:?}", shortest(x, dtype.real())),
    };
    match value {
        Scalar::Bool(x) => x.to_string(),
        Scalar::Int(x) => x.to_string(),
        Scalar::Real(x) => real(x),
        Scalar::Complex(z) => {
            let sign = if z.im.is_sign_negative() && !z.im.is_nan() { '-' } else { '+' };
            format!("{}{sign}{}i", real(z.re), real(z.im.abs()))
        }
    }
}

/// The decimal with the fewest digits that rounds to `x` in `dtype`.
fn shortest(x: f64, dtype: DType) -> f64 {
    if dtype == DType::F64 {
        return x;
    }
    let mut rounded = (0..9).filter_map(|digits| format!("{x:.digits$e}").parse().ok());
    rounded.find(|&y| Scalar::Real(y).cast(dtype) == Scalar::Real(x)).unwrap_or(x)
}
