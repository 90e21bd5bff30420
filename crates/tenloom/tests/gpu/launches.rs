//! Both devices run the same schedules, so the GPU fuses as much as the CPU.

use tenloom::{Array, Result, jit};

use crate::adapter::gpu_for_every_dtype;

#[path = "../../../../benches/src/functions.rs"]
#[allow(dead_code)]
mod functions;

#[test]
fn the_fused_suite_launches_no_more_kernels_than_the_cpu_has_steps() -> Result<()> {
    let Some(gpu) = gpu_for_every_dtype() else { return Ok(()) };
    for &(name, dtype, shapes, function) in functions::FUSED {
        let operands = shapes.iter().map(|shape| Array::normal(shape.to_vec(), dtype, 0));
        let operands = operands.collect::<Result<Vec<_>>>()?;
        let compiled = || jit(move |x: Vec<Array>| function(&x));
        // An entry that only heads some blocks writes nothing.
        let on_cpu = compiled().explain(operands.clone())?;
        let steps = on_cpu.kernels.iter().filter(|kernel| !kernel.outputs.is_empty()).count();
        let on_gpu = compiled().on(&gpu.device()).explain(operands)?;
        println!("{name}: {} launches, {steps} steps", on_gpu.kernels.len());
        assert!(on_gpu.kernels.len() <= steps, "{name}:\n{on_gpu}\n{on_cpu}");
    }
    Ok(())
}
