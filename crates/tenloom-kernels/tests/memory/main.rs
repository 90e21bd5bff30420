//! What a run allocates.

mod counting;

use counting::bytes_allocated;
use tenloom_kernels::{Addend, Descriptor, PlanOptions, TensorPlan};
use tenloom_tensor::{DType, Tensor};

#[test]
fn a_first_run_stays_within_the_stated_workspace_and_a_warm_one_allocates_nothing() {
    let extent = |mode: char| {
        [('i', 1500), ('j', 700), ('k', 300), ('l', 8)]
            .into_iter()
            .find(|pair| pair.0 == mode)
            .unwrap()
            .1
    };
    for modes in [
        &["ik", "kj", "ij"][..],
        &["kl", "lj", "jk"],
        &["ik", "kj", "jl", "il"],
        &["ij", "ji"],
        &["ij", "j", "i"],
    ] {
        let mut tensors: Vec<_> = modes
            .iter()
            .map(|modes| {
                Tensor::zeros(DType::F64, &Vec::from_iter(modes.chars().map(extent))).unwrap()
            })
            .collect();
        let mut operands: Vec<_> = tensors
            .iter()
            .zip(modes)
            .map(|(tensor, &modes)| Descriptor::of(tensor).with_modes(modes))
            .collect();
        let (output, mut d) = (operands.pop().unwrap(), tensors.pop().unwrap());
        let plan = TensorPlan::contraction(operands, output, PlanOptions::default()).unwrap();
        let (inputs, mut d) = (
            Vec::from_iter(tensors.iter().map(|tensor| tensor.view().unwrap())),
            d.view_mut().unwrap(),
        );

        let mut run =
            || bytes_allocated(|| plan.run(2.0, &inputs, Addend::output(3.0), &mut d).unwrap());
        let [first, _, warm] = rayon::ThreadPoolBuilder::new()
            .num_threads(1)
            .build()
            .unwrap()
            .install(|| [run(), run(), run()]);
        assert!(
            first <= plan.workspace_bytes(1) && plan.workspace_bytes(1) < 8 << 20,
            "{modes:?}: {first}"
        );
        // `matrixmultiply` allocates its own blocks.
        assert!(
            warm == 0
                || tenloom_kernels::InstructionSet::best()
                    == tenloom_kernels::InstructionSet::Portable,
            "{modes:?}: {warm}"
        );
    }
}
