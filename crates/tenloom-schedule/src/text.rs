//! The text form, for people and for snapshot tests.
//!
//! The buffers that steps use come first. A view is `b3: f32 at 8 by [3, 1]`: its buffer, its dtype, and its offset
//! and strides in elements. Its shape follows the dtype, unless the step states one for all its views.

use std::fmt::{self, Display, Formatter};

use crate::{BufferId, BufferView, Control, Definition, Formula, Role, Schedule, Step, Work};

impl Display for BufferId {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "b{}", self.0)
    }
}

impl Display for Schedule {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write(f, "")
    }
}

impl Schedule {
    fn write(&self, f: &mut Formatter<'_>, margin: &str) -> fmt::Result {
        let mut used = Vec::from_iter(self.steps.iter().flat_map(Step::views).map(|it| it.buffer));
        used.sort_unstable();
        used.dedup();
        for id in used {
            let buffer = &self.buffers[id.0];
            let extent = format!("{} x {}", buffer.dtype, buffer.bytes / buffer.dtype.size());
            write!(f, "{margin}{id} = ")?;
            match &buffer.role {
                Role::Input => writeln!(f, "input {extent}"),
                Role::Output => writeln!(f, "output {extent}"),
                Role::Result(_) => writeln!(f, "result {extent}"),
                Role::Scratch(offset) => writeln!(f, "scratch {extent} at byte {offset}"),
                Role::Constant(tensor) => writeln!(f, "constant {} {tensor}", buffer.dtype),
                Role::Counter => writeln!(f, "counter {extent}"),
                Role::Row(whole) => writeln!(f, "row {extent} of {whole}"),
                Role::Carried(carry) => writeln!(f, "carry {carry}"),
            }?;
        }
        let indented = |depth| format!("{margin}{}", "  ".repeat(depth));
        self.nested_steps().enumerate().try_for_each(|(number, (step, depth, _))| {
            let group = self.group_of(number);
            if group.is_some_and(|group| group.start == number) {
                writeln!(f, "{}together", indented(depth))?;
            }
            step.write(f, &indented(depth + usize::from(group.is_some())))
        })
    }
}

impl Step {
    fn write(&self, f: &mut Formatter<'_>, margin: &str) -> fmt::Result {
        let text = |view: &BufferView| {
            let shape =
                if self.space().is_some() { String::new() } else { format!("{:?}", view.shape()) };
            let BufferView { buffer, dtype, layout } = view;
            format!("{buffer}: {dtype}{shape} at {} by {:?}", layout.offset(), layout.strides())
        };
        let list = |views: &[BufferView]| Vec::from_iter(views.iter().map(text)).join(", ");
        let name = self.name().unwrap_or_default();
        let line = match (&self.work, self.space()) {
            (_, Some(space)) => format!("{name} over {space:?}"),
            (Work::Control(Control::Loop { direction, rows, .. }), _) if !rows.is_empty() => {
                let sequences = list(&self.inputs[self.inputs.len() - rows.len()..]);
                format!("{name}, {direction:?} along {sequences}").to_lowercase()
            }
            (Work::Control(Control::EndLoop { swaps }), _) => swaps
                .iter()
                .fold("end".into(), |line, [a, b]| format!("{line}, swapping {a} and {b}")),
            (Work::Control(Control::EndIf), _) => "end".into(),
            (Work::Control(Control::Return), _) => format!("return {}", list(&self.inputs)),
            (Work::Control(Control::If | Control::ExitUnless | Control::Check(_)), _) => {
                format!("{name} {}", text(&self.inputs[0]))
            }
            (Work::Blocks(blocks), _) => blocks
                .arguments
                .iter()
                .fold(name, |line, (buffer, stride)| format!("{line}, {buffer} by {stride} bytes")),
            _ => name,
        };
        writeln!(f, "{margin}{}", line.trim_end())?;
        match &self.work {
            Work::Control(_) => Ok(()),
            Work::Blocks(blocks) => blocks.whole.write(f, &format!("{margin}  ")),
            Work::Fused(formula) => self.write_formula(f, margin, formula, &text),
            _ => {
                let mut line = |verb, view| writeln!(f, "{margin}  {verb} {}", text(view));
                self.inputs.iter().try_for_each(|view| line("load", view))?;
                self.outputs.iter().try_for_each(|view| line("store", view))
            }
        }
    }

    fn write_formula(
        &self,
        f: &mut Formatter<'_>,
        margin: &str,
        formula: &Formula,
        text: &dyn Fn(&BufferView) -> String,
    ) -> fmt::Result {
        for (number, node) in formula.nodes().iter().enumerate() {
            write!(f, "{margin}  %{number} = ")?;
            match &node.definition {
                Definition::Input(input) => writeln!(f, "load {}", text(&self.inputs[*input])),
                Definition::Constant(value) => writeln!(f, "{} {value}", node.dtype),
                Definition::Apply(op, operands) => {
                    let operands = Vec::from_iter(operands.iter().map(|id| format!("%{}", id.0)));
                    writeln!(f, "{} {}", op.name(), operands.join(", "))
                }
            }?;
        }
        formula.outputs().iter().zip(&self.outputs).try_for_each(|(output, view)| {
            let verb = output.reduction.map_or("store", |op| op.info().name);
            writeln!(f, "{margin}  {verb} %{} into {}", output.node.0, text(view))
        })
    }
}
