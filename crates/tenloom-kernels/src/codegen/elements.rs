//! Elements of any dtype as nodes of a graph, and a program's functions on them.
//!
//! A `bool` is a mask. A complex number is two floats. An integer or a float of fewer than 32 bits is extended to 32,
//! with copies of its sign if it is a signed integer and otherwise with zeros.

use tenloom_ops::Op;
use tenloom_schedule::NodeId;
use tenloom_tensor::{DType, Kind, Scalar};

use super::assembler::{self, Signedness, Width};
use super::conversions::convert;
use super::graph::Id;
use super::symbol::{Parts, Recorded, Symbol};
use crate::fused::{Computation, Program};
use crate::simd::loops::{Loop, MAX_INPUTS, bytes_of};
use crate::simd::math::value::Mask;

/// The number of [`Parts`] that differ.
pub(super) fn part_count(dtype: DType) -> usize {
    if dtype.kind() == Kind::Complex { 2 } else { 1 }
}

/// The parts that `part` gives, which is asked once for each that differs.
pub(super) fn each_part(dtype: DType, mut part: impl FnMut(usize) -> Id) -> Parts {
    let first = part(0);
    [first, if part_count(dtype) == 2 { part(1) } else { first }]
}

/// The lane of a part with these bytes.
pub(super) fn lane_of(bytes: &[u8], dtype: DType) -> u64 {
    let is_negative = dtype.kind() == Kind::Signed && bytes[bytes.len() - 1] >= 0x80;
    let mut lane = [if is_negative { 0xff } else { 0 }; 8];
    lane[..bytes.len()].copy_from_slice(bytes);
    if dtype == DType::Bool {
        u64::from(bytes[0] != 0).wrapping_neg()
    } else {
        u64::from_le_bytes(lane)
    }
}

pub(super) fn constant(value: Scalar, dtype: DType) -> Parts {
    let (bytes, size) = (bytes_of(value, dtype).map(u64::to_le_bytes), dtype.real().size());
    each_part(dtype, |part| {
        Id::constant(Width::of(size), lane_of(&bytes.as_flattened()[part * size..][..size], dtype))
    })
}

/// A part from what was loaded. Any byte but 0 is a true `bool`.
pub(super) fn decoded(loaded: Id, dtype: DType) -> Id {
    if dtype == DType::Bool { loaded.like(0).is_less(loaded, Signedness::Signed) } else { loaded }
}

/// What to store for a part.
pub(super) fn encoded(part: Id, dtype: DType) -> Id {
    if dtype != DType::Bool {
        return part;
    }
    let mask = part.resized(Width::Single, Signedness::Signed);
    mask.with(assembler::Op::And, mask.like(1))
}

/// The element of a program's next node, given those of the nodes before it.
pub(super) fn next_element(
    program: &Program,
    earlier: &[Parts],
    input: impl FnOnce(usize) -> Parts,
) -> Parts {
    let node = &program.nodes[earlier.len()];
    match &node.definition {
        Computation::Input(number) => input(*number),
        Computation::Constant(value) => constant(*value, node.dtype),
        Computation::Apply { op, body, operands } => {
            let arguments = operands.map(|id| earlier[id.0]);
            let recorded = if let Op::Convert { .. } = op {
                let source = unwidened(program, operands[0]);
                convert(earlier[source.0], program.nodes[source.0].dtype, node.dtype)
            } else {
                body.trace.map(|trace| trace(arguments))
            };
            with_fallback(body, arguments, recorded)
        }
    }
}

/// An integer that is only widened on its way to another dtype need not be.
fn unwidened(program: &Program, id: NodeId) -> NodeId {
    let node = &program.nodes[id.0];
    let Computation::Apply { op: Op::Convert { .. }, body, operands } = &node.definition else {
        return id;
    };
    let (from, to) = (body.inputs[0], node.dtype);
    let is_integer = matches!(from.kind(), Kind::Signed | Kind::Unsigned);
    if is_integer && from.kind() == to.kind() && from.size() < to.size() { operands[0] } else { id }
}

/// The result of a function with a trace that is accurate everywhere, such as a sum.
pub(super) fn applied(body: &Loop, x: Parts, y: Parts) -> Parts {
    with_fallback(body, [x, y, x], body.trace.map(|trace| trace([x, y, x])))
}

/// Wherever the recorded value is not accurate, or there is none, the precompiled loop gives the result.
fn with_fallback(body: &Loop, arguments: [Parts; MAX_INPUTS], recorded: Option<Recorded>) -> Parts {
    let nowhere = || Recorded(constant(Scalar::Int(0), body.output), Symbol::of(false));
    let Recorded(value, is_accurate) = recorded.unwrap_or_else(nowhere);
    let is_accurate = is_accurate.0;
    if is_accurate.value() == Some(-1) {
        return value;
    }
    let parts =
        arguments.iter().zip(body.inputs).flat_map(|(parts, &dtype)| &parts[..part_count(dtype)]);
    each_part(body.output, |part| {
        let operands =
            Vec::from_iter([value[part], is_accurate].into_iter().chain(parts.clone().copied()));
        Id::fallback(*body, part, &operands)
    })
}
