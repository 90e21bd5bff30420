//! Rearranging elements without copying them.

use insta::assert_snapshot;
use tenloom_tensor::{
    AxisConvention, Complex64, CustomElement, DType, Element, Error, Layout, Order, Slice, Tensor,
    View, ViewMut,
};

fn count(shape: &[usize]) -> Tensor {
    Tensor::from_vec(shape, (0..shape.iter().product::<usize>() as i32).collect()).unwrap()
}

fn values(tensor: tenloom_tensor::Result<Tensor>) -> Vec<i32> {
    tensor.unwrap().to_vec().unwrap()
}

#[test]
fn slices_follow_python() {
    let (min, max) = (Some(isize::MIN), Some(isize::MAX));
    let cases: [(_, _, _, &[i32]); 10] = [
        (Some(1), Some(-1), 1, &[1, 2, 3]),
        (None, None, 2, &[0, 2, 4]),
        (None, None, -1, &[4, 3, 2, 1, 0]),
        (Some(3), Some(0), -2, &[3, 1]),
        (Some(-2), None, -3, &[3, 0]),
        (Some(-9), Some(9), 3, &[0, 3]),
        (Some(4), Some(2), 1, &[]),
        (Some(-9), None, -1, &[]),
        (min, max, isize::MAX, &[0]),
        (max, min, isize::MIN, &[4]),
    ];
    for (start, stop, step, expected) in cases {
        let slice = Slice { start, stop, step };
        assert_eq!(values(count(&[5]).slice(&[slice])), expected, "{slice:?}");
    }
    assert_eq!(values(count(&[3, 4]).slice(&[(1..).into(), Slice::ALL.step(-2)])), [7, 5, 11, 9]);
    assert_eq!(values(count(&[3, 4]).index_axis(1, 2)), [2, 6, 10]);
    assert_eq!(count(&[5]).slice_axis(0, Slice::ALL.step(0)).unwrap_err(), Error::ZeroStep);
    assert_snapshot!(count(&[5]).slice_axis(1, ..).unwrap_err(), @"shape [5] has no axis 1");
    assert_snapshot!(count(&[5]).index_axis(0, 5).unwrap_err(), @"index 5 is outside axis 0 of shape [5]");
}

#[test]
fn diagonals_follow_numpy() {
    assert_eq!(values(count(&[3, 4]).diagonal(0, [0, 1])), [0, 5, 10]);
    assert_eq!(values(count(&[3, 4]).diagonal(2, [0, 1])), [2, 7]);
    assert_eq!(values(count(&[3, 4]).diagonal(-1, [0, 1])), [4, 9]);
    assert_eq!(values(count(&[3, 4]).diagonal(isize::MIN, [0, 1])), [0; 0]);
    assert_eq!(values(count(&[2, 3, 2]).diagonal(0, [2, 0])), [0, 7, 2, 9, 4, 11]);
    assert_eq!(count(&[2, 2]).diagonal(0, [1, 1]).unwrap_err(), Error::RepeatedAxis { axis: 1 });
}

#[test]
fn the_parts_of_complex_elements_can_be_read_and_written() {
    let mut z = [Complex64::new(1.0, 2.0), Complex64::new(3.0, 4.0)];
    let mut view = ViewMut::new(Layout::strided(&[2], &[-1]).unwrap(), &mut z).unwrap().erased();
    assert_eq!(view.view().real().unwrap().typed::<f64>().unwrap().to_vec().unwrap(), [3.0, 1.0]);
    view.reborrow().imag().unwrap().typed::<f64>().unwrap().for_each(|x| *x = -*x);
    assert_eq!(z, [Complex64::new(1.0, -2.0), Complex64::new(3.0, -4.0)]);
    assert_eq!(count(&[1]).imag().unwrap_err(), Error::NotComplex { dtype: DType::I32 });
}

#[test]
fn the_halves_of_a_split_are_written_from_two_threads() {
    let mut elements = [0; 6];
    let whole = ViewMut::new(Layout::row_major(&[2, 3]).unwrap(), &mut elements).unwrap();
    let (mut left, mut right) = whole.split_at(1, 1).unwrap();
    assert!(matches!(left.reborrow().split_at(1, 2), Err(Error::AxisIndex { .. })));
    std::thread::scope(|scope| {
        scope.spawn(|| left.for_each(|x| *x += 1));
        scope.spawn(|| right.for_each(|x| *x += 2));
    });
    assert_eq!(elements, [1, 2, 2, 1, 2, 2]);
}

#[test]
fn a_region_is_reinterpreted_within_bounds_and_alignment() {
    let words =
        || Tensor::from_vec(&[4], [0.5_f32, 1.5, 2.5, 0.0].map(f32::to_bits).to_vec()).unwrap();
    let two = || Layout::row_major(&[2]).unwrap();
    let floats = words().slice_axis(0, 1..).unwrap().reinterpret(4, DType::F32, two()).unwrap();
    assert_eq!(floats.to_vec::<f32>().unwrap(), [2.5, 0.0]);
    assert!(floats.with_layout(Layout::row_major(&[3]).unwrap()).is_err());
    assert_eq!(
        words().reinterpret(12, DType::Bool, two()).unwrap().to_vec::<bool>().unwrap(),
        [false; 2]
    );

    let refusal = |offset, dtype| words().reinterpret(offset, dtype, two()).unwrap_err();
    assert!(matches!(refusal(12, DType::F32), Error::ByteRange { needed: 8, available: 16, .. }));
    assert!(matches!(refusal(usize::MAX, DType::F32), Error::ByteRange { .. }));
    assert!(matches!(refusal(2, DType::F32), Error::Misaligned { .. }));
    assert!(matches!(refusal(6, DType::Bool), Error::InvalidBool { .. }));
    let with_gaps = words().slice_axis(0, Slice::ALL.step(2)).unwrap();
    assert!(matches!(with_gaps.reinterpret(0, DType::U8, two()), Err(Error::Reinterpret { .. })));
    assert!(matches!(words().with_layout_as(DType::Bool, two()), Err(Error::Reinterpret { .. })));

    let mut flags = [true, false];
    let view = ViewMut::new(two(), &mut flags).unwrap().erased();
    assert_snapshot!(view.reinterpret(0, DType::U8, two()).unwrap_err(), @"cannot reinterpret bool as u8: a write could leave a bool that is neither 0 nor 1");
}

#[test]
fn a_vec_comes_back_without_a_copy_in_either_order() {
    for order in [Order::RowMajor, Order::ColumnMajor] {
        let elements = vec![1, 2, 3, 4, 5, 6];
        let address = elements.as_ptr();
        let tensor = Tensor::from_parts(Layout::dense(&[2, 3], order).unwrap(), elements).unwrap();
        let copy: Vec<i32> = tensor.clone().into_vec(order).unwrap();
        let original: Vec<i32> = tensor.into_vec(order).unwrap();
        assert_eq!((original.as_ptr(), &original), (address, &copy));
    }
    assert_eq!(count(&[2, 2]).into_vec::<i32>(Order::ColumnMajor).unwrap(), [0, 2, 1, 3]);
    assert_eq!(
        count(&[4]).slice_axis(0, 2..).unwrap().into_vec::<i32>(Order::RowMajor).unwrap(),
        [2, 3]
    );
    assert_eq!(
        count(&[4]).slice_axis(0, ..2).unwrap().into_vec::<i32>(Order::RowMajor).unwrap(),
        [0, 1]
    );
}

#[test]
fn a_convention_is_checked_kept_by_slices_and_dropped_by_permutations() {
    let images = count(&[2, 3, 4, 4]).with_convention(AxisConvention::Nchw).unwrap();
    let first = images.clone().slice_axis(0, ..1).unwrap();
    assert_eq!(first.layout().convention(), Some(AxisConvention::Nchw));
    assert_eq!(images.clone().permute(&[0, 2, 3, 1]).unwrap().layout().convention(), None);
    assert!(matches!(images.with_convention(AxisConvention::Rows), Err(Error::Convention { .. })));
}

#[derive(Clone, Copy, Debug, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Rgb([u8; 3]);

impl CustomElement for Rgb {
    const IDENTITY: &'static str = "test.rgb";
}

#[test]
fn a_custom_type_is_viewed_and_printed_but_is_no_number() {
    let pixels = [Rgb([1, 2, 3]), Rgb([255, 0, 16])];
    let reversed = View::new(Layout::strided(&[2], &[-1]).unwrap(), &pixels).unwrap();
    assert_eq!(reversed.to_vec().unwrap(), [pixels[1], pixels[0]]);
    assert_snapshot!(reversed, @"[ff0010 010203]");
    assert_eq!(reversed.scalar(&[0]), Err(Error::NotPrimitive { dtype: Rgb::DTYPE }));
    assert_eq!((Rgb::DTYPE.size(), Rgb::DTYPE.name()), (3, "test.rgb"));
}
