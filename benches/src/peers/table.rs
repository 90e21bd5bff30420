//! The results as a Markdown table, printed a row at a time.

use crate::contestant::Contestant;

/// A case, and the time of each contestant that ran it.
pub(crate) type Row = (String, Vec<Option<f64>>);

/// The first contestant's time, and its ratio to each other's and to the fastest peer's.
pub(crate) struct Table<'a> {
    peers: &'a [Contestant],
    /// For each peer and then for the fastest, the ratio in each case that it ran.
    ratios: Vec<Vec<f64>>,
    rows: Vec<Row>,
}

impl<'a> Table<'a> {
    pub(crate) fn start(contestants: &'a [Contestant]) -> Self {
        let peers = &contestants[1..];
        print_row(
            "case",
            "ms",
            peers.iter().map(|peer| format!("/ {peer:.7}")).chain(["/ fastest".into()]),
        );
        print_row("---", "---:", (0..=peers.len()).map(|_| "---:".into()));
        Self { peers, ratios: vec![Vec::new(); peers.len() + 1], rows: Vec::new() }
    }

    pub(crate) fn add(&mut self, case: &str, times: Vec<Option<f64>>) {
        let (ours, theirs) = (times[0].unwrap_or(f64::NAN), &times[1..]);
        let competing =
            theirs.iter().zip(self.peers).filter(|(_, peer)| !peer.is_a_limit() && !peer.is_ours());
        let fastest = competing.filter_map(|(time, _)| *time).reduce(f64::min);
        let ratios: Vec<_> =
            theirs.iter().chain([&fastest]).map(|time| time.map(|time| ours / time)).collect();
        self.ratios.iter_mut().zip(&ratios).for_each(|(column, ratio)| column.extend(ratio));
        let digits = (-ours.log10()).clamp(0.0, 8.0) as usize;
        print_row(case, &format!("{:.digits$}", ours * 1e3), ratios.into_iter().map(cell));
        self.rows.push((case.into(), times));
    }

    pub(crate) fn rows(&self) -> &[Row] {
        &self.rows
    }

    pub(crate) fn finish(&self) {
        let mean = |ratios: &Vec<f64>| {
            ratios.iter().map(|ratio| ratio.powf(1.0 / ratios.len() as f64)).reduce(|x, y| x * y)
        };
        print_row("geometric mean", "", self.ratios.iter().map(mean).map(cell));
        print_row(
            "worst",
            "",
            self.ratios.iter().map(|ratios| cell(ratios.iter().copied().reduce(f64::max))),
        );
    }
}

fn cell(ratio: Option<f64>) -> String {
    ratio.map(|ratio| format!("{ratio:.0$}", if ratio < 0.1 { 4 } else { 2 })).unwrap_or_default()
}

fn print_row(case: &str, time: &str, cells: impl Iterator<Item = String>) {
    println!(
        "| {case:14} | {time:>9} |{}",
        cells.map(|cell| format!(" {cell:>9} |")).collect::<String>()
    );
}
