//! A table as a picture: for each case, every peer's time as a multiple of ours.

use crate::table::Row;

const COLOURS: [&str; 8] =
    ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#882255", "#777777"];
const LEFT: f64 = 110.0;
const TOP: f64 = 70.0;
const ROW: f64 = 18.0;
/// The scale runs from 1/2 to 16, with this many pixels for each doubling.
const DOUBLING: f64 = 110.0;

pub(crate) fn draw(title: &str, peers: &[&str], rows: &[Row]) -> String {
    let x = |ratio: f64| LEFT + DOUBLING * (ratio.log2() + 1.0).clamp(0.0, 5.0);
    let (bottom, width) = (TOP + ROW * rows.len() as f64, x(16.0) + 30.0);
    let text = |x: f64, y: f64, anchor: &str, content: &str| {
        let content = content.replace('&', "&amp;").replace('<', "&lt;");
        format!(r#"<text x="{x:.0}" y="{y:.0}" text-anchor="{anchor}">{content}</text>"#)
    };
    let dot = |x: f64, y: f64, peer: usize| {
        let colour = COLOURS[peer % COLOURS.len()];
        format!(r#"<circle cx="{x:.1}" cy="{y:.0}" r="4" fill="{colour}"/>"#)
    };

    let mut parts = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {}" font-family="sans-serif" font-size="12">"#,
            bottom + 30.0
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
        text(LEFT, 20.0, "start", &format!("{title}: each peer's time as a multiple of tenloom's")),
    ];
    for ratio in [0.5, 1.0, 2.0, 4.0, 8.0, 16.0] {
        let stroke = if ratio == 1.0 { "black" } else { "#dddddd" };
        let (left, top) = (x(ratio), TOP - ROW / 2.0);
        parts.push(format!(r#"<path d="M{left} {top}V{bottom}" stroke="{stroke}"/>"#));
        parts.push(text(left, bottom + 16.0, "middle", &format!("{ratio}×")));
    }
    for (peer, label) in peers.iter().enumerate() {
        let left = LEFT + 4.0 + 80.0 * peer as f64;
        parts.extend([dot(left, 40.0, peer), text(left + 8.0, 44.0, "start", label)]);
    }
    for (row, (case, times)) in rows.iter().enumerate() {
        let y = TOP + ROW * row as f64;
        parts.push(text(LEFT - 10.0, y + 4.0, "end", case));
        let peers = times[1..].iter().enumerate();
        parts.extend(peers.filter_map(|(peer, &time)| Some(dot(x(time? / times[0]?), y, peer))));
    }
    parts.join("\n") + "\n</svg>\n"
}
