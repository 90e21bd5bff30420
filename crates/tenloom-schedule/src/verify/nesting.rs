//! Following the loops and branches that are open at each step.

use crate::error::ensure;
use crate::{BufferId, Control, Error, Result, Role, Schedule, Step, Work};

/// Bounds the recursion of a run.
pub(crate) const DEEPEST_NESTING: usize = 128;

enum Open<'a> {
    Loop { rows: &'a [BufferId] },
    If,
    Else,
}

#[derive(Default)]
pub(super) struct Nesting<'a> {
    open: Vec<Open<'a>>,
    /// For each buffer, how many open loops have it as a row, or as the root of one.
    row_uses: Vec<isize>,
}

impl<'a> Nesting<'a> {
    /// Checks that the step may come next. It must have passed the checks of single steps.
    pub(super) fn visit(&mut self, schedule: &Schedule, step: &'a Step) -> Result<()> {
        step.views().try_for_each(|view| match schedule.buffers[view.buffer.0].role {
            Role::Row(_) => ensure(self.is_in_use(view.buffer), "a row is used outside its loop"),
            Role::Carried(_) => Err(Error::Invalid("a carry is used outside its loop")),
            _ => Ok(()),
        })?;
        let Work::Control(control) = &step.work else { return Ok(()) };
        match (control, self.open.last_mut()) {
            (Control::Loop { rows, .. }, _) => {
                self.count(schedule, rows, 1);
                self.open.push(Open::Loop { rows });
            }
            (Control::EndLoop { swaps }, Some(&mut Open::Loop { rows })) => {
                self.count(schedule, rows, -1);
                self.open.pop();
                let moves_a_row = swaps.as_flattened().iter().any(|&it| self.is_in_use(it));
                ensure(!moves_a_row, "a loop swaps the sequence of a loop around it")?;
            }
            (Control::If, _) => self.open.push(Open::If),
            (Control::Else, Some(last @ Open::If)) => *last = Open::Else,
            (Control::EndIf, Some(Open::Else)) => _ = self.open.pop(),
            (Control::ExitUnless, Some(Open::Loop { .. })) => {}
            (Control::Check(_), _) | (Control::Return, None) => {}
            _ => return Err(Error::Invalid("loops and branches do not nest")),
        }
        ensure(self.open.len() <= DEEPEST_NESTING, "loops and branches nest too deeply")
    }

    fn is_in_use(&self, buffer: BufferId) -> bool {
        self.row_uses.get(buffer.0).is_some_and(|&uses| uses > 0)
    }

    fn count(&mut self, schedule: &Schedule, rows: &[BufferId], change: isize) {
        self.row_uses.resize(schedule.buffers.len(), 0);
        for &row in rows {
            self.row_uses[row.0] += change;
            self.row_uses[schedule.root(row).0] += change;
        }
    }
}
