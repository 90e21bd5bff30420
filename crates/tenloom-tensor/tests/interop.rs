//! Conversions behind features.

#[cfg(feature = "ndarray")]
#[test]
fn ndarray_shares_memory_both_ways_at_any_strides() {
    use ndarray::{ArrayD, ArrayViewD, ArrayViewMutD, array, s};
    use tenloom_tensor::{Slice, Tensor, View, ViewMut};

    let mut array = array![[1, 2, 3], [4, 5, 6]];
    let view = View::try_from(array.slice(s![..;-1, ..;2])).unwrap();
    assert_eq!(view.to_vec().unwrap(), [4, 6, 1, 3]);
    assert_eq!(ArrayViewD::try_from(view).unwrap(), array![[4, 6], [1, 3]].into_dyn());

    let backwards = ViewMut::try_from(array.view_mut()).unwrap().slice_axis(1, Slice::ALL.step(-1));
    ArrayViewMutD::try_from(backwards.unwrap()).unwrap()[[0, 0]] = 30;
    let nothing = ViewMut::try_from(array.slice_mut(s![.., ..0])).unwrap();
    assert_eq!(ArrayViewMutD::try_from(nothing).unwrap().shape(), [2, 0]);

    let address = array.as_ptr();
    let back = ArrayD::<i32>::try_from(Tensor::try_from(array.reversed_axes()).unwrap()).unwrap();
    assert_eq!(back, array![[1, 4], [2, 5], [30, 6]].into_dyn());
    assert_eq!(back.as_ptr(), address);
}

#[cfg(feature = "faer")]
#[test]
fn faer_shares_memory_both_ways_at_any_strides() {
    use faer::{MatMut, MatRef, mat};
    use tenloom_tensor::{Error, View, ViewMut};

    let mut matrix = mat![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]];
    let transposed = ViewMut::try_from(matrix.as_mut()).unwrap().permute(&[1, 0]).unwrap();
    MatMut::try_from(transposed).unwrap()[(2, 0)] = 30.0;

    let view = View::try_from(matrix.as_ref().reverse_rows()).unwrap();
    assert_eq!(view.to_vec().unwrap(), [4.0, 5.0, 6.0, 1.0, 2.0, 30.0]);
    assert_eq!(MatRef::try_from(view.clone()).unwrap()[(1, 2)], 30.0);
    assert!(matches!(MatRef::try_from(view.index_axis(0, 0).unwrap()), Err(Error::Rank { .. })));
}

#[cfg(feature = "serde")]
#[test]
fn serde_round_trips_and_checks_what_it_reads() {
    use tenloom_tensor::{AxisConvention, DType, Layout};

    let layout = Layout::strided(&[2, 3], &[-3, 1]).unwrap().with_convention(AxisConvention::Rows);
    let pair = (DType::Complex32, layout.unwrap());
    let text =
        r#"["complex<f32>",{"shape":[2,3],"strides":[-3,1],"offset":3,"convention":"rows"}]"#;
    assert_eq!(serde_json::to_string(&pair).unwrap(), text);
    assert_eq!(serde_json::from_str::<(DType, Layout)>(text).unwrap(), pair);

    let error = serde_json::from_str::<Layout>(r#"{"shape":[2],"strides":[-1],"offset":0}"#);
    assert!(error.unwrap_err().to_string().contains("before the start"));
    assert!(serde_json::from_str::<DType>(r#""f128""#).is_err());
}
