//! Small line and scatter plots as SVG, for the examples.

use std::fmt::Write;

const COLOURS: [&str; 4] = ["#0072b2", "#d55e00", "#009e73", "#555555"];
const SIZE: [f64; 2] = [420.0, 320.0];
/// The left, top, right and bottom edges of a panel's frame.
const FRAME: [f64; 4] = [56.0, 32.0, 404.0, 276.0];

#[derive(Clone, Copy)]
pub(crate) enum Mark {
    Line,
    Dots,
}

pub(crate) struct Series {
    pub name: &'static str,
    pub mark: Mark,
    pub points: Vec<[f64; 2]>,
}

pub(crate) struct Panel {
    pub title: &'static str,
    pub x_label: &'static str,
    pub series: Vec<Series>,
}

impl Series {
    pub(crate) fn new(
        name: &'static str,
        mark: Mark,
        x: impl IntoIterator<Item = f64>,
        y: impl IntoIterator<Item = f64>,
    ) -> Self {
        Self { name, mark, points: x.into_iter().zip(y).map(Into::into).collect() }
    }
}

/// The panels, side by side.
pub(crate) fn svg(panels: &[Panel]) -> String {
    let (width, height) = (SIZE[0] * panels.len() as f64, SIZE[1]);
    let mut text = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' width='{width}' \
         font-family='sans-serif' font-size='12' text-anchor='middle'>\n\
         <rect width='100%' height='100%' fill='white'/>\n"
    );
    for (number, panel) in panels.iter().enumerate() {
        panel.draw(&mut text, number as f64 * SIZE[0]).expect("a string takes any text");
    }
    text + "</svg>\n"
}

impl Panel {
    fn draw(&self, out: &mut String, shift: f64) -> std::fmt::Result {
        let ([left, top, right, bottom], [xs, ys]) = (FRAME, [0, 1].map(|axis| self.range(axis)));
        let across = |x: f64| left + (right - left) * (x - xs[0]) / (xs[1] - xs[0]);
        let down = |y: f64| bottom - (bottom - top) * (y - ys[0]) / (ys[1] - ys[0]);
        let middle = (left + right) / 2.0;
        writeln!(out, "<g transform='translate({shift})'>")?;
        writeln!(out, "<path d='M{left} {top}V{bottom}H{right}' fill='none' stroke='black'/>")?;
        writeln!(out, "<text x='{middle}' y='18' font-size='14'>{}</text>", self.title)?;
        writeln!(out, "<text x='{middle}' y='{}'>{}</text>", bottom + 34.0, self.x_label)?;
        for x in ticks(xs) {
            writeln!(out, "<text x='{:.1}' y='{}'>{x}</text>", across(x), bottom + 16.0)?;
        }
        for y in ticks(ys) {
            writeln!(
                out,
                "<text x='{}' y='{:.1}' text-anchor='end'>{y}</text>",
                left - 6.0,
                down(y) + 4.0
            )?;
        }
        for ((series, colour), row) in self.series.iter().zip(COLOURS).zip(1..) {
            let (line, dots) = ("stroke-width='1.5'", "stroke-width='4' stroke-linecap='round'");
            write!(out, "<path fill='none' stroke='{colour}' d='")?;
            for (number, &[x, y]) in series.points.iter().enumerate() {
                let (x, y) = (across(x), down(y));
                match series.mark {
                    Mark::Line => {
                        write!(out, "{}{x:.1} {y:.1}", if number == 0 { 'M' } else { 'L' })?
                    }
                    Mark::Dots => write!(out, "M{x:.1} {y:.1}h0")?,
                }
            }
            writeln!(out, "' {}/>", if matches!(series.mark, Mark::Line) { line } else { dots })?;
            let y = top + 14.0 * f64::from(row);
            writeln!(
                out,
                "<text x='{right}' y='{y}' text-anchor='end' fill='{colour}'>{}</text>",
                series.name
            )?;
        }
        writeln!(out, "</g>")
    }

    /// With a margin on both sides.
    fn range(&self, axis: usize) -> [f64; 2] {
        let values =
            || self.series.iter().flat_map(|series| &series.points).map(|point| point[axis]);
        let (low, high) = (values().fold(f64::MAX, f64::min), values().fold(f64::MIN, f64::max));
        [low - (high - low) * 0.05, high + (high - low) * 0.05]
    }
}

/// A few multiples of 1, 2 or 5 times a power of ten.
fn ticks([low, high]: [f64; 2]) -> impl Iterator<Item = f64> {
    let power = 10_f64.powf(((high - low) / 3.0).log10().floor());
    let step = [5.0, 2.0]
        .map(|factor| factor * power)
        .into_iter()
        .find(|step| 3.0 * step <= high - low)
        .unwrap_or(power);
    let counts = (low / step).ceil() as i64..=(high / step).floor() as i64;
    counts.map(move |count| (count as f64 * step * 1e9).round() / 1e9)
}
