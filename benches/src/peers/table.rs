//! The results as a Markdown table, printed a row at a time.

use crate::worker::Worker;

/// A case, and the time of each contestant that ran it.
pub(crate) type Row = (String, Vec<Option<f64>>);

/// The first contestant's time, and its ratio to each other's and to the fastest peer's.
pub(crate) struct Table {
    /// For each of the others, whether it counts towards the fastest.
    competes: Vec<bool>,
    /// For each of the others and then for the fastest, the ratio in each case that it ran.
    ratios: Vec<Vec<f64>>,
    rows: Vec<Row>,
    /// The cases that there was no time for.
    cut: Vec<String>,
    failures: Vec<String>,
}

impl Table {
    pub(crate) fn start(title: &str, workers: &[Worker]) -> Self {
        let others = &workers[1..];
        let is_peer = |it: &Worker| !it.contestant.is_a_limit() && !it.contestant.is_ours();
        let competes = Vec::from_iter(others.iter().map(is_peer));
        let labels = others.iter().map(|other| other.label.as_str());
        let labels = Vec::from_iter(labels.chain(competes.contains(&true).then_some("fastest")));
        println!("\n{title}\n");
        print_row("case", "ms", labels.iter().map(|label| format!("/ {label:.8}")));
        print_row("---", "---:", labels.iter().map(|_| "---:".into()));
        let ratios = vec![Vec::new(); labels.len()];
        Self { competes, ratios, rows: Vec::new(), cut: Vec::new(), failures: Vec::new() }
    }

    pub(crate) fn cut(&mut self, case: &str) {
        self.cut.push(case.into());
    }

    pub(crate) fn fail(&mut self, case: &str, cause: &str) {
        self.failures.push(format!("{case} ({cause})"));
    }

    pub(crate) fn add(&mut self, case: &str, times: Vec<Option<f64>>) {
        let (ours, theirs) = (times[0].unwrap_or(f64::NAN), &times[1..]);
        let competing = theirs.iter().zip(&self.competes).filter(|(_, competes)| **competes);
        let fastest = competing.filter_map(|(time, _)| *time).reduce(f64::min);
        let columns = theirs.iter().chain([&fastest]).take(self.ratios.len());
        let ratios = Vec::from_iter(columns.map(|time| time.map(|time| ours / time)));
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
        let highest = |ratios: &Vec<f64>| ratios.iter().copied().reduce(f64::max);
        print_row("highest", "", self.ratios.iter().map(highest).map(cell));
        for (what, cases) in [("Cut for time", &self.cut), ("Failed", &self.failures)] {
            if !cases.is_empty() {
                println!("\n{what}: {}.", cases.join(", "));
            }
        }
    }
}

fn cell(ratio: Option<f64>) -> String {
    ratio.map(|ratio| format!("{ratio:.0$}", if ratio < 0.1 { 4 } else { 2 })).unwrap_or_default()
}

fn print_row(case: &str, time: &str, cells: impl Iterator<Item = String>) {
    let cells: String = cells.map(|cell| format!(" {cell:>10} |")).collect();
    println!("| {case:14} | {time:>9} |{cells}");
}
