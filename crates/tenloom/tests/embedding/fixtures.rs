//! Runtimes, programs, and an extension op that a test controls.

#![allow(dead_code, reason = "each test program uses some of these")]

use std::fmt;
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use tenloom::cpu::CpuBackend;
use tenloom::ops::{Extension, ExtensionError, Problem, ShapeContext, ValueType};
use tenloom::runtime::{InputSignature, Prepared};
use tenloom::{Array, DType, Input, Result, Runtime, RuntimeOptions, Tensor, Tree, apply, trace};

pub(crate) fn cpu(options: RuntimeOptions) -> Runtime {
    Runtime::with_options(CpuBackend::new(), options)
}

pub(crate) fn with_budget(bytes: usize) -> Runtime {
    cpu(RuntimeOptions::default().memory_budget(bytes))
}

pub(crate) fn live(runtime: &Runtime) -> usize {
    runtime.memory().statistics().live_bytes
}

pub(crate) fn full(len: usize, value: f64) -> Tensor {
    Tensor::from_vec(&[len], vec![value; len]).unwrap()
}

/// For row-major `f64` inputs of these shapes.
pub(crate) fn prepared<In: Tree, Out: Tree>(
    runtime: &Runtime,
    shapes: &[&[usize]],
    function: impl FnOnce(In) -> Result<Out>,
) -> Prepared {
    let program =
        trace(shapes.iter().map(|shape| Input::fixed(DType::F64, shape.iter().copied())), function)
            .unwrap();
    let inputs = shapes.iter().map(|shape| InputSignature::row_major(DType::F64, shape).unwrap());
    let signatures =
        Vec::from_iter(inputs.chain(program.bindings().constants().iter().map(InputSignature::of)));
    runtime.prepare(program.program(), &signatures).unwrap()
}

type Callback = dyn Fn(&Tensor) -> std::result::Result<Tensor, ExtensionError> + Send + Sync;

/// An op that calls a closure, whose result is like its operand.
#[derive(Clone)]
pub(crate) struct Hook(usize, Arc<Callback>);

impl Hook {
    pub(crate) fn new(
        callback: impl Fn(&Tensor) -> std::result::Result<Tensor, ExtensionError>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed), Arc::new(callback))
    }

    pub(crate) fn on(&self, x: Array) -> Result<Array> {
        Ok(apply(self.clone(), [x])?.remove(0))
    }
}

impl fmt::Debug for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)
    }
}

impl Extension for Hook {
    fn identity(&self) -> &str {
        "test.hook"
    }

    fn infer(
        &self,
        operands: &[&ValueType],
        _: &mut ShapeContext,
    ) -> std::result::Result<Vec<ValueType>, Problem> {
        Ok(vec![operands[0].clone()])
    }

    fn evaluate(&self, operands: &[&Tensor]) -> std::result::Result<Vec<Tensor>, ExtensionError> {
        Ok(vec![self.1(operands[0])?])
    }
}

/// Holds runs up until it is opened.
#[derive(Clone, Default)]
pub(crate) struct Gate(Arc<(Mutex<GateState>, Condvar)>);

#[derive(Default)]
struct GateState {
    is_open: bool,
    arrivals: usize,
}

impl Gate {
    /// The identity, behind this gate.
    pub(crate) fn hook(&self) -> Hook {
        let gate = self.clone();
        Hook::new(move |x| {
            gate.change(|state| state.arrivals += 1);
            gate.wait(|state| state.is_open);
            Ok(x.clone())
        })
    }

    pub(crate) fn open(&self) {
        self.change(|state| state.is_open = true);
    }

    pub(crate) fn await_arrivals(&self, count: usize) {
        self.wait(|state| state.arrivals >= count);
    }

    fn change(&self, change: impl FnOnce(&mut GateState)) {
        change(&mut self.0.0.lock().unwrap());
        self.0.1.notify_all();
    }

    fn wait(&self, is_over: impl Fn(&GateState) -> bool) {
        drop(self.0.1.wait_while(self.0.0.lock().unwrap(), |state| !is_over(state)).unwrap());
    }
}

/// The least that an executor can be. `meanwhile` runs once the future has been polled.
pub(crate) fn block_on<T>(future: impl Future<Output = T>, meanwhile: impl FnOnce()) -> T {
    struct Unpark(Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let (waker, mut future, mut meanwhile) =
        (Waker::from(Arc::new(Unpark(thread::current()))), pin!(future), Some(meanwhile));
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        if let Some(meanwhile) = meanwhile.take() {
            meanwhile();
        }
        thread::park();
    }
}
