//! Contracting any number of tensors.

use std::sync::{Arc, LazyLock};

use tenloom_array::{Result, ToSubscripts};
use tenloom_einsum::Equation;

use crate::SymmetricTensor;
use crate::cache::Cache;
use crate::error::call;
use crate::plan::Plan;

/// Keyed by the equation and each operand's encoded structure.
type Plans = Cache<(Equation, Vec<Arc<[i64]>>), Arc<Plan>>;

static PLANS: LazyLock<Plans> = LazyLock::new(|| Cache::new(32 << 20));

/// As [`tenloom_array::einsum`], in the order that costs the least for the blocks that there are.
///
/// Each label stands twice: on a leg and on its dual, or on a leg and in the output. For fermions the result is the
/// product of the operands as they are listed, whichever order computes it.
#[track_caller]
pub fn einsum(
    subscripts: impl ToSubscripts,
    operands: impl IntoIterator<Item: AsRef<SymmetricTensor>>,
) -> Result<SymmetricTensor> {
    let operands = Vec::from_iter(operands.into_iter().map(|it| it.as_ref().clone()));
    call("einsum", || {
        let ranks = Vec::from_iter(operands.iter().map(SymmetricTensor::rank));
        let structures = operands.iter().map(|it| it.structure.encoded().clone()).collect();
        let key = (subscripts.to_subscripts()?.resolve(&ranks)?, structures);
        if let Some(plan) = PLANS.get(&key) {
            return plan.run(&operands);
        }
        let plan = Plan::new(&key.0, &operands)?;
        let bytes = plan.bytes() + operands.iter().map(|it| it.structure.bytes()).sum::<usize>();
        PLANS.insert(key, Arc::new(plan), bytes).run(&operands)
    })
}
