//! Tensors whose axes have names.

use std::fmt;

use tenloom_schedule::BufferView;
use tenloom_tensor::Layout;

use super::{Descriptor, Transform};
use crate::{Error, Result};

/// The name of an axis. Axes of one name, in one tensor or in several, move together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Mode {
    Letter(char),
    Number(usize),
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Letter(letter) => write!(f, "'{letter}'"),
            Self::Number(number) => write!(f, "{number}"),
        }
    }
}

/// A [`Mode`] for each axis: a string of letters, or a list of numbers or modes.
pub trait IntoModes {
    /// The modes, in the order of the axes.
    fn into_modes(self) -> Vec<Mode>;
}

impl IntoModes for &str {
    fn into_modes(self) -> Vec<Mode> {
        self.chars().map(Mode::Letter).collect()
    }
}

impl IntoModes for &[usize] {
    fn into_modes(self) -> Vec<Mode> {
        self.iter().copied().map(Mode::Number).collect()
    }
}

impl<const N: usize> IntoModes for &[usize; N] {
    fn into_modes(self) -> Vec<Mode> {
        self.as_slice().into_modes()
    }
}

impl IntoModes for &Vec<usize> {
    fn into_modes(self) -> Vec<Mode> {
        self.as_slice().into_modes()
    }
}

impl IntoModes for Vec<Mode> {
    fn into_modes(self) -> Vec<Mode> {
        self
    }
}

/// A [`Descriptor`] with a mode for each axis and, for an input, a [`Transform`].
///
/// A mode that is repeated takes the diagonal of its axes, which must have one extent. An input's
/// axis of extent 1 broadcasts, and so does an input that lacks one of the output's modes.
#[derive(Clone, Debug)]
pub struct Operand {
    pub(crate) tensor: Descriptor,
    pub(crate) modes: Vec<Mode>,
    transform: Transform,
}

impl Descriptor {
    /// Names the axes: `with_modes("ij")`, or `with_modes(&[0, 1])`.
    pub fn with_modes(self, modes: impl IntoModes) -> Operand {
        Operand { tensor: self, modes: modes.into_modes(), transform: Transform::Identity }
    }
}

impl Operand {
    /// Applies `transform` to this input's elements. An output cannot have one.
    pub fn with_transform(self, transform: Transform) -> Self {
        Self { transform, ..self }
    }

    /// The dtype, the shape and the strides.
    pub fn descriptor(&self) -> &Descriptor {
        &self.tensor
    }

    /// The name of each axis.
    pub fn modes(&self) -> &[Mode] {
        &self.modes
    }

    /// What is done to the elements as they are read.
    pub fn transform(&self) -> Transform {
        self.transform
    }

    /// Each axis's mode and extent.
    pub(crate) fn axes(&self) -> Result<impl Iterator<Item = (Mode, usize)>> {
        let shape = self.tensor.layout().shape();
        if self.modes.len() != shape.len() {
            return Err(Error::ModeCount { modes: self.modes.len(), shape: shape.into() });
        }
        Ok(self.modes.iter().copied().zip(shape.iter().copied()))
    }

    /// The view whose axes are exactly `space`, which must have every mode of this operand that does not broadcast.
    pub(crate) fn over(&self, space: &[(Mode, usize)]) -> Result<BufferView> {
        self.view_over(&self.tensor.as_view(), space)
    }

    /// As [`Self::over`], for a view of the operand's shape.
    pub(super) fn view_over(
        &self,
        view: &BufferView,
        space: &[(Mode, usize)],
    ) -> Result<BufferView> {
        let mut strides = vec![0; space.len()];
        for ((mode, extent), stride) in self.axes()?.zip(view.strides()) {
            match space.iter().position(|&(known, _)| known == mode) {
                Some(position) if extent > 1 => strides[position] += stride,
                None if extent != 1 => return Err(Error::UnknownMode { mode }),
                _ => {}
            }
        }
        let shape = Vec::from_iter(space.iter().map(|mode| mode.1));
        Ok(view.with_layout(Layout::new(&shape, &strides, view.layout.offset())?))
    }
}

/// Every mode with its extent, the output's first. Checks that the operands agree.
pub(crate) fn index_space<'a>(
    inputs: impl IntoIterator<Item = &'a Operand>,
    output: &'a Operand,
) -> Result<Space> {
    if output.transform != Transform::Identity {
        return Err(Error::Invalid("an output cannot have a transform"));
    }
    let layout = output.tensor.layout();
    if !layout.is_non_overlapping() {
        return Err(tenloom_tensor::Error::Overlap { layout: layout.clone().into() }.into());
    }
    let (mut modes, mut kept) = (Vec::<(Mode, usize)>::new(), None);
    for operand in [output].into_iter().chain(inputs) {
        for (axis, (mode, extent)) in operand.axes()?.enumerate() {
            let conflict = |other| Err(Error::ModeExtent { mode, extents: [other, extent] });
            let mut earlier = operand.axes()?.take(axis);
            if let Some((_, other)) = earlier.find(|&(same, other)| same == mode && other != extent)
            {
                return conflict(other);
            }
            match modes.iter().position(|&(known, _)| known == mode) {
                None => modes.push((mode, extent)),
                Some(at) if modes[at].1 == 1 && kept.is_some_and(|kept| at >= kept) => {
                    modes[at].1 = extent
                }
                Some(at) if extent != 1 && extent != modes[at].1 => return conflict(modes[at].1),
                Some(_) => {}
            }
        }
        kept.get_or_insert(modes.len());
    }
    Ok(Space { modes, kept: kept.unwrap_or(0) })
}

#[derive(Clone, Debug)]
pub(crate) struct Space {
    pub modes: Vec<(Mode, usize)>,
    /// How many of them the output has.
    pub kept: usize,
}

impl Space {
    pub(crate) fn of_output(&self) -> &[(Mode, usize)] {
        &self.modes[..self.kept]
    }
}
