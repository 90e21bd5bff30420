//! A fused group as one pass, or as several if it is too much for one shader.

use rustc_hash::{FxHashMap, FxHashSet};
use tenloom_ops::{Op, ReduceOp, UnaryOp};
use tenloom_program::{Instruction, Value};
use tenloom_runtime::planning::{Group, Member};
use tenloom_tensor::{DType, Kind};

use super::memory_order;
use super::reduction::fold_into;
use super::scope::Scope;
use crate::Outcome;
use crate::kernels::Pass;
use crate::place::{Place, Source};

/// Each reduction of an angle is long code with a loop, and drivers take more than linear time over those.
const MOST_ANGLES: usize = 8;

impl<'a> Scope<'a, '_> {
    pub(super) fn group(&mut self, group: &Group) -> Outcome<()> {
        let mut parts = Vec::from_iter(std::iter::once(0..group.members.len()));
        while let Some(part) = parts.pop() {
            let later = group.members[part.end..]
                .iter()
                .flat_map(|member| self.instruction(member).operands());
            let read_later = later.map(|&value| self.fusion.source(value)).collect();
            if !self.members(group, &group.members[part.clone()], &read_later)? {
                let middle = part.start.midpoint(part.end);
                parts.extend([middle..part.end, part.start..middle]);
            }
        }
        Ok(())
    }

    /// Says whether they fit one pass. A single member always does.
    fn members(
        &mut self,
        group: &Group,
        members: &[Member],
        read_later: &FxHashSet<Value>,
    ) -> Outcome<bool> {
        if members.iter().filter(|member| self.reduces_an_angle(member)).count() > MOST_ANGLES {
            return Ok(false);
        }
        if members.iter().any(|member| self.multiplies_floats(member)) {
            let [only] = members else { return Ok(false) };
            return self.single(self.instruction(only)).map(|()| true);
        }
        let (fusion, folded) = (self.fusion, group.folded.as_deref().unwrap_or_default());
        let results =
            Vec::from_iter(members.iter().flat_map(|member| self.instruction(member).results()));
        let is_stored = |member: &Member, result| member.is_stored || read_later.contains(&result);

        // Each value that is read from outside, with the axes that it is read along.
        let (mut reads, mut inputs) = (Vec::new(), Vec::new());
        for member in members {
            for &operand in self.instruction(member).operands() {
                if !results.contains(&fusion.source(operand))
                    && !reads.contains(&(operand, &member.axes))
                {
                    reads.push((operand, &member.axes));
                    inputs.push(over(&self.place(operand)?, &member.axes, &group.shape)?);
                }
            }
        }
        let buffers = inputs.iter().filter_map(|it| {
            if let Source::Buffer(buffer) = it.source { Some(buffer) } else { None }
        });
        let stores = members
            .iter()
            .zip(&results)
            .filter(|&(member, &result)| is_stored(member, result))
            .count();
        if members.len() > 1
            && FxHashSet::from_iter(buffers).len() + stores > self.builder.most_bindings()
        {
            return Ok(false);
        }

        let names =
            Vec::from_iter(members.iter().map(|member| self.instruction(member).op().name()));
        let (mut pass, order) = (
            Pass::new(&format!("fused {}", names.join(", ")), &group.shape),
            memory_order(&inputs),
        );
        let loaded = FxHashMap::from_iter(
            reads.into_iter().zip(inputs.iter().map(|input| pass.load(input))),
        );
        let mut computed = FxHashMap::default();
        for (member, &result) in members.iter().zip(&results) {
            let instruction = self.instruction(member);
            let term = |&operand: &Value| {
                *computed
                    .get(&fusion.source(operand))
                    .unwrap_or_else(|| &loaded[&(operand, &member.axes)])
            };
            let terms = Vec::from_iter(instruction.operands().iter().map(term));
            if let Op::Reduce { op, .. } = *instruction.op() {
                let kept = Vec::from_iter(
                    member.axes.iter().copied().filter(|axis| !folded.contains(axis)),
                );
                let place = self.store(result, &kept, &order)?;
                fold_into(&mut pass, op, terms[0], &over(&place, &kept, &group.shape)?)?;
                continue;
            }
            let term = pass.apply(instruction.op(), &terms)?;
            computed.insert(result, term);
            if is_stored(member, result) {
                pass.store(
                    term,
                    &over(&self.store(result, &member.axes, &order)?, &member.axes, &group.shape)?,
                );
            }
        }
        pass.finish_folding(folded, self.builder).map(|()| true)
    }

    /// Such a product takes passes of its own, to stay in range.
    fn multiplies_floats(&self, member: &Member) -> bool {
        let instruction = self.instruction(member);
        matches!(instruction.op(), Op::Reduce { op: ReduceOp::Product, .. })
            && self.dtype(instruction.operands()[0]).is_ok_and(DType::is_inexact)
    }

    fn reduces_an_angle(&self, member: &Member) -> bool {
        let instruction = self.instruction(member);
        let is_complex = |&x| self.dtype(x).is_ok_and(|dtype| dtype.kind() == Kind::Complex);
        match instruction.op() {
            Op::Unary(UnaryOp::Sin | UnaryOp::Cos | UnaryOp::Tan) => true,
            Op::Unary(UnaryOp::Exp | UnaryOp::Tanh) => {
                instruction.operands().iter().any(is_complex)
            }
            _ => false,
        }
    }

    /// Gives a value a buffer: in the order that its readers prefer, or else in this `order` of the group's axes.
    fn store(&mut self, value: Value, axes: &[usize], order: &[usize]) -> Outcome<Place> {
        let (shape, dtype) = (self.fusion.shape(value), self.dtype(value)?);
        let long = Vec::from_iter((0..shape.len()).filter(|&axis| shape[axis] != 1));
        let own = |axis: &usize| Some(long[axes.iter().position(|it| it == axis)?]);
        let order = self
            .fusion
            .preferred_order(value)
            .unwrap_or_else(|| order.iter().filter_map(own).collect());
        let place = self.builder.scratch_in_order(dtype, shape, &order)?;
        self.places.insert(value, place.clone());
        Ok(place)
    }

    fn instruction(&self, member: &Member) -> &'a Instruction {
        &self.program.instructions()[member.instruction]
    }
}

/// The view over a group's shape, given the group's axis for each of the place's long ones.
fn over(place: &Place, axes: &[usize], shape: &[usize]) -> Outcome<Place> {
    let mut long = axes.iter().copied();
    let all = place
        .shape()
        .iter()
        .map(|&extent| if extent == 1 { 0 } else { long.next().unwrap_or_default() });
    place.spread(&Vec::from_iter(all), shape)
}
