//! Contracting any number of tensors.

use std::sync::{Arc, LazyLock};

use tenloom_array::{Result, ToSubscripts};
use tenloom_einsum::Equation;

use crate::SymmetricTensor;
use crate::cache::Cache;
use crate::error::call;
use crate::matrices::Matrices;
use crate::plan::{Plan, Product, Step};

/// Keyed by the equation and each operand's encoded structure.
type Plans = Cache<(Equation, Vec<Arc<[i64]>>), Arc<Plan>>;

static PLANS: LazyLock<Plans> = LazyLock::new(|| Cache::new(128 << 20));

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
            return plan.run(operands);
        }
        let plan = Plan::new(&key.0, &operands)?;
        let bytes = plan.bytes() + operands.iter().map(|it| it.structure.bytes()).sum::<usize>();
        PLANS.insert(key, Arc::new(plan), bytes).run(operands)
    })
}

impl Plan {
    fn run(&self, operands: Vec<SymmetricTensor>) -> Result<SymmetricTensor> {
        const USED_ONCE: &str = "a plan makes each tensor before its one use";
        let mut slots = Vec::from_iter(operands.into_iter().map(Some));
        for step in &self.steps {
            let tensor = match step {
                Step::Identity { leg, like } => SymmetricTensor::eye(leg)?
                    .astype(slots[*like].as_ref().expect(USED_ONCE).dtype())?,
                Step::Product(product) => {
                    product.run(product.slots.map(|slot| slots[slot].take().expect(USED_ONCE)))?
                }
            };
            slots.push(Some(tensor));
        }
        let result = slots.pop().flatten().expect(USED_ONCE).permuted(&self.axes)?;
        if self.is_negated { result.negative() } else { Ok(result) }
    }
}

impl Product {
    fn run(&self, [left, right]: [SymmetricTensor; 2]) -> Result<SymmetricTensor> {
        let (rights, mut products) = (self.operands[1].matrices(&right)?, Matrices::new());
        for (flow, matrix) in self.operands[0].matrices(&left)? {
            if let Some(partner) = rights.get(&flow.minus(left.charge())) {
                products.insert(flow, matrix.matmul(partner)?);
            }
        }
        self.result.tensor(&products, &left.empty()?.multiply(right.empty()?)?)
    }
}
