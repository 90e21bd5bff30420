//! The GPU under a runtime: what moves, what is kept, and what runs in the background.

use tenloom::runtime::InputSignature;
use tenloom::{
    Array, DType, Input, Result, Runtime, RuntimeOptions, einsum, jit, trace, value_and_grad,
    while_loop,
};

use crate::adapter::{backend, gpu};

pub(crate) fn layer([x, w]: [Array; 2]) -> Result<Array> {
    let y = einsum("ij,jk->ik", [&x, &w])?.tanh()?;
    (&y * &y).sum(..)
}

pub(crate) fn inputs(rows: usize, width: usize) -> Result<[Array; 2]> {
    Ok([
        Array::normal([rows, width], DType::F32, 1)?,
        Array::normal([width, width], DType::F32, 2)? * 0.1,
    ])
}

#[test]
fn a_gradient_stays_on_the_device_and_reuses_its_buffers() -> Result<()> {
    let Some(gpu) = gpu() else { return Ok(()) };
    let (host, step) = (inputs(50, 40)?, jit(value_and_grad(layer)));
    let moved = host.each_ref().map(|x| x.to(&gpu.device()).unwrap());
    let (_, [_, expected]) = step.call(host)?;
    drop(step.call(moved.clone())?);

    let before = gpu.memory().statistics();
    let (_, [_, found]) = step.call(moved)?;
    let after = gpu.memory().statistics();
    assert_eq!(
        (after.uploaded_bytes, after.downloaded_bytes),
        (before.uploaded_bytes, before.downloaded_bytes)
    );
    assert_eq!(after.live_bytes + after.idle_bytes, before.live_bytes + before.idle_bytes);
    assert!((Array::from(found.to_tensor()?) - &expected).abs()?.max(..)?.item::<f32>()? < 1e-4);
    Ok(())
}

#[test]
fn the_budget_counts_the_devices_buffers() -> Result<()> {
    let Some(backend) = backend() else { return Ok(()) };
    let gpu = Runtime::with_options(backend, RuntimeOptions::default().memory_budget(10_000));
    let x = Array::from_vec([1000], vec![1.0_f32; 1000])?.to(&gpu.device())?;
    let y = x.negative()?;
    let message = y.negative().unwrap_err().to_string();
    assert!(message.contains("10000"), "{message}");
    drop(y);
    assert_eq!(x.negative()?.to_vec::<f32>()?, [-1.0; 1000]);
    drop(x);
    let counters = gpu.memory().statistics();
    assert_eq!((counters.live_bytes, counters.peak_bytes, counters.idle_bytes), (0, 8000, 8000));
    Ok(())
}

#[test]
fn submissions_chain_and_a_failed_check_reaches_the_last() -> Result<()> {
    let Some(gpu) = gpu() else { return Ok(()) };
    let pick = jit(|[x, at]: [Array; 2]| Ok(x.take(&at, 0)? + 1)).on(&gpu.device());
    let x = Array::from_vec([3], vec![1_i64, 2, 0])?;
    let (first, _) = pick.submit([x.clone(), Array::from_vec([2], vec![0_i64, 2])?])?;
    let (second, completion) = pick.submit([x.clone(), first])?;
    completion.wait().map_err(tenloom::runtime::Error::from)?;
    assert_eq!(second.to_vec::<i64>()?, [1, 3]);

    let (third, _) = pick.submit([x.clone(), second])?;
    let message = pick.submit([x, third])?.0.to_vec::<i64>().unwrap_err().to_string();
    assert!(message.contains("index 3"), "{message}");
    Ok(())
}

#[test]
fn slots_upload_their_inputs() -> Result<()> {
    let Some(gpu) = gpu() else { return Ok(()) };
    let program = trace([Input::of_rank(DType::F32, 1)], |x: Array| x.cumsum(0))?;
    let signature = InputSignature::row_major(DType::F32, &[3])?.with_domain(gpu.domain());
    let slots = gpu.prepare(program.program(), &[signature])?.slots(1, &[])?;
    for value in [1.0, 2.0] {
        let mut slot = slots.acquire();
        slot.input(0)?.typed::<f32>()?.for_each(|x| *x = value);
        let (outputs, _) = slot.submit()?;
        assert_eq!(gpu.download(&outputs[0])?.to_vec::<f32>()?, [value, 2.0 * value, 3.0 * value]);
    }
    Ok(())
}

#[test]
fn a_loop_updates_its_own_array_in_place_but_not_the_callers() -> Result<()> {
    let Some(gpu) = gpu() else { return Ok(()) };
    let fill = jit(|x: Array| {
        let step =
            |(i, x): (Array, Array)| Ok((&i + 1, x.dynamic_update_slice([&i], &i.reshape([1])?)?));
        Ok(while_loop(|(i, _): &(Array, Array)| i.less(5), step, (Array::scalar(0)?, x))?.1)
    });
    let x = Array::from_vec([10_000], vec![9; 10_000])?.to(&gpu.device())?;
    assert_eq!(fill.call(x.clone())?.to_vec::<i32>()?[..6], [0, 1, 2, 3, 4, 9]);
    assert_eq!(x.to_vec::<i32>()?[..6], [9; 6]);
    assert!(gpu.memory().statistics().peak_bytes < 3 * 40_000);
    Ok(())
}

#[test]
fn threads_share_a_device_and_its_pool() {
    let Some(gpu) = gpu() else { return };
    let count = |start: i32| -> Result<()> {
        let mut x = Array::from_vec([300], vec![start; 300])?.to(&gpu.device())?;
        for turn in 1..=100 {
            x += 1;
            if turn % 10 == 0 {
                assert_eq!(x.to_vec::<i32>()?, [start + turn; 300]);
            }
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        (0..4).for_each(|thread| _ = scope.spawn(move || count(1000 * thread).unwrap()))
    });
}
