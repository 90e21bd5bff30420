//! What users read when something is wrong.

use std::panic::catch_unwind;
use std::sync::Mutex;

use tenloom_array::{Array, Result, concatenate, einsum, jit, ncon, s};
use tenloom_tensor::{CustomElement, DType};

type Function = fn(&Array, &Array) -> Result<Array>;

fn matrices() -> [Array; 2] {
    [Array::ones([2, 3]).unwrap(), Array::ones([4, 5]).unwrap()]
}

#[test]
fn messages_are_the_same_eagerly_and_under_jit() {
    let rows: [(Function, &str); 13] = [
        (
            |x, y| ncon([x, y], [[-1, 1], [1, -2]]),
            "ncon: the two axes of a label must have one extent; given [2, 3] and [4, 5]",
        ),
        (
            |x, _| ncon([x], [[-1, -3]]),
            "ncon: label -3 is used 1 time(s); a positive label must be used twice, and each of -1, -2, ... up to the result's rank once",
        ),
        (
            |x, y| einsum("ij,jk", [x, y]),
            "einsum: label 'j' is 3 in operand 0 (shape [2, 3]) but 4 in operand 1 (shape [4, 5])",
        ),
        (|x, y| x.add(y), "add: shapes [2, 3] and [4, 5] do not broadcast together"),
        (
            |x, y| x.matmul(y),
            "matmul: the left's columns must match the right's rows; given [2, 3] and [4, 5]",
        ),
        (
            |x, y| x.tensordot(y, 0, 0),
            "tensordot: paired axes must have equal extents, but 2 == 4 is false; given f64[2, 3], f64[4, 5]",
        ),
        (
            |x, y| concatenate([x, y], 0),
            "concatenate: the shapes must agree but for the joined axis; given [2, 3] and [4, 5]",
        ),
        (
            |x, _| x.reshape([4, -1]),
            "reshape: the number of elements must stay the same; given [2, 3] and [4, -1]",
        ),
        (|x, _| x.mean(-3), "mean: axis -3 is out of range for rank 2"),
        (|x, _| x.slice(s![.., -4]), "slice: index -4 is out of range for axis 1 of shape [2, 3]"),
        (|x, _| x.take(x, 0), "take: an index must be an integer, not f64"),
        (|x, _| x.astype(DType::U8)?.add(256), "add: 256 is out of range for u8"),
        (|x, _| x.astype(DType::I8)?.add(x.size() * 100), "add: 600 is out of range for i8"),
    ];
    for (function, message) in rows {
        let on_pair = |[x, y]: [Array; 2]| function(&x, &y);
        assert_eq!(on_pair(matrices()).unwrap_err().to_string(), message);
        assert_eq!(jit(on_pair).call(matrices()).unwrap_err().to_string(), message);
    }
}

#[test]
fn what_a_trace_cannot_know_is_an_error() {
    let [x, _] = matrices();
    let message =
        jit(|x: Array| x.add(x.sum(..)?.item::<f64>()?)).call(x.clone()).unwrap_err().to_string();
    assert!(
        message.starts_with("item: a traced array has no values") && message.contains("`cond`"),
        "{message}"
    );
    let message =
        jit(|x: Array| Array::ones(x.flatnonzero()?.shape()?)).call(x).unwrap_err().to_string();
    assert!(message.starts_with("shape: the size n0 has no value while tracing"), "{message}");
}

#[test]
fn absurd_sizes_are_errors() {
    let huge = Array::ones([1_usize << 30, 1 << 29]).unwrap();
    let outcomes = [
        Array::ones([usize::MAX]),
        Array::ones([1_usize << 40; 3]),
        Array::arange(1_usize << 55),
        Array::eye(1_usize << 28),
        huge.exp(),
        huge.kron(&huge),
        huge.pad([(i64::MAX, 1), (0, 0)], 0),
        Array::arange_by(0.0, f64::INFINITY, 1.0),
    ];
    assert!(outcomes.iter().all(Result::is_err));
    assert!(huge.to_vec::<f64>().is_err());
}

#[test]
fn an_operator_panics_at_the_callers_line_with_the_methods_message() {
    static PLACE: Mutex<Option<(String, u32)>> = Mutex::new(None);
    let (usual, me) = (std::panic::take_hook(), std::thread::current().id());
    std::panic::set_hook(Box::new(move |panic| {
        if std::thread::current().id() == me {
            *PLACE.lock().unwrap() = panic.location().map(|at| (at.file().into(), at.line()));
        }
        usual(panic);
    }));
    let [x, y] = matrices();
    let (outcome, line) = (catch_unwind(std::panic::AssertUnwindSafe(|| &x * &y)), line!());
    let place = PLACE.lock().unwrap().take();
    assert_eq!(place, Some((file!().into(), line)));
    assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&x.multiply(&y).unwrap_err().to_string()));
}

#[derive(Clone, Copy, Debug, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Charge([u8; 3]);

impl CustomElement for Charge {
    const IDENTITY: &'static str = "test.charge";
}

#[test]
fn a_custom_dtype_moves_but_does_not_compute() {
    let [a, b] = [Charge([1; 3]), Charge([2; 3])];
    let x = Array::from_vec([2], vec![a, b]).unwrap();
    let shuffle = jit(|x: Array| {
        concatenate([&x, &x.flip(0)?], 0)?
            .with_slice(s![0], x.slice(s![1])?)?
            .take(&Array::arange(3)?, 0)
    });
    assert_eq!(shuffle.call(x.clone()).unwrap().to_vec::<Charge>().unwrap(), [b; 3]);
    assert_eq!(x.add(1).unwrap_err().to_string(), "add: test.charge and i64 have no common dtype");
    assert!([x.exp(), x.real(), x.sum(..), x.add(&x)].iter().all(Result::is_err));
}
