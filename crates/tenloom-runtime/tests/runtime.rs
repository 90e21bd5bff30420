//! What a runtime checks and remembers for its backend.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use rayon::prelude::*;
use tenloom_ops::{BuiltInOnly, DimExpr, Op};
use tenloom_program::{Program, Sizes};
use tenloom_reference::ReferenceBackend;
use tenloom_runtime::{
    Backend, Error, Executable, InputSignature, LayoutClass, Memory, Result, RunContext, Runtime,
    RuntimeOptions, Tensors,
};
use tenloom_tensor::{Buffer, DType, Domain, Layout, Placement, Tensor};

/// The reference backend, with a function that hears how often it has prepared before.
struct Observed<F> {
    count: AtomicUsize,
    on_prepare: F,
}

fn observed(
    options: RuntimeOptions,
    on_prepare: impl Fn(usize) + Send + Sync + 'static,
) -> Runtime {
    Runtime::with_options(Observed { count: 0.into(), on_prepare }, options)
}

impl<F: Fn(usize) + Send + Sync + 'static> Backend for Observed<F> {
    fn name(&self) -> &str {
        "observed"
    }

    fn prepare(
        &self,
        program: &Program,
        arguments: &[InputSignature],
        sizes: Sizes,
    ) -> Result<Box<dyn Executable>> {
        (self.on_prepare)(self.count.fetch_add(1, SeqCst));
        ReferenceBackend.prepare(program, arguments, sizes)
    }

    fn run_op(&self, op: &Op, operands: &[&Tensor], context: &RunContext<'_>) -> Result<Tensors> {
        ReferenceBackend.run_op(op, operands, context)
    }
}

fn negation(rank: usize) -> Program {
    let shape = Vec::from_iter((0..rank).map(|axis| format!("x0.{axis}"))).join(", ");
    Program::parse(
        &format!("tenloom 1 input %x: f32[{shape}] %y: f32[{shape}] = neg(%x) return %y"),
        &BuiltInOnly,
    )
    .unwrap()
}

fn zeros(length: usize) -> Tensor {
    Tensor::zeros(DType::F32, &[length]).unwrap()
}

fn prepare(runtime: &Runtime, length: usize) -> Result<()> {
    runtime.prepare(&negation(1), &[InputSignature::row_major(DType::F32, &[length])?]).map(drop)
}

#[test]
fn the_least_recently_used_plan_goes_first() {
    let runtime = observed(RuntimeOptions::default().cache_entries(3), |_| {});
    let misses = [1, 2, 3, 1, 4, 1, 3, 2, 4].map(|length| {
        prepare(&runtime, length).map(|()| runtime.cache_statistics().misses).unwrap()
    });
    assert_eq!(misses, [1, 2, 3, 3, 4, 4, 4, 5, 6]);
    let statistics = runtime.cache_statistics();
    assert_eq!((statistics.entries, statistics.hits, statistics.evictions), (3, 3, 3));
    runtime.clear_cache();
    assert_eq!(
        (runtime.cache_statistics().entries, runtime.cache_statistics().retained_bytes),
        (0, 0)
    );
}

#[test]
fn the_cache_keeps_within_its_bytes_and_one_large_plan_evicts_nothing() {
    let runtime = observed(RuntimeOptions::default().cache_bytes(10_000), |_| {});
    (0..100).try_for_each(|length| prepare(&runtime, length)).unwrap();
    let full = runtime.cache_statistics();
    assert!((8000..=10_000).contains(&full.retained_bytes) && full.entries < 100, "{full:?}");

    let steps = String::from_iter((0..100).map(|n| format!("%v{}: f32[] = neg(%v{n}) ", n + 1)));
    let long =
        Program::parse(&format!("tenloom 1 input %v0: f32[] {steps} return %v100"), &BuiltInOnly)
            .unwrap();
    runtime.run(&long, &[Tensor::zeros(DType::F32, &[]).unwrap()]).unwrap();
    assert_eq!(runtime.cache_statistics().entries, full.entries);
}

#[test]
fn plans_are_told_apart_by_strides_but_not_by_alignment() {
    let layouts = [
        ([3, 1], 0),
        ([3, 1], 1),
        ([3, 1], 4),
        ([3, 1], 16),
        ([1, 2], 0),
        ([6, 1], 0),
        ([6, 2], 0),
    ];
    let tensors = layouts.map(|(strides, offset)| {
        Tensor::from_bytes(
            DType::F32,
            Layout::new(&[2, 3], &strides, offset).unwrap(),
            Buffer::zeroed(256).unwrap(),
        )
        .unwrap()
    });
    let runtime = observed(RuntimeOptions::default(), |_| {});
    for tensor in &tensors {
        runtime.run(&negation(2), std::slice::from_ref(tensor)).unwrap();
    }
    assert_eq!(runtime.cache_statistics().misses, 4);
}

#[test]
fn signatures_are_built_by_hand_with_checks() {
    let signature = InputSignature::strided(DType::F64, &[2, 3], &[1, 2]).unwrap();
    assert_eq!(
        (signature.layout_class(), signature.alignment(), signature.placement()),
        (LayoutClass::ColumnMajor, 8, Placement::Host)
    );
    assert_eq!(signature.clone().with_alignment(4096).unwrap().alignment(), 64);
    for bytes in [0, 4, 24] {
        assert!(matches!(signature.clone().with_alignment(bytes), Err(Error::Alignment { .. })));
    }
    assert!(InputSignature::strided(DType::F64, &[2, 3], &[1]).is_err());
    assert!(InputSignature::row_major(DType::F64, &[1 << 61]).is_err());
}

#[test]
fn threads_prepare_once_and_a_panic_harms_only_its_caller() {
    let runtime = observed(RuntimeOptions::default(), |earlier| {
        std::thread::sleep(Duration::from_millis(20));
        assert!(earlier > 0, "the first time");
    });
    let outcomes = std::thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(|| prepare(&runtime, 5))).map(|thread| thread.join().unwrap())
    });
    let failures =
        Vec::from_iter(outcomes.into_iter().filter_map(Result::err).map(|error| error.to_string()));
    assert_eq!(failures, ["panicked: the first time"]);
    assert_eq!((runtime.cache_statistics().misses, runtime.cache_statistics().hits), (2, 6));
}

#[test]
fn a_backend_may_prepare_on_a_pool_whose_workers_wait_for_it() {
    let pool = Arc::new(rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap());
    let (started, has_started) = std::sync::mpsc::channel();
    let for_backend = pool.clone();
    let runtime = observed(RuntimeOptions::default(), move |earlier| {
        if earlier == 0 {
            started.send(()).unwrap();
            std::thread::sleep(Duration::from_millis(50));
            assert_eq!(for_backend.install(|| (0..10).into_par_iter().sum::<u32>()), 45);
        }
    });
    std::thread::scope(|scope| {
        scope.spawn(|| prepare(&runtime, 5).unwrap());
        has_started.recv().unwrap();
        pool.install(|| prepare(&runtime, 5)).unwrap();
    });
}

#[test]
fn calls_that_do_not_fit_never_reach_the_backend() {
    let runtime = Runtime::new(ReferenceBackend);
    let prepared = runtime.prepare(&negation(1), &[InputSignature::of(&zeros(2))]).unwrap();
    assert_eq!(
        prepared.run(&[zeros(3)]).unwrap_err().to_string(),
        "argument 0 is f32[3] with strides [1] on the host, but the program was prepared for f32[2] \
         with strides [1] on the host"
    );
    assert!(prepared.run(&[]).is_err());
    let symbolic = Op::Reshape { shape: vec![DimExpr::input(0, 0)] };
    assert!(matches!(runtime.run_op(&symbolic, &[&zeros(2)]), Err(Error::NeedsProgram { .. })));
    assert!(matches!(runtime.run_op(&Op::Select, &[&zeros(2)]), Err(Error::Op(_))));
}

/// A device whose buffers are host tensors in disguise.
struct Pretend(Domain);

struct PretendPlan(Pretend, Box<dyn Executable>);

impl Backend for Pretend {
    fn name(&self) -> &str {
        "pretend"
    }

    fn domain(&self) -> Domain {
        self.0
    }

    fn prepare(
        &self,
        program: &Program,
        arguments: &[InputSignature],
        sizes: Sizes,
    ) -> Result<Box<dyn Executable>> {
        Ok(Box::new(PretendPlan(
            Self(self.0),
            ReferenceBackend.prepare(program, arguments, sizes)?,
        )))
    }

    fn run_op(&self, op: &Op, _: &[&Tensor], _: &RunContext<'_>) -> Result<Tensors> {
        Err(Error::Unsupported { backend: self.name().into(), op: op.name().into() })
    }

    fn upload(&self, tensor: &Tensor, memory: &Memory) -> Result<Tensor> {
        let charge = memory.reserve(tensor.layout().byte_span(tensor.dtype())?)?;
        Ok(Tensor::on_device(self.0, tensor.dtype(), tensor.layout().clone(), tensor.clone())?
            .guarded_by(charge)?)
    }

    fn download(&self, tensor: &Tensor, _: &Memory) -> Result<Tensor> {
        Ok(tensor.device_buffer::<Tensor>().unwrap().clone())
    }
}

impl Executable for PretendPlan {
    fn run(&self, arguments: &[&Tensor], context: &RunContext<'_>) -> Result<Tensors> {
        let results = self.1.run(&[&self.0.download(arguments[0], context.memory())?], context)?;
        results.iter().map(|result| self.0.upload(result, context.memory())).collect()
    }
}

#[test]
fn tensors_of_another_domain_are_refused_and_transfers_are_counted() {
    let [own, twin] = [(); 2].map(|()| Runtime::new(Pretend(Domain::on_device("pretend", 0))));
    let host = Tensor::from_vec(&[2], vec![1.0_f32, 2.0]).unwrap();
    let signature = InputSignature::row_major(DType::F32, &[2]).unwrap().with_domain(own.domain());
    assert_eq!(
        (signature.domain().family(), signature.placement()),
        ("pretend", Placement::Device(0))
    );
    let prepared = own.prepare(&negation(1), &[signature]).unwrap();
    for foreign in [[host.clone()], [twin.upload(&host).unwrap()]] {
        let attempts = [
            prepared.run(&foreign).err(),
            prepared.submit(&foreign).err(),
            own.run(&negation(1), &foreign).err(),
            own.run_op(&Op::StopGradient, &[&foreign[0]]).err(),
        ];
        assert!(
            attempts.iter().all(|error| matches!(error, Some(Error::Domain { argument: 0, .. }))),
            "{attempts:?}"
        );
    }
    assert!(matches!(prepared.run_views(&[host.view().unwrap()]), Err(Error::Domain { .. })));
    let there = own.upload(&host).unwrap();
    assert!(matches!(
        [twin.upload(&there), twin.download(&there)],
        [Err(Error::Domain { .. }), Err(Error::Domain { .. })]
    ));

    let (pending, _) = prepared.submit(&[there]).unwrap();
    assert_eq!(own.download(&pending[0]).unwrap().to_vec::<f32>().unwrap(), [-1.0, -2.0]);
    let counters = own.memory().statistics();
    assert_eq!(
        (
            counters.uploaded_bytes,
            counters.downloaded_bytes,
            counters.live_bytes,
            counters.peak_bytes
        ),
        (8, 8, 8, 16)
    );
}
