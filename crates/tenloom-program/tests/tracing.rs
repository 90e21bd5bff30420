//! Tracing, and what a frozen program tells of itself.

use tenloom_ops::{BinaryOp, DimExpr, Effect, Extent, Guard, Op, UnaryOp};
use tenloom_program::{
    Assumption, Definition, Error, Input, MAX_NESTING, Program, Provenance, Sizes, TraceContext,
    Value,
};
use tenloom_tensor::{DType, Scalar, Tensor};

const ADD: Op = Op::Binary(BinaryOp::Add);
const NEG: Op = Op::Unary(UnaryOp::Neg);

fn vector(trace: &mut TraceContext) -> Value {
    trace.input(Input::of_rank(DType::F64, 1)).unwrap()
}

fn frozen(trace: TraceContext, outputs: &[Value]) -> Program {
    trace.freeze(outputs).unwrap().program().clone()
}

#[test]
fn a_failed_guard_shows_the_op_the_sizes_and_the_line() {
    let mut trace = TraceContext::new();
    let (x, y) = (vector(&mut trace), vector(&mut trace));
    let (sum, line) = (trace.apply(ADD, &[x, y]).unwrap(), line!());
    trace.apply(ADD, &[y, x]).unwrap();
    let program = frozen(trace, &sum);
    assert_eq!(program.guards().len(), 1);
    let error = Sizes::of_call(&program, &[(DType::F64, &[2]), (DType::F64, &[3])]).unwrap_err();
    let expected = format!(
        "add: the operands' extents must be equal, but x0.0 == x1.0 is false, where x0.0 (axis 0 of \
         input 0) is 2 and x1.0 (axis 0 of input 1) is 3 (traced at {}:{line})",
        file!()
    );
    assert_eq!(error.to_string(), expected);
}

#[test]
fn calls_must_fit_fixed_and_partial_inputs() {
    let mut trace = TraceContext::new();
    let x = trace.input(Input::partial(DType::F32, [None, Some(3)])).unwrap();
    let program = frozen(trace, &[x]);
    let call = |dtype, shape: &[usize]| {
        Sizes::of_call(&program, &[(dtype, shape)]).map_err(|e| e.to_string())
    };
    assert_eq!(
        call(DType::F32, &[7, 3]).unwrap().shape(program.value_type(x).unwrap()).unwrap(),
        [7, 3]
    );
    assert_eq!(
        call(DType::F32, &[7, 4]).unwrap_err(),
        "input 0 must be f32[x0.0, 3], not f32[7, 4]"
    );
    assert!(call(DType::F64, &[7, 3]).is_err() && call(DType::F32, &[3]).is_err());
    assert!(matches!(
        Sizes::of_call(&program, &[]),
        Err(Error::InputCount { needed: 1, found: 0 })
    ));
}

#[test]
fn an_op_that_fails_for_the_examples_is_refused_with_their_sizes() {
    let mut trace = TraceContext::new();
    let [x, y] =
        [2, 3].map(|n| trace.input(Input::of_rank(DType::F64, 1).with_example(&[n])).unwrap());
    let message = trace.apply(ADD, &[x, y]).unwrap_err().to_string();
    assert!(message.ends_with("given f64[2], f64[3]"), "{message}");
    assert!(frozen(trace, &[x]).guards().is_empty());
}

#[test]
fn a_program_can_be_walked() {
    let mut trace = TraceContext::new();
    let x = vector(&mut trace);
    let weights = trace.constant(Tensor::from_vec(&[2], vec![1.0, 2.0]).unwrap()).unwrap();
    let length = trace.input(Input::fixed(DType::I32, [])).unwrap();
    let cut = trace.apply(Op::Truncate { axes: vec![0] }, &[x, length]).unwrap()[0];
    let sum = trace.apply(ADD, &[cut, weights]).unwrap()[0];
    let joined = trace.apply(Op::Concatenate { axis: 0 }, &[cut, x]).unwrap()[0];
    trace.set_label(joined, "both").unwrap();
    let mask = trace.fill(DType::Bool, &[DimExpr::input(0, 0)], Scalar::Bool(true)).unwrap();
    trace.apply(Op::Check { message: "never".into() }, &[mask]).unwrap();
    let program = frozen(trace, &[sum, joined]);

    assert_eq!(program.arguments().collect::<Vec<_>>(), [x, length, weights]);
    assert_eq!(program.definition(weights).unwrap(), Definition::Capture(0));
    assert_eq!(
        program.definition(sum).unwrap(),
        Definition::Result { instruction: 1, position: 0 }
    );
    assert_eq!(program.extents(sum).unwrap(), [Extent::Exact(2.into())]);
    assert_eq!(program.extents(joined).unwrap(), [Extent::AtMost(DimExpr::input(0, 0) * 2)]);
    assert_eq!(program.effects(), [Effect::Check]);
    assert_eq!(program.provenance(joined).unwrap().label(), Some("both"));
    let truncate = &program.instructions()[0];
    assert_eq!(truncate.aliases().collect::<Vec<_>>(), [[cut, x]]);
    assert_eq!(truncate.guards()[0].guard().to_string(), "n0 == 2");
    assert!(program.guards().is_empty());
}

#[test]
fn values_and_sizes_of_other_traces_are_refused() {
    let (mut first, mut second) = (TraceContext::new(), TraceContext::new());
    let (x, y) = (vector(&mut first), vector(&mut second));
    assert!(matches!(first.apply(ADD, &[x, y]), Err(Error::ForeignValue)));
    let iota = Op::Iota { dtype: DType::I64, length: DimExpr::input(1, 0) };
    assert!(matches!(first.apply(iota, &[]), Err(Error::ForeignSize(_))));

    first.open_body(&[]).unwrap();
    let inner = first.apply(NEG, &[x]).unwrap();
    let body = first.close_body(&inner).unwrap();
    assert_eq!(body.captured(), [x]);
    assert!(matches!(first.apply(NEG, &inner), Err(Error::ForeignValue)));
    assert!(matches!(
        second.apply_with(Op::Cond, &[y], vec![body], Provenance::here()),
        Err(Error::ForeignBody)
    ));

    let program = frozen(first, &[x]);
    assert!(matches!(program.value_type(y), Err(Error::ForeignValue)));
    assert!(
        program.extents(y).is_err()
            && program.definition(y).is_err()
            && program.provenance(y).is_err()
    );
}

#[test]
fn nesting_is_limited_and_must_be_balanced() {
    let mut trace = TraceContext::new();
    assert!(matches!(trace.close_body(&[]), Err(Error::NoBodyOpen)));
    (0..MAX_NESTING).for_each(|_| drop(trace.open_body(&[]).unwrap()));
    assert!(matches!(trace.open_body(&[]), Err(Error::TooDeep)));
    assert!(matches!(trace.freeze(&[]), Err(Error::BodyOpen)));
}

#[test]
fn the_fingerprint_sees_structure_alone() {
    let build = |op: Op, decorate: fn(&mut TraceContext, Value), guard: Option<Guard>| {
        let mut trace = TraceContext::new();
        let x = vector(&mut trace);
        decorate(&mut trace, x);
        let length = trace.input(Input::fixed(DType::I64, [])).unwrap();
        let cut = trace.apply(Op::Truncate { axes: vec![0] }, &[x, length]).unwrap();
        let result = trace.apply(op, &cut).unwrap();
        guard
            .into_iter()
            .for_each(|g| trace.require(Assumption::new(g, "", "", Provenance::here())).unwrap());
        frozen(trace, &result)
    };
    let plain = build(NEG, |_, _| {}, None);
    // The abandoned body uses up a symbol.
    let renumbered = |trace: &mut TraceContext, x| {
        trace.set_label(x, "x").unwrap();
        trace.open_body(&[tenloom_program::Parameter::new(DType::F32, [None])]).unwrap();
        trace.abandon_body();
    };
    assert_eq!(plain.fingerprint(), build(NEG, renumbered, None).fingerprint());
    assert_eq!(plain, build(NEG, renumbered, None));
    assert_ne!(plain, build(Op::Unary(UnaryOp::Abs), |_, _| {}, None));
    assert_ne!(plain, build(NEG, |_, _| {}, Some(Guard::at_least(DimExpr::input(0, 0), 1))));

    let text = "tenloom 1\ninput %0: f64[x0.0]\ninput %1: i64[]\n%2: f64[n0] = truncate(%0, %1, axes=[0])\n\
                %3: f64[n0] = neg(%2)\nreturn %3\n";
    assert_eq!(u128::from(plain.fingerprint()), xxhash_rust::xxh3::xxh3_128(text.as_bytes()));
}

#[test]
fn a_long_chain_needs_no_deep_stack_and_retains_linear_memory() {
    let chain = |length| {
        let mut trace = TraceContext::new();
        let x = vector(&mut trace);
        let last = (0..length).fold(x, |sum, _| trace.apply(ADD, &[sum, x]).unwrap()[0]);
        let program = frozen(trace, &[last]);
        assert_eq!(
            program,
            Program::parse(&program.to_string(), &tenloom_ops::BuiltInOnly).unwrap()
        );
        program.retained_bytes()
    };
    let worker = std::thread::Builder::new().stack_size(256 << 10);
    let [short, long] = worker.spawn(move || [10_000, 100_000].map(chain)).unwrap().join().unwrap();
    assert!((5 * short..20 * short).contains(&long), "{short} and {long} bytes");
}
