//! Running the threads of one block as fibres.

use std::cell::RefCell;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};
use tenloom::cuda::driver::THREADS;

const WARP: usize = 32;
const STACK_BYTES: usize = 128 << 10;

/// Why a thread has stopped.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Stop {
    Barrier,
    WarpOperation,
    End,
}

/// As `Thread` in the shim.
#[repr(C)]
pub(crate) struct Thread {
    thread: u32,
    block: u32,
    exchanges: u32,
    fibre: *const Yielder<(), Stop>,
    pause: unsafe extern "C" fn(*const Yielder<(), Stop>, bool),
}

pub(crate) type RunThread = unsafe extern "C" fn(*mut Thread, *const u8);

unsafe extern "C" fn pause(fibre: *const Yielder<(), Stop>, is_barrier: bool) {
    // SAFETY: the shim passes on the pointer of its own thread, whose fibre is running.
    unsafe { &*fibre }.suspend(if is_barrier { Stop::Barrier } else { Stop::WarpOperation });
}

thread_local! {
    static STACKS: RefCell<Vec<DefaultStack>> = const { RefCell::new(Vec::new()) };
}

/// Each warp runs alone as far as the next barrier, and each of its threads as far as the next warp operation. Odd blocks
/// start with their last thread. Fails if threads that should meet do not.
///
/// # Safety
///
/// `run_thread` must be safe to call with this parameter.
pub(crate) unsafe fn run_block(
    run_thread: RunThread,
    block: u32,
    parameter: &[u8],
) -> Result<(), &'static str> {
    let parameter = parameter.as_ptr();
    let start = |thread: u32| {
        let stack = STACKS
            .with_borrow_mut(Vec::pop)
            .unwrap_or_else(|| DefaultStack::new(STACK_BYTES).expect("a stack"));
        Coroutine::with_stack(stack, move |fibre: &Yielder<(), Stop>, ()| {
            // SAFETY: the caller's promise. The parameter outlives every fibre.
            unsafe {
                run_thread(&mut Thread { thread, block, exchanges: 0, fibre, pause }, parameter)
            }
        })
    };
    let mut threads = Vec::from_iter((0..THREADS as u32).map(start));
    if block % 2 == 1 {
        threads.reverse();
    }
    let outcome = loop {
        match common(threads.chunks_mut(WARP).map(run_warp)) {
            Some(Stop::Barrier) => {}
            Some(_) => break Ok(()),
            None => break Err("some threads of a block wait for others that do not come"),
        }
    };
    for mut thread in threads {
        // SAFETY: a kernel's frames have nothing to drop.
        unsafe { thread.force_reset() };
        STACKS.with_borrow_mut(|stacks| stacks.push(thread.into_stack()));
    }
    outcome
}

fn run_warp(lanes: &mut [Coroutine<(), Stop, ()>]) -> Option<Stop> {
    let resume = |lane: &mut Coroutine<(), Stop, ()>| match lane.resume(()) {
        CoroutineResult::Yield(stop) => Some(stop),
        CoroutineResult::Return(()) => Some(Stop::End),
    };
    std::iter::repeat_with(|| common(lanes.iter_mut().map(resume)))
        .find(|&stop| stop != Some(Stop::WarpOperation))?
}

/// Where all have stopped, if that is the same.
fn common(stops: impl Iterator<Item = Option<Stop>>) -> Option<Stop> {
    stops.reduce(|all, next| all.filter(|_| all == next))?
}
