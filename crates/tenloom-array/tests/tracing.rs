//! When `jit` traces, what it guards, and how traces nest.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};

use tenloom_array::{Array, ErrorKind, Result, apply, concatenate, impl_tree, jit, run, s, trace};
use tenloom_ops::{Extension, ExtensionError, Problem, ShapeContext, ValueType};
use tenloom_program::Input;
use tenloom_runtime::Runtime;
use tenloom_tensor::{DType, Tensor};

fn range(length: usize) -> Array {
    Array::arange(length).unwrap()
}

fn values(array: Result<Array>) -> Vec<i64> {
    array.unwrap().to_vec().unwrap()
}

/// Calls a function at each pair of lengths, compares it with eager, and counts the traces so far.
fn traces_made(
    function: fn(&Array, &Array) -> Result<Array>,
    lengths: impl IntoIterator<Item = [usize; 2]>,
) -> Vec<usize> {
    let count = Cell::new(0);
    let compiled = jit(|[x, y]: [Array; 2]| {
        count.set(count.get() + 1);
        function(&x, &y)
    });
    let call = |lengths: [usize; 2]| {
        let [x, y] = lengths.map(range);
        assert_eq!(values(function(&x, &y)), values(compiled.call([x, y])));
        count.get()
    };
    lengths.into_iter().map(call).collect()
}

#[test]
fn one_trace_serves_every_length() {
    let function = |x: &Array, y: &Array| {
        let inner = x.slice(s![1..-1])? * x.dim(0)? + Array::arange(y.dim(0)? - 2)?;
        concatenate([inner, y.slice(s![..;-3])?, x.slice(s![..7])?], 0)?.cumsum(0)
    };
    assert_eq!(traces_made(function, (2..=100).chain([0, 1]).map(|n| [n, n])), [1; 101]);
}

#[test]
fn a_failed_guard_traces_again_and_both_programs_are_kept() {
    let lengths = [[3, 3], [1, 1], [1, 4], [1, 0], [5, 1], [6, 6], [1, 9]];
    assert_eq!(traces_made(|x, y| x.add(y), lengths), [1, 1, 2, 2, 3, 3, 3]);
    let by_number = |x: &Array, y: &Array| y.add(x.shape()?[0]);
    assert_eq!(traces_made(by_number, [[2, 3], [2, 4], [3, 4], [2, 5]]), [1, 1, 2, 2]);
    let by_sign = |x: &Array, y: &Array| x.slice(s![..y.dim(0)? - 3]);
    assert_eq!(traces_made(by_sign, [[9, 5], [9, 3], [9, 1], [4, 0]]), [1, 1, 2, 2]);
}

#[test]
fn sizes_stay_simple_through_many_slices() {
    let difference = |x: &Array, _: &Array| {
        (0..300).try_fold(x.clone(), |x, _| x.slice(s![1..])?.subtract(x.slice(s![..-1])?))
    };
    assert_eq!(traces_made(difference, [[303, 0], [5, 0]]), [1, 1]);
    let smooth = |x: &Array, _: &Array| {
        (0..300).try_fold(x.clone(), |x, _| {
            x.slice(s![2..])?.maximum(x.slice(s![..-2])?)?.pad([(1, 1)], 0)
        })
    };
    assert_eq!(traces_made(smooth, [[8, 0], [1, 0]]), [1, 1]);
    let halve = |x: &Array, _: &Array| (0..40).try_fold(x.clone(), |x, _| x.slice(s![..;2]));
    assert_eq!(traces_made(halve, [[8, 0], [0, 0]]), [1, 1]);
}

#[test]
fn an_unrolled_stencil_keeps_its_sizes_short() {
    let step = |u: Array| {
        concatenate(
            [u.slice(s![..1])?, u.slice(s![2..])? ^ u.slice(s![..-2])?, u.slice(s![-1..])?],
            0,
        )
    };
    let stencil = |u: Array| (0..100).try_fold(u, |u, _| step(u));
    let (compiled, frozen) =
        (jit(stencil), trace([Input::of_rank(DType::I64, 1)], stencil).unwrap());
    for length in [9, 40, 2, 0] {
        assert_eq!(values(compiled.call(range(length))), values(stencil(range(length))));
    }
    assert_eq!(
        run(&frozen, [range(9)]).unwrap()[0].to_vec::<i64>().unwrap(),
        values(stencil(range(9)))
    );
    assert!(compiled.program(range(9)).unwrap().to_text().unwrap().len() < 300_000);
}

#[test]
fn a_handled_error_is_not_assumed_at_other_sizes() {
    let largest = |x: &Array, _: &Array| x.max(..).or_else(|_| Array::scalar(-1_i64));
    assert_eq!(traces_made(largest, [[0, 0], [3, 0], [5, 1], [0, 0]]), [1, 2, 2, 2]);
    let sum = |x: &Array, y: &Array| Ok(x.add(y).unwrap_or(x.clone()));
    assert_eq!(traces_made(sum, [[2, 3], [1, 3]]), [1, 2]);
}

#[derive(Debug)]
struct Every(isize);

impl Extension for Every {
    fn identity(&self) -> &str {
        "test.every"
    }

    fn infer(
        &self,
        x: &[&ValueType],
        context: &mut ShapeContext,
    ) -> Result<Vec<ValueType>, Problem> {
        Ok(vec![ValueType::new(x[0].dtype(), [context.fresh_extent(None)])])
    }

    fn evaluate(&self, x: &[&Tensor]) -> Result<Vec<Tensor>, ExtensionError> {
        Ok(vec![x[0].clone().slice_axis(0, tenloom_tensor::Slice::ALL.step(self.0))?])
    }
}

#[test]
fn extensions_that_differ_in_their_fields_share_no_program() {
    let every =
        |step| values(jit(|x: Array| Ok(apply(Every(step), [x])?.remove(0))).call(range(4)));
    assert_eq!([every(2), every(3)], [[0, 2], [0, 3]]);
}

#[test]
fn slices_equal_those_of_tensors_for_all_small_bounds() {
    use tenloom_array::Index;
    let bounds = || (-5..=5).map(Some).chain([None, Some(isize::MIN), Some(isize::MAX)]);
    for (start, stop) in bounds().flat_map(|start| bounds().map(move |stop| (start, stop))) {
        for step in [1, 2, -1, -3, isize::MAX] {
            let index = match (start, stop) {
                (Some(start), Some(stop)) => Index::from(start..stop),
                (Some(start), None) => Index::from(start..),
                (None, Some(stop)) => Index::from(..stop),
                (None, None) => Index::from(..),
            };
            let slice = |x: Array| x.slice([index.clone().step(step)]);
            let program = trace([Input::of_rank(DType::I64, 1)], slice).unwrap();
            for x in [0, 1, 4].map(range) {
                let expected =
                    x.to_tensor().unwrap().slice(&[tenloom_tensor::Slice { start, stop, step }]);
                let expected = expected.unwrap().to_vec::<i64>().unwrap();
                assert_eq!(run(&program, [&x]).unwrap()[0].to_vec::<i64>().unwrap(), expected);
                assert_eq!(values(slice(x)), expected, "{start:?}:{stop:?}:{step}");
            }
        }
    }
}

#[test]
fn a_frozen_program_reports_a_failed_guard() {
    let inputs = [(); 2].map(|()| Input::of_rank(DType::I64, 1));
    let (program, line) = (trace(inputs, |[x, y]: [Array; 2]| x.add(y)).unwrap(), line!());
    let message = run(&program, [range(1), range(3)]).unwrap_err().to_string();
    assert!(message.contains("add: axes that do not broadcast must be equal"), "{message}");
    assert!(
        message.contains("(axis 0 of input 1) is 3")
            && message.contains(&format!("tracing.rs:{line}")),
        "{message}"
    );
}

#[test]
fn inputs_left_out_take_their_defaults() {
    let scale =
        Input::fixed(DType::I64, []).with_default(Tensor::from_vec(&[], vec![10_i64]).unwrap());
    let program = trace([Input::of_rank(DType::I64, 1), scale], |x: Vec<Array>| {
        Ok(&x[0] * &x[1] + range(3).sum(..)?)
    })
    .unwrap();
    let call = |x: Array| Ok(run(&program, [x])?.remove(0));
    assert_eq!(values(call(range(2))), [3, 13]);
    assert_eq!(values(jit(|x| call(call(x)?)).call(range(2))), [33, 133]);
}

struct Model {
    layers: Vec<(Array, Option<Array>)>,
}
impl_tree!(Model { layers });

#[test]
fn trees_keep_their_structure() {
    let reverse =
        jit(|model: Model| Ok(Model { layers: model.layers.into_iter().rev().collect() }));
    for (first, second) in [(Some(range(3)), None), (None, Some(range(3)))] {
        let layers = vec![(range(1), first.clone()), (range(2), second)];
        let reversed = reverse.call(Model { layers }).unwrap().layers;
        assert_eq!(reversed[0].0.shape().unwrap(), [2]);
        assert_eq!(
            (reversed[0].1.is_some(), reversed[1].1.is_some()),
            (first.is_none(), first.is_some())
        );
    }
}

#[test]
fn an_inner_function_may_capture_values_and_sizes_of_the_outer_trace() {
    let outer = jit(|x: Array| {
        let length = x.dim(0)?;
        let inner = jit(|y: Array| Ok(y + &x + Array::arange(&length)?));
        inner.as_fn()(inner.call(Array::scalar(100_i64)?)?)
    });
    assert_eq!(values(outer.call(range(2))), [100, 104]);
    assert_eq!(values(outer.call(range(3))), [100, 104, 108]);
}

#[test]
fn values_of_finished_and_unrelated_traces_are_refused() {
    let is_foreign =
        |outcome: Result<Array>| matches!(outcome.unwrap_err().kind(), ErrorKind::ForeignTrace);
    let leaked = RefCell::new(None);
    let leak = jit(|x: Array| -> Result<Array> {
        leaked.replace(Some(x));
        panic!("the trace ends early")
    });
    assert!(catch_unwind(AssertUnwindSafe(|| leak.call(range(2)))).is_err());
    let old = leaked.take().unwrap();
    assert!(is_foreign(old.exp()));
    assert!(is_foreign(Array::zeros(old.dims())));
    assert!(is_foreign(jit(|x: Array| x.add(&old)).call(range(2))));
    assert!(is_foreign(jit(|x: Array| x.reshape(old.dims())).call(range(2))));
    assert!(is_foreign(jit(|x: Array| Array::zeros([x.dim(0)? - old.dim(0)?])).call(range(2))));
    assert!(is_foreign(jit(|_: Array| Ok(old.clone())).call(range(2))));
    assert_eq!(values(jit(|x: Array| x.add(1)).call(range(2))), [1, 2]);
}

#[test]
fn a_captured_array_is_stored_once_and_a_broadcast_not_at_all() {
    let weights = range(4);
    let function =
        jit(|x: Array| (x * &weights + &weights + Array::ones([1000, 4])?).label("total"));
    let program = function.program(range(4)).unwrap();
    assert_eq!(program.bindings().constants().len(), 1);
    assert!(program.program().to_string().contains("as \"total\""));
}

#[test]
fn results_stay_on_their_operands_device() {
    let [first, second] =
        [(); 2].map(|()| Runtime::new(tenloom_reference::ReferenceBackend).device());
    let there = range(2).to(&first).unwrap();
    assert_eq!((range(2) + &there).device(), Some(&first));
    let add = jit(|x: Array| x.add(&there));
    assert_eq!(add.call(range(2)).unwrap().device(), Some(&first));
    let elsewhere = range(2).to(&second).unwrap();
    for outcome in [there.add(&elsewhere), add.call(elsewhere)] {
        assert!(matches!(outcome.unwrap_err().kind(), ErrorKind::Devices { .. }));
    }
}

#[test]
fn a_long_trace_needs_no_deep_stack() {
    let chain = |x: Array| (0..50_000).try_fold(x, |x, _| x.add(&x)?.bitwise_xor(&x));
    let work = move || assert_eq!(values(jit(chain).call(range(3))).len(), 3);
    std::thread::Builder::new().stack_size(256 << 10).spawn(work).unwrap().join().unwrap();
}
