//! Where the steps that may fail were traced, so that their errors can say so.

use std::sync::Arc;

use tenloom_ops::Op;
use tenloom_ops::linalg::MatrixError;
use tenloom_program::Provenance;

use crate::Error;

/// The origins of one schedule's steps.
#[derive(Default)]
pub(crate) struct Origins {
    /// With its message, by the number of each check.
    checks: Vec<(String, Provenance)>,
    /// Each step of linear algebra is known by the address of its op.
    matrix_ops: Vec<(Arc<Op>, Provenance)>,
}

impl Origins {
    /// Gives the number of the new check.
    pub(crate) fn add_check(&mut self, message: &str, provenance: &Provenance) -> usize {
        self.checks.push((message.into(), provenance.clone()));
        self.checks.len() - 1
    }

    pub(crate) fn add_matrix_op(&mut self, op: &Arc<Op>, provenance: &Provenance) {
        self.matrix_ops.push((op.clone(), provenance.clone()));
    }

    pub(crate) fn retained_bytes(&self) -> usize {
        size_of_val(&*self.checks) + size_of_val(&*self.matrix_ops)
    }

    /// The error of a run, in the user's terms if one of these steps is its cause.
    #[cold]
    pub(crate) fn explain(&self, error: Error) -> Error {
        match &error {
            Error::Backend(cause)
                if let Some(tenloom_schedule::Error::CheckFailed { number, shown }) =
                    cause.downcast_ref()
                    && let Some((message, provenance)) = self.checks.get(*number) =>
            {
                Error::failed_check(message, shown, provenance)
            }
            Error::Extension { source, .. }
                if let Some(source) = source.downcast_ref::<MatrixError>()
                    && let Some((_, at)) =
                        self.matrix_ops.iter().find(|it| source.is_from(&it.0)) =>
            {
                error.traced_at(at)
            }
            _ => error,
        }
    }
}
