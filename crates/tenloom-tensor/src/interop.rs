//! Conversions to and from other crates' types, each behind the feature of that crate's name.

#[cfg(feature = "faer")]
mod faer;
#[cfg(feature = "ndarray")]
mod ndarray;
#[cfg(feature = "serde")]
mod serde;

/// The layout and the lowest address of another crate's view, whose first element is at `first`.
#[cfg(any(feature = "faer", feature = "ndarray"))]
fn locate<T>(
    first: *const T,
    shape: &[usize],
    strides: &[isize],
) -> crate::Result<(std::ptr::NonNull<u8>, crate::Layout)> {
    use std::ptr::NonNull;

    let layout = crate::Layout::strided(shape, strides)?;
    // An empty view's pointer may be null or misaligned.
    let lowest = NonNull::new(first.wrapping_sub(layout.offset()).cast_mut());
    Ok((lowest.filter(|_| !layout.is_empty()).unwrap_or(NonNull::dangling()).cast(), layout))
}
