//! What a binding to another language needs: that language's memory, and its interrupts.

#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use tenloom::schedule::Interrupt;
use tenloom::tensor::Layout;
use tenloom::{Array, DType, Tensor, jit};

fn lent(memory: &Arc<[AtomicI64; 2]>) -> Array {
    let (base, layout) = (NonNull::from(&**memory).cast(), Layout::strided(&[2], &[1]).unwrap());
    // SAFETY: the owner keeps the two elements alive, and the tests write to them only between calls.
    unsafe { Tensor::from_foreign(base, DType::I64, layout, memory.clone()) }.unwrap().into()
}

#[test]
fn a_later_write_reaches_an_argument_but_not_a_constant() {
    let memory = Arc::new([1, 2].map(AtomicI64::new));
    let shared = lent(&memory);
    let sum = jit(|x: Array| x.add(&shared));
    assert_eq!(sum.call(shared.clone()).unwrap().to_vec::<i64>().unwrap(), [2, 4]);
    memory[0].store(100, Relaxed);
    assert_eq!(sum.call(shared.clone()).unwrap().to_vec::<i64>().unwrap(), [101, 4]);
}

#[test]
fn foreign_memory_is_never_an_output_and_is_given_back() {
    let memory = Arc::new([1, 2].map(AtomicI64::new));
    let doubled = jit(|x: Array| x.multiply(2)).call(lent(&memory)).unwrap();
    assert_eq!(doubled.to_vec::<i64>().unwrap(), [2, 4]);
    assert_eq!(Arc::into_inner(memory).unwrap().map(AtomicI64::into_inner), [1, 2]);
}

#[test]
fn an_interrupt_ends_a_product_and_leaves_the_next_one_whole() {
    let x = Array::ones([600, 600]).unwrap().exp().unwrap().log().unwrap();
    let error = Interrupt::during(Some(Interrupt::when(|| true)), || x.matmul(&x)).unwrap_err();
    assert!(error.to_string().contains("cancelled"), "{error}");
    assert!((x.matmul(&x).unwrap().min(..).unwrap().item::<f64>().unwrap() - 600.0).abs() < 1e-9);
}
