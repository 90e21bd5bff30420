//! Ownership, views, conversions and printing.

use std::sync::Arc;

use insta::assert_snapshot;
use tenloom_tensor::{
    Buffer, Complex32, DType, Domain, Error, Layout, Placement, Primitive, Producer, ProducerError,
    Scalar, Slice, Tensor, View, ViewMut, bf16, dispatch, f16,
};

#[test]
fn dtypes_describe_their_rust_types() {
    for &dtype in DType::PRIMITIVES {
        let actual = dispatch!(dtype, T => (size_of::<T>(), align_of::<T>()), _ => (0, 0));
        assert_eq!((dtype.size(), dtype.alignment()), actual, "{dtype}");
    }
}

#[test]
fn conversions_wrap_saturate_and_round_once() {
    assert_eq!(i8::from_scalar(Scalar::Int(200)), -56);
    assert_eq!(u8::from_scalar(Scalar::Real(300.7)), 255);
    assert_eq!(i32::from_scalar(Scalar::Real(-2.9)), -2);
    assert_eq!(i32::from_scalar(Scalar::Real(f64::NAN)), 0);
    assert!(bool::from_scalar(Complex32::new(0.0, 1.0).into()));
    // Just above a tie: rounding to f32 first would land on the tie and then go down.
    let above_tie = 1.0 + 2_f64.powi(-11) + 2_f64.powi(-40);
    assert_eq!(f16::from_scalar(above_tie.into()).to_f64(), 1.0 + 2_f64.powi(-10));
    let above_tie = Scalar::Int((1 << 60) + (1 << 52) + 1);
    assert_eq!(bf16::from_scalar(above_tie).to_f64(), 2_f64.powi(60) + 2_f64.powi(53));
    assert_eq!(bf16::from_scalar(1e300.into()), bf16::INFINITY);
    assert_eq!(f16::from_scalar((-1e-300).into()).to_bits(), f16::NEG_ZERO.to_bits());
}

#[test]
fn a_vec_is_adopted_without_a_copy() {
    let elements = vec![1_i32, 2, 3];
    let address = elements.as_ptr().cast();
    let tensor = Tensor::from_vec(&[3], elements).unwrap();
    assert_eq!(tensor.view().unwrap().as_ptr(), address);
    let reversed = tensor.with_layout(Layout::strided(&[3], &[-1]).unwrap()).unwrap();
    assert_eq!(reversed.to_vec::<i32>().unwrap(), [3, 2, 1]);
}

#[test]
fn memory_that_does_not_suit_the_layout_or_dtype_is_refused() {
    let four = || Layout::row_major(&[4]).unwrap();
    assert_snapshot!(Tensor::from_vec(&[2, 2], vec![0_u8; 5]).unwrap_err(), @"shape [2, 2] holds 4 elements, but 5 were given");
    assert_snapshot!(View::new(four(), &[0_u8; 3]).unwrap_err(), @"the layout (shape [4], strides [1], offset 0) needs a buffer of 4 elements, but it has 3");
    assert_snapshot!(Tensor::from_bytes(DType::Bool, four(), [0, 1, 2, 0]).unwrap_err(), @"byte 2 is 2, but a bool must be 0 or 1");
    assert_snapshot!(Tensor::zeros(DType::F32, &[1]).unwrap().to_vec::<f64>().unwrap_err(), @"the elements are f32, but f64 was asked for");

    struct OffByOne(Buffer);
    impl AsMut<[u8]> for OffByOne {
        fn as_mut(&mut self) -> &mut [u8] {
            &mut self.0.as_mut()[1..]
        }
    }
    let misaligned = Tensor::from_bytes(DType::F32, four(), OffByOne(Buffer::zeroed(64).unwrap()));
    assert_eq!(misaligned.unwrap_err(), Error::Misaligned { dtype: DType::F32 });
}

#[test]
fn an_impossible_allocation_is_an_error() {
    let huge = isize::MAX as usize / 2;
    assert!(matches!(Tensor::zeros(DType::U8, &[huge]), Err(Error::OutOfMemory { .. })));
    let repeated = Tensor::from_vec(&[], vec![1_u8]).unwrap().broadcast(&[huge]).unwrap();
    assert!(matches!(repeated.to_vec::<u8>(), Err(Error::OutOfMemory { .. })));
}

#[test]
fn writing_needs_sole_ownership_and_distinct_elements() {
    let mut tensor = Tensor::zeros(DType::F64, &[2]).unwrap();
    let other = tensor.clone();
    assert_eq!(tensor.view_mut().unwrap_err(), Error::Shared);
    drop(other);
    *tensor.view_mut().unwrap().typed::<f64>().unwrap().get_mut(&[1]).unwrap() = 5.0;
    assert_eq!(tensor.to_vec::<f64>().unwrap(), [0.0, 5.0]);

    assert!(matches!(tensor.broadcast(&[2, 2]).unwrap().view_mut(), Err(Error::Overlap { .. })));
    let sliding = Layout::strided(&[2, 2], &[1, 1]).unwrap();
    assert!(matches!(ViewMut::new(sliding, &mut [0; 3]), Err(Error::Overlap { .. })));
}

#[test]
fn a_device_tensor_keeps_its_owner_and_cannot_be_read() {
    let owner = Arc::new(());
    let layout = Layout::row_major(&[2, 3]).unwrap();
    let tensor =
        Tensor::on_device(Domain::on_device("test", 1), DType::F32, layout, owner.clone()).unwrap();
    let transposed = tensor.permute(&[1, 0]).unwrap();
    assert!(Arc::ptr_eq(transposed.device_buffer().unwrap(), &owner));
    assert_eq!(
        transposed.view().unwrap_err(),
        Error::NotOnHost { placement: Placement::Device(1) }
    );
    drop(transposed);
    assert_eq!(Arc::strong_count(&owner), 1);
}

#[test]
fn tensors_print_as_in_numpy() {
    let count = |shape: &[usize]| {
        Tensor::from_vec(shape, (0..shape.iter().product::<usize>() as i32).collect()).unwrap()
    };
    assert_snapshot!(count(&[]), @"0");
    assert_snapshot!(count(&[2, 0]), @"[]");
    assert_snapshot!(count(&[2, 2, 3]), @r"
    [[[ 0  1  2]
      [ 3  4  5]]

     [[ 6  7  8]
      [ 9 10 11]]]
    ");
    assert_snapshot!(count(&[10, 200]), @r"
    [[   0    1    2 ...  197  198  199]
     [ 200  201  202 ...  397  398  399]
     [ 400  401  402 ...  597  598  599]
     ...
     [1400 1401 1402 ... 1597 1598 1599]
     [1600 1601 1602 ... 1797 1798 1799]
     [1800 1801 1802 ... 1997 1998 1999]]
    ");
    let complex = Tensor::from_vec(&[2], vec![Complex32::new(0.1, -2.0), Complex32::I]).unwrap();
    assert_snapshot!(format!("{complex} {complex:.2}"), @"[0.1-2.0i 0.0+1.0i] [0.10-2.00i 0.00+1.00i]");

    let qubits = count(&[]).broadcast(&[2; 30]).unwrap().to_string();
    assert_eq!(qubits.matches('0').count(), 1024);
    assert!(qubits.ends_with(" ...]"));
}

struct Finished;

impl Producer for Finished {
    fn wait(&self) -> Result<(), ProducerError> {
        Ok(())
    }
}

#[test]
fn a_pending_tensor_takes_only_what_was_promised() {
    let pending = || Tensor::pending(Domain::HOST, DType::Bool, &[2], Arc::new(Finished)).unwrap();
    let bools = Tensor::from_vec(&[3], vec![false, false, true]).unwrap();
    for wrong in [
        bools.clone(),
        bools.clone().slice_axis(0, Slice::ALL.step(2)).unwrap(),
        Tensor::from_vec(&[2], vec![7_u8; 2]).unwrap(),
    ] {
        let (tensor, promise) = pending();
        assert_eq!(
            (promise.fulfil(wrong), tensor.view().err()),
            (Err(Error::BrokenPromise), Some(Error::BrokenPromise))
        );
    }
    let (mut tensor, promise) = pending();
    promise.fulfil(bools.clone().slice_axis(0, 1..).unwrap()).unwrap();
    assert_eq!(
        (tensor.to_vec::<bool>().unwrap(), tensor.view_mut().err()),
        (vec![false, true], Some(Error::Shared))
    );
}

#[test]
fn a_guard_lives_as_long_as_any_view_and_makes_nothing_writable() {
    let (guard, original) = (Arc::new(()), Tensor::from_vec(&[2], vec![1_u8, 2]).unwrap());
    let mut last = original
        .clone()
        .guarded_by(guard.clone())
        .unwrap()
        .reinterpret(1, DType::I8, Layout::row_major(&[]).unwrap())
        .unwrap();
    assert_eq!((Arc::strong_count(&guard), last.view_mut().err()), (2, Some(Error::Shared)));
    drop(last);
    assert!(Arc::strong_count(&guard) == 1 && original.guarded_by(()).unwrap().view_mut().is_ok());
}
