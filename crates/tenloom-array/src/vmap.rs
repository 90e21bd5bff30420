//! Applying a function to many examples at once.

use crate::shape::Need;
use crate::staging::{Function, enclosing_trace, flat, parameters_like_rows, record, staged};
use crate::thread_state::Site;
use crate::tree::Structure;
use crate::{Array, Axis, ErrorKind, Flattened, Result, Tree};

/// Where [`vmap_with`] finds and puts the examples. Each list has an entry for every array of its tree, in
/// order, or one for them all.
#[derive(Clone, Debug)]
pub struct VmapOptions {
    inputs: Vec<Option<Axis>>,
    outputs: Vec<Axis>,
}

impl Default for VmapOptions {
    fn default() -> Self {
        Self { inputs: vec![Some(0.into())], outputs: vec![0.into()] }
    }
}

impl VmapOptions {
    /// The axis of each argument along which the examples lie, or `None` if they all share the array.
    pub fn in_axes(self, axes: impl IntoIterator<Item = Option<impl Into<Axis>>>) -> Self {
        Self { inputs: axes.into_iter().map(|axis| axis.map(Into::into)).collect(), ..self }
    }

    /// The axis of each result that the examples go to.
    pub fn out_axes(self, axes: impl IntoIterator<Item: Into<Axis>>) -> Self {
        Self { outputs: axes.into_iter().map(Into::into).collect(), ..self }
    }
}

/// The function for a batch of examples, which lie along the first axis of every array that it takes and gives.
/// They share what it captures.
///
/// It is traced once, and its ops are applied to whole batches.
///
/// ```
/// use tenloom_array::{Array, grad, vmap};
///
/// let derivatives = vmap(grad(|x: Array| x.pow(2)))(Array::linspace(1.0, 3.0, 3)?)?;
/// assert_eq!(derivatives.to_vec::<f64>()?, [2.0, 4.0, 6.0]);
/// # Ok::<(), tenloom_array::Error>(())
/// ```
#[track_caller]
pub fn vmap<In: Tree, Out: Tree>(
    function: impl Fn(In) -> Result<Out>,
) -> impl Fn(In) -> Result<Out> {
    vmap_with(function, VmapOptions::default())
}

/// [`vmap`] over chosen axes.
#[track_caller]
pub fn vmap_with<In: Tree, Out: Tree>(
    function: impl Fn(In) -> Result<Out>,
    options: VmapOptions,
) -> impl Fn(In) -> Result<Out> {
    let site = Site::here("vmap");
    site.wrap(move |x| along_axes(&flat(&function, x), &x.arrays, &options)?.into_tree())
}

fn one_each<T: Copy>(axes: &[T], arrays: usize, option: &'static str) -> Result<Vec<T>> {
    if axes.len() != arrays && axes.len() != 1 {
        return Err(ErrorKind::AxisCount { option, axes: axes.len(), arrays }.into());
    }
    Ok(axes.iter().copied().cycle().take(arrays).collect())
}

fn along_axes(function: Function<'_>, x: &[Array], options: &VmapOptions) -> Result<Flattened> {
    let axes = one_each(&options.inputs, x.len(), "in_axes")?;
    if let Some(array) = x.iter().zip(&axes).position(|(x, axis)| axis.is_some() && x.rank() == 0) {
        return Err(ErrorKind::NoExamples { array }.into());
    }
    let mut structure = Structure::default();
    let results = staged(enclosing_trace(x)?, x, |_, x| {
        let arguments = || x.iter().zip(&axes);
        let stacks = arguments().filter_map(|(x, &axis)| Some(x.moveaxis(axis?, 0)));
        let stacks = stacks.collect::<Result<Vec<_>>>()?;
        let of_example = |rows: Vec<Array>| {
            let mut rows = rows.into_iter();
            let row_or_shared = |(x, axis): (&Array, &Option<Axis>)| {
                if axis.is_some() { rows.next() } else { Some(x.clone()) }
            };
            function(arguments().filter_map(row_or_shared).collect())
        };
        let results = over_examples(&of_example, &stacks)?;
        let axes = one_each(&options.outputs, results.arrays.len(), "out_axes")?;
        structure = results.structure;
        results.arrays.iter().zip(axes).map(|(y, axis)| y.moveaxis(0, axis)).collect()
    })?;
    Ok(Flattened { arrays: results.into(), structure })
}

/// Within a trace, applies a function along the first axis of some arrays.
pub(crate) fn over_examples(function: Function<'_>, stacks: &[Array]) -> Result<Flattened> {
    let shapes = Vec::from_iter(stacks.iter().map(Array::dims));
    let need = ErrorKind::Argument("some array in the argument must have an axis of examples");
    let first = shapes.first().ok_or(need)?;
    for shape in &shapes {
        Need("the arrays must have one number of examples", &[first, shape])
            .equal(&first[0], &shape[0])?;
    }
    let trace = enclosing_trace(stacks)?.ok_or(ErrorKind::ForeignTrace)?;
    let (body, structure) = record(&trace, function, &parameters_like_rows(stacks), &[])?;
    let results = trace.transform(stacks, |context, stacks| {
        tenloom_transform::batch(context, &body, stacks, first[0].expr())
    })?;
    Ok(Flattened { arrays: results.into(), structure })
}
