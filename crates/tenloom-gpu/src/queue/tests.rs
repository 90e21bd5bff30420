use std::sync::atomic::AtomicBool;

use tenloom_ops::{DotAxes, Op, UnaryOp};
use tenloom_runtime::Runtime;

use super::*;
use crate::GpuBackend;

fn open() -> Option<(Arc<Queue>, Runtime)> {
    match GpuBackend::new() {
        Err(error) if std::env::var_os("TENLOOM_GPU").is_none() => {
            eprintln!("skipped: {error}");
            None
        }
        opened => {
            opened.map(|backend| (backend.queue.clone(), Runtime::new(backend))).map(Some).unwrap()
        }
    }
}

fn assert_lost<T>(outcome: Outcome<T>) {
    let message = outcome.map(drop).unwrap_err().to_string();
    assert!(message.contains("was lost with all its tensors"), "{message}");
}

#[test]
fn every_call_on_a_lost_device_says_so() -> Outcome<()> {
    let Some((queue, runtime)) = open() else { return Ok(()) };
    let host = Tensor::from_vec(&[1], vec![1_f32])?;
    let x = runtime.upload(&host)?;
    let negate = || runtime.run_op(&Op::Unary(UnaryOp::Neg), &[&x]);
    negate()?;
    queue.device.destroy();
    assert_lost(negate());
    assert_lost(runtime.download(&x));
    assert_lost(runtime.upload(&host));
    assert_lost(runtime.synchronize());
    Ok(())
}

#[test]
fn a_failed_wait_is_a_loss() {
    let Some((queue, runtime)) = open() else { return };
    assert_lost(queue.poll(PollType::Wait { submission_index: Some(u64::MAX), timeout: None }));
    assert_lost(runtime.synchronize());
}

#[test]
fn work_that_fails_in_silence_lets_no_download_through() -> Outcome<()> {
    let Some((queue, runtime)) = open() else { return Ok(()) };
    let x = runtime.upload(&Tensor::from_vec(&[1], vec![1_f32])?)?;
    runtime.download(&x)?;
    // As if the device had stopped before the end of a submission, and gone on with the next.
    let unsigned = queue.device.create_command_encoder(&Default::default());
    queue.submit(unsigned.finish(), || ())?;
    assert_lost(runtime.download(&runtime.run_op(&Op::Unary(UnaryOp::Neg), &[&x])?[0]));
    Ok(())
}

#[test]
fn a_lack_of_memory_waits_for_the_work_that_holds_some() -> Outcome<()> {
    let Some((queue, runtime)) = open() else { return Ok(()) };
    runtime.upload(&Tensor::from_vec(&[1], vec![1_f32])?)?;
    let is_done = Arc::new(AtomicBool::new(false));
    let flag = is_done.clone();
    queue.queue.on_submitted_work_done(move || flag.store(true, Ordering::Relaxed));
    let full = || Error::OutOfMemory { adapter: String::new() }.into();
    queue.with_room(|| is_done.load(Ordering::Relaxed).then_some(()).ok_or_else(full))
}

/// A batch of 8 by 8 products leaves most of each tile empty, so it counts as much work.
#[test]
fn a_large_product_is_cut_into_submissions() -> Outcome<()> {
    let Some((queue, runtime)) = open() else { return Ok(()) };
    if !queue.adapter.has(tenloom_tensor::DType::F64) {
        return Ok(());
    }
    let (batch, depth) = (1100, 1024);
    let numbers =
        Tensor::from_vec(&[batch, 8, 1], (0..8 * batch).map(|n| (n / 8) as f64).collect())?;
    let a = runtime.upload(&numbers)?.broadcast(&[batch, 8, depth])?;
    let axes = DotAxes { batch: vec![[0, 0]], contracted: vec![[2, 2]] };
    let before = *lock(&queue.submitted);
    let squares = runtime.run_op(&Op::DotGeneral { axes: axes.into() }, &[&a, &a])?;
    assert_eq!(*lock(&queue.submitted) - before, 2);
    let expected = (0..batch).flat_map(|n| [(n * n * depth) as f64; 64]);
    assert_eq!(runtime.download(&squares[0])?.to_vec::<f64>()?, Vec::from_iter(expected));
    Ok(())
}
