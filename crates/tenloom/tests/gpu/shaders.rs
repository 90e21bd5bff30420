//! What is particular to wgpu's shaders.

use tenloom::gpu::GpuOptions;
use tenloom::{Array, DType, Result, Runtime, jit};

use crate::adapter::{gpu, open};
use crate::kernels::{agree, digits};
use crate::runtime::{inputs, layer};

#[test]
fn products_with_large_tiles_and_with_long_sums() {
    let Some(gpu) = gpu() else { return };
    let product = |a: &[usize], b: &[usize]| {
        let explanation =
            agree(&gpu, vec![digits(a, DType::F32, 1), digits(b, DType::F32, 2)], |x| {
                x[0].matmul(&x[1])
            });
        ["tiled contraction", "reduction of the parts"]
            .map(|kernel| explanation.matches(kernel).count())
    };
    assert_eq!(product(&[1500, 9], &[9, 1450]), [1, 0]);
    assert_eq!(product(&[35, 9001], &[9001, 70]), [1, 1]);
    assert_eq!(product(&[256, 8, 1030], &[256, 1030, 8]), [2, 0]);
    assert_eq!(product(&[3, 70_000], &[70_000, 2]), [0, 1]);
}

/// One after another, the terms would stop counting at 2²⁴.
#[test]
fn a_long_sum_is_blocked_and_narrow_floats_accumulate_in_f32() -> Result<()> {
    let Some(gpu) = gpu() else { return Ok(()) };
    let ones = |count: usize, dtype| {
        Array::scalar(1)?.astype(dtype)?.to(&gpu.device())?.broadcast_to([count])
    };
    assert_eq!(ones(3 << 23, DType::F32)?.sum(0)?.item::<f32>()?, (3 << 23) as f32);
    assert_eq!(ones(3000, DType::F16)?.sum(0)?.item::<tenloom::f16>()?.to_f32(), 3000.0);
    Ok(())
}

/// There is a workgroup for each matrix.
#[test]
fn more_workgroups_than_one_dimension_of_the_grid_holds() {
    let Some(gpu) = gpu() else { return };
    agree(&gpu, vec![digits(&[66_001, 8, 8], DType::F32, 5)], |x| x[0].transpose([0, 2, 1]));
}

#[test]
fn new_shapes_compile_no_shader() -> Result<()> {
    let Some(backend) = open(GpuOptions::default()) else { return Ok(()) };
    let compiled = jit(layer).on(&Runtime::new(backend.clone()).device());
    compiled.prepare(inputs(40, 50)?)?;
    let count = backend.compiled_shaders();
    assert_eq!(count, 2);
    (41..100).try_for_each(|rows| compiled.prepare(inputs(rows, rows + 7)?))?;
    assert_eq!(backend.compiled_shaders(), count);
    Ok(())
}
