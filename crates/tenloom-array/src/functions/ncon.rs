//! Contracting a network in the notation of Pfeifer and others (arXiv:1402.0939).

use std::collections::BTreeMap;

use tenloom_einsum::{IntegerLabel, Subscripts};

use crate::array::collect;
use crate::error::ensure;
use crate::shape::Need;
use crate::thread_state::call;
use crate::{Array, ErrorKind, Result, einsum};

/// Sums over each positive label, which joins two axes. The axes labelled -1, -2, ... are the result's, in that order.
///
/// The order of contraction is chosen as for [`einsum`], and not by the labels. Nothing broadcasts.
///
/// ```
/// use tenloom_array::{Array, ncon};
///
/// let m = Array::from_vec([2, 2], vec![1, 1, 0, 1])?;
/// assert_eq!(ncon([&m, &m], [[-2, 1], [1, -1]])?.to_vec::<i32>()?, [1, 0, 2, 1]);
/// # Ok::<(), tenloom_array::Error>(())
/// ```
#[track_caller]
pub fn ncon<L: IntegerLabel>(
    tensors: impl IntoIterator<Item: AsRef<Array>>,
    labels: impl IntoIterator<Item: AsRef<[L]>>,
) -> Result<Array> {
    let numbers = |own: &[L]| Vec::from_iter(own.iter().map(|label| label.number()));
    let (tensors, labels) =
        (collect(tensors), Vec::from_iter(labels.into_iter().map(|own| numbers(own.as_ref()))));
    call("ncon", || contract(&tensors, &labels))
}

fn contract(tensors: &[Array], labels: &[Vec<i64>]) -> Result<Array> {
    ensure(tensors.len() == labels.len(), "there must be one list of labels for each tensor")?;
    let mut axes = BTreeMap::<i64, Vec<_>>::new();
    for (tensor, labels) in tensors.iter().zip(labels) {
        Need("a tensor must have one label for each axis", &[&tensor.dims()])
            .holds(tensor.rank() == labels.len())?;
        labels
            .iter()
            .enumerate()
            .for_each(|(axis, &label)| axes.entry(label).or_default().push((tensor, axis)));
    }
    let open = axes.range(..0).count() as i64;
    for (&label, axes) in &axes {
        match axes[..] {
            [_] if (-open..0).contains(&label) => {}
            [(x, i), (y, j)] if label > 0 => {
                let shapes = [x.dims(), y.dims()];
                Need("the two axes of a label must have one extent", &[&shapes[0], &shapes[1]])
                    .equal(&shapes[0][i], &shapes[1][j])?;
            }
            _ => return Err(ErrorKind::NconLabel { label, axes: axes.len() }.into()),
        }
    }
    einsum(Subscripts::from_labels(labels, Vec::from_iter((-open..0).rev())), tensors)
}
