//! Layouts against a brute-force list of their positions.

use std::collections::HashSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tenloom_tensor::{DType, Error, Layout};

fn layouts() -> impl Strategy<Value = Layout> {
    prop::collection::vec((0..5_usize, -7..13_isize), 0..5).prop_map(|axes| {
        let (shape, strides): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
        Layout::strided(&shape, &strides).unwrap()
    })
}

fn positions(layout: &Layout) -> Vec<usize> {
    let mut positions = vec![layout.offset() as isize];
    for (&extent, &stride) in layout.shape().iter().zip(layout.strides()) {
        let along = |start: isize| (0..extent as isize).map(move |i| start + i * stride);
        positions = positions.into_iter().flat_map(along).collect();
    }
    positions.into_iter().map(|position| usize::try_from(position).unwrap()).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn queries_agree_with_the_positions(layout in layouts()) {
        let all = positions(&layout);
        prop_assert_eq!(&layout.offsets().collect::<Vec<_>>(), &all);
        prop_assert_eq!(layout.len(), all.len());
        prop_assert_eq!(layout.span(), all.iter().max().map_or(0, |last| last + 1));
        prop_assert_eq!(layout.is_row_major(), all.windows(2).all(|pair| pair[1] == pair[0] + 1));
        if layout.is_non_overlapping() {
            prop_assert_eq!(all.iter().collect::<HashSet<_>>().len(), all.len());
        }
    }

    #[test]
    fn reshape_keeps_the_order_and_refuses_only_when_it_must(layout in layouts(), cut in 1..9_usize) {
        let all = positions(&layout);
        let cut = if all.len().is_multiple_of(cut) { cut } else { 1 };
        match layout.reshape(&[all.len() / cut, 1, cut]) {
            Ok(reshaped) => prop_assert_eq!(positions(&reshaped), all),
            Err(error) => {
                let needs_copy = matches!(error, Error::ReshapeNeedsCopy { .. });
                prop_assert!(needs_copy);
                let from_first = |i: usize| all[i % all.len()] as isize - all[0] as isize;
                let expressible = (0..all.len()).all(|i| {
                    from_first(i) == (i / cut) as isize * from_first(cut) + (i % cut) as isize * from_first(1)
                });
                prop_assert!(!expressible);
            }
        }
    }
}

#[test]
fn sizes_that_overflow_are_refused() {
    let huge = 1 << (usize::BITS - 2);
    assert!(matches!(Layout::row_major(&[huge, 4]), Err(Error::TooLarge { .. })));
    assert!(matches!(Layout::row_major(&[usize::MAX, 0]), Err(Error::TooLarge { .. })));
    assert!(matches!(Layout::strided(&[3], &[isize::MAX]), Err(Error::TooLarge { .. })));
    assert!(matches!(Layout::strided(&[3], &[isize::MIN]), Err(Error::TooLarge { .. })));
    assert!(matches!(Layout::new(&[3], &[-1], 1), Err(Error::BeforeStart { .. })));
    assert!(matches!(Layout::new(&[3], &[1, 1], 0), Err(Error::StrideCount { .. })));
    let fits_in_elements = Layout::row_major(&[huge]).unwrap();
    assert!(matches!(fits_in_elements.byte_span(DType::F64), Err(Error::TooLarge { .. })));
}

#[test]
fn an_empty_layout_may_have_huge_other_extents() {
    let huge = isize::MAX as usize;
    let layout = Layout::column_major(&[huge, huge, 0]).unwrap();
    assert_eq!((layout.len(), layout.byte_span(DType::F64)), (0, Ok(0)));
    assert_eq!(layout.reshape(&[0, 5]).unwrap().shape(), [0, 5]);
}

#[test]
fn permute_and_broadcast_check_their_arguments() {
    let layout = Layout::row_major(&[2, 1, 3]).unwrap();
    assert_eq!(positions(&layout.permute(&[2, 1, 0]).unwrap()), [0, 3, 1, 4, 2, 5]);
    assert!(layout.permute(&[2, 1, 0]).unwrap().is_column_major());
    for axes in [&[0, 1][..], &[0, 1, 1], &[0, 1, 3]] {
        assert!(matches!(layout.permute(axes), Err(Error::Permutation { .. })));
    }
    assert_eq!(layout.broadcast(&[4, 2, 5, 3]).unwrap().strides(), [0, 3, 0, 1]);
    assert_eq!(
        layout.broadcast(&[3, 1, 3]).unwrap_err().to_string(),
        "cannot broadcast shape [2, 1, 3] to [3, 1, 3]"
    );
}
