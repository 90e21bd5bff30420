//! `tenloom path`.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;
use tenloom::einsum::{ContractionTree, Steps};
use tenloom::{EinsumOptions, Network, Objective};

use crate::error::{Result, invalid};
use crate::output::Destination;
use crate::picture::picture;
use crate::progress::Progress;
use crate::text::read_text;

const STEPS_IN_TABLE: usize = 10;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A network as cotengra stores it: {"inputs", "output", "size_dict"}
    #[arg(value_name = "NETWORK.json")]
    network: PathBuf,

    /// Search for this long [default: in proportion to the cost, under a second, and repeatable]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    time: Option<Duration>,

    #[command(flatten)]
    cap: Cap,

    /// Start the search's random choices elsewhere
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// What to make small
    #[arg(long, default_value = "cost")]
    objective: Aim,

    /// Print {"path", "log2_cost", "log2_size", "sliced"} in place of the table
    #[arg(long)]
    json: bool,

    /// Draw the tree in this file; - draws it on standard output, in place of the table
    #[arg(long, value_name = "OUT.svg")]
    svg: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct Cap {
    /// Slice labels until no intermediate has more elements than this, such as 1000000, 1e6 or 2^30
    #[arg(long, value_name = "N", value_parser = element_count)]
    max_size: Option<u64>,
}

impl Cap {
    pub(crate) fn options(&self) -> EinsumOptions {
        self.max_size.into_iter().fold(EinsumOptions::default(), EinsumOptions::max_size)
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Aim {
    /// The multiply-adds
    Cost,
    /// The time to run, which also counts the elements of intermediates
    Time,
    /// The largest intermediate
    Size,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.ok_or("it must be a finite number, 0 or more")
}

fn element_count(text: &str) -> Result<u64, &'static str> {
    let (base, power) = text.split_once('^').unwrap_or((text, "1"));
    let scientific = || {
        let number: f64 = base.parse().ok()?;
        (number.fract() == 0.0 && (0.0..u64::MAX as f64).contains(&number)).then_some(number as u64)
    };
    let count = || base.parse::<u64>().ok().or_else(scientific)?.checked_pow(power.parse().ok()?);
    count()
        .filter(|&count| count > 0)
        .ok_or("it must be a whole number from 1 to below 2^64, such as 1000000, 1e6 or 2^30")
}

pub(crate) fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let file = &arguments.network;
    let svg =
        arguments.svg.as_ref().map(|svg| Destination::new(svg, &["svg"], &[file])).transpose()?;
    if let Some(svg) = svg {
        svg.check_apart_from(arguments.json.then_some("--json"))?;
    }
    let network = Network::from_json(&read_text(file)?).map_err(|error| invalid(file, error))?;
    let options =
        arguments.cap.options().seed(arguments.seed).objective(match arguments.objective {
            Aim::Cost => Objective::Cost,
            Aim::Time => Objective::Time,
            Aim::Size => Objective::Size,
        });
    let options = arguments.time.into_iter().fold(options, EinsumOptions::time);
    let tree = match Progress::on_terminal() {
        Some(bar) => network.search_watched(options, |progress| {
            bar.show(progress.fraction, format!("log2 cost {:.2}", progress.log2_cost))
        }),
        None => network.search(options),
    }?;
    match svg {
        Some(Destination::File(file)) => tenloom::io::save_text(file, &picture(&tree))?,
        Some(Destination::StandardOutput) => return Ok(out.write_all(picture(&tree).as_bytes())?),
        None => {}
    }
    if !arguments.json {
        return Ok(print_table(&tree, out)?);
    }
    let (path, cost, size) = (tree.path(), tree.log2_cost(), tree.log2_size());
    let (steps, sliced) = (json!(path.steps()), json!(path.sliced()));
    Ok(writeln!(
        out,
        r#"{{"path": {steps}, "log2_cost": {cost:?}, "log2_size": {size:?}, "sliced": {sliced}}}"#
    )?)
}

fn print_table(tree: &ContractionTree, out: &mut dyn Write) -> std::io::Result<()> {
    let (operands, total, size) = (tree.operand_count(), tree.log2_cost(), tree.log2_size());
    writeln!(out, "tensors    {operands}\nlog2 cost  {total:.2}\nlog2 size  {size:.2}")?;
    if !tree.sliced().is_empty() {
        let labels =
            Vec::from_iter(tree.sliced().iter().map(|&label| tree.names()[label].to_string()));
        writeln!(out, "slices     2^{:.2}, of {}", tree.log2_slices(), labels.join(" "))?;
    }
    let steps = tree.walk(Steps::All).enumerate();
    let mut steps =
        Vec::from_iter(steps.map(|(number, step)| (tree.log2_cost_of(number), number, step)));
    steps.sort_by(|a, b| b.0.total_cmp(&a.0));
    if !steps.is_empty() {
        writeln!(out, "\n  step  log2 cost   share  log2 sizes")?;
    }
    for (cost, number, (result, [left, right])) in steps.into_iter().take(STEPS_IN_TABLE) {
        let [left, right, result] = [left, right, result].map(|tensor| tree.log2_size_of(tensor));
        let share = 100.0 * (cost - total).exp2();
        writeln!(out, "{number:6} {cost:10.2} {share:6.1}%  {left:.1}, {right:.1} -> {result:.1}")?;
    }
    Ok(())
}
