//! What a run allocates. The test counts every allocation, so it has the process to itself.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tenloom_kernels::{Addend, Descriptor, Options, TensorPlan};
use tenloom_tensor::{DType, Tensor};

struct Counting;

static ALLOCATED: AtomicUsize = AtomicUsize::new(0);

// SAFETY: every call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.fetch_add(layout.size(), Relaxed);
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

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
        let plan = TensorPlan::contraction(operands, output, &Options::default()).unwrap();
        let (inputs, mut d) = (
            Vec::from_iter(tensors.iter().map(|tensor| tensor.view().unwrap())),
            d.view_mut().unwrap(),
        );

        let mut run = || {
            let before = ALLOCATED.load(Relaxed);
            plan.run(2.0, &inputs, Addend::output(3.0), &mut d).unwrap();
            ALLOCATED.load(Relaxed) - before
        };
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
