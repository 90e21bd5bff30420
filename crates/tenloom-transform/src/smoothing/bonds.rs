//! Following the *bond* of each spectral decomposition through a program: the axis that counts its values and vectors.
//!
//! The analysis finds the *sites*, where a function of the values meets the vectors or is summed, and whether anything
//! else is done with the bond.

use rustc_hash::FxHashMap;
use tenloom_ops::{BinaryOp, DimExpr, Op, ReduceOp, UnaryOp};
use tenloom_program::{Instruction, Program, Value};
use tenloom_tensor::Kind;

use super::maker;
use crate::Result;
use crate::forward::equation_of;
use crate::linalg::{BondUsage, Factors, Usage, factors};
use crate::marks::Marks;

mod role;

pub(super) use role::{Cut, Part, Role, Side};

/// Where an instruction needs the coupling. The numbers are positions among its operands.
#[derive(Clone, Copy)]
pub(super) enum Site {
    /// A function of the values multiplies the vectors.
    Product { vectors: usize, values: usize },
    /// A sum or a norm of its operand along the bond.
    Sum,
}

/// What a program does with one decomposition.
#[derive(Clone, Copy)]
pub(super) struct Findings {
    pub usage: Usage,
    pub uses_vectors: bool,
    /// Whether the products of values and vectors take different parts of the bond, and so miss the coupling between them.
    pub has_pieces: bool,
}

#[derive(Default)]
pub(super) struct Bonds {
    pub roles: FxHashMap<Value, Role>,
    /// Keyed by the number of the decomposition's instruction.
    pub findings: FxHashMap<usize, Findings>,
    /// Keyed by the number of their instruction.
    pub sites: FxHashMap<usize, Vec<Site>>,
    /// The instructions that do something unknown with their operands' bonds.
    pub escapes: Vec<usize>,
}

struct Analysis<'p> {
    program: &'p Program,
    marks: &'p Marks,
    bonds: Bonds,
}

impl Bonds {
    /// Only the values that carry a derivative from the `marks` to an output are followed.
    pub(super) fn of(program: &Program, marks: &Marks) -> Result<Self> {
        if !program.instructions().iter().any(|instruction| factors(instruction.op()).is_some()) {
            return Ok(Self::default());
        }
        let mut live = Marks::none(program);
        program.outputs().iter().for_each(|&output| _ = live.add(output, marks[output]));
        for instruction in program.instructions().iter().rev() {
            let is_live = live.any(instruction.results());
            instruction.uses().for_each(|value| _ = live.add(value, is_live && marks[value]));
        }
        let mut analysis = Analysis { program, marks, bonds: Self::default() };
        for (number, instruction) in program.instructions().iter().enumerate() {
            let has_bond = instruction.uses().any(|x| analysis.bonds.roles.contains_key(&x));
            let is_followed = has_bond && live.any(instruction.results());
            if is_followed && analysis.follow(number, instruction).is_none() {
                analysis.bonds.sites.remove(&number);
                analysis.bonds.escapes.push(number);
                instruction.uses().for_each(|value| analysis.escape(value));
            }
            let parts = factors(instruction.op()).filter(|_| marks.any(instruction.results()));
            if let Some(parts) = parts {
                analysis.start(number, instruction, parts, &live)?;
            }
        }
        program.outputs().iter().for_each(|&output| analysis.escape(output));
        analysis.bonds.find_pieces(program);
        Ok(analysis.bonds)
    }

    fn find_pieces(&mut self, program: &Program) {
        let mut first_cuts = FxHashMap::default();
        for (&number, sites) in &self.sites {
            for site in sites {
                let &Site::Product { values, .. } = site else { continue };
                let role = &self.roles[&program.instructions()[number].operands()[values]];
                let differs = *first_cuts.entry(role.source).or_insert(&role.cuts) != &role.cuts;
                self.findings.entry(role.source).and_modify(|found| found.has_pieces |= differs);
            }
        }
    }
}

impl Analysis<'_> {
    fn start(
        &mut self,
        number: usize,
        instruction: &Instruction,
        parts: Factors,
        live: &Marks,
    ) -> Result<()> {
        let results = Vec::from_iter(instruction.results());
        let values = results[parts.values];
        let vectors = [parts.left, parts.right].map(|i| Some(results[i?]));
        // A saved program may read the coupling, and then has its own terms for it.
        let is_factor = |result: Value| result == values || vectors.contains(&Some(result));
        if live.any(results.iter().copied().filter(|&result| !is_factor(result))) {
            return Ok(());
        }
        let batch = self.program.value_type(values)?.rank() - 1;
        let role = |axis, part| Role {
            source: number,
            cuts: Vec::new(),
            batch: (0..batch).map(Some).collect(),
            axis,
            part,
            is_weighted: false,
        };
        self.bonds.roles.insert(values, role(batch, Part::Values { core: values }));
        let sides = [(Side::Left, batch + 1), (Side::Right, batch)];
        for (vectors, (side, axis)) in vectors.into_iter().zip(sides) {
            let part = Part::Vectors { side, is_conjugate: false };
            self.bonds.roles.extend(vectors.map(|vectors| (vectors, role(axis, part))));
        }
        let usage = Usage { is_invariant: true, vectors: BondUsage::OneSided };
        let uses_vectors = live.any(vectors.into_iter().flatten());
        self.bonds.findings.insert(number, Findings { usage, uses_vectors, has_pieces: false });
        Ok(())
    }

    fn usage(&mut self, role: &Role) -> &mut Usage {
        let findings = self.bonds.findings.get_mut(&role.source);
        &mut findings.expect("a role comes from a decomposition").usage
    }

    fn escape(&mut self, value: Value) {
        if let Some(role) = self.bonds.roles.get(&value).cloned() {
            self.lose(&role);
        }
    }

    fn lose(&mut self, role: &Role) {
        let usage = self.usage(role);
        usage.is_invariant = false;
        if role.is_vectors() {
            usage.vectors = BondUsage::Unknown;
        }
    }

    fn shape(&self, value: Value) -> Option<&[DimExpr]> {
        Some(self.program.value_type(value).ok()?.shape())
    }

    fn is_complex(&self, value: Value) -> bool {
        self.program.value_type(value).is_ok_and(|of| of.dtype().kind() == Kind::Complex)
    }

    /// Whether a decomposition's values are complex, so that only holomorphic functions extend to its matrix.
    fn has_complex_values(&self, role: &Role) -> bool {
        let source = &self.program.instructions()[role.source];
        let values = factors(source.op()).and_then(|parts| source.results().nth(parts.values));
        values.is_some_and(|values| self.is_complex(values))
    }

    /// Gives an instruction's results their roles, or `None` if what it does with a bond is unknown.
    fn follow(&mut self, number: usize, instruction: &Instruction) -> Option<()> {
        let (op, operands) = (instruction.op(), instruction.operands());
        let roles = Vec::from_iter(operands.iter().map(|x| self.bonds.roles.get(x).cloned()));
        let results = Vec::from_iter(instruction.results());
        let found = match op {
            _ if op.body_count() > 0 => return None,
            Op::Truncate { axes } => {
                let cut = |((role, &axis), &result): ((&Option<Role>, _), _)| {
                    let Some(role) = role else { return Some(None) };
                    let size = self.shape(result)?.get(axis).cloned()?;
                    role.clone().cut(axis, Cut::Slice { start: 0.into(), size, step: 1 }).map(Some)
                };
                roles.iter().zip(axes).zip(&results).map(cut).collect::<Option<_>>()?
            }
            Op::Einsum { .. } | Op::DotGeneral { .. } if operands.len() > 1 => {
                vec![self.contraction(number, instruction, &roles)?]
            }
            Op::Reduce { op, axes } => vec![self.reduction(number, operands[0], *op, axes)?],
            _ if op.is_elementwise() => {
                vec![Some(self.elementwise(number, instruction, &roles)?)]
            }
            _ => {
                let shapes = [self.shape(operands[0])?, self.shape(results[0])?];
                vec![Some(roles[0].clone()?.viewed(op, shapes)?)]
            }
        };
        for (position, (result, role)) in results.into_iter().zip(found).enumerate() {
            let Some(mut role) = role else { continue };
            let parts = factors(self.program.instructions()[role.source].op())?;
            self.usage(&role).is_invariant &= role.cuts.len() <= usize::from(parts.expects_cut);
            if let Part::Values { core } = &mut role.part
                && *core == operands[position]
                && role_fills(&role.batch, role.axis, self.shape(result)?)
            {
                *core = result;
            }
            self.bonds.roles.insert(result, role);
        }
        Some(())
    }

    fn reduction(
        &mut self,
        number: usize,
        x: Value,
        op: ReduceOp,
        axes: &[usize],
    ) -> Option<Option<Role>> {
        let role = self.bonds.roles.get(&x)?.clone();
        match (role.part, op) {
            (Part::Vectors { .. }, ReduceOp::Sum | ReduceOp::Mean) => {
                let rank = self.shape(x)?.len();
                let kept = Vec::from_iter((0..rank).filter(|axis| !axes.contains(axis)));
                role.moved(|axis| kept.iter().position(|&own| own == axis)).map(Some)
            }
            // It contracts the bond with its own conjugate.
            (Part::Vectors { .. }, ReduceOp::SumOfSquares | ReduceOp::Norm) => {
                (role.is_weighted && axes.contains(&role.axis)).then_some(None)
            }
            (Part::Values { core }, _) if core == x && axes.contains(&role.axis) => {
                let sums_squares = matches!(op, ReduceOp::SumOfSquares | ReduceOp::Norm)
                    && !self.has_complex_values(&role);
                (sums_squares || matches!(op, ReduceOp::Sum | ReduceOp::Mean)).then_some(())?;
                self.bonds.sites.insert(number, vec![Site::Sum]);
                Some(None)
            }
            _ => None,
        }
    }

    fn elementwise(
        &mut self,
        number: usize,
        instruction: &Instruction,
        roles: &[Option<Role>],
    ) -> Option<Role> {
        use BinaryOp::{Add, Div, Mul, Sub};
        let (op, operands) = (instruction.op(), instruction.operands());
        let result = instruction.results().next()?;
        let with_role = roles.iter().enumerate().filter_map(|(i, role)| Some((i, role.as_ref()?)));
        let with_role = Vec::from_iter(with_role);
        let &(position, first) =
            with_role.iter().find(|(_, role)| role.is_vectors()).unwrap_or(with_role.first()?);
        with_role.iter().all(|(_, role)| role.is_aligned_with(first)).then_some(())?;
        let others =
            Vec::from_iter((0..roles.len()).filter(|&i| roles[i].is_none()).map(|i| operands[i]));
        let is_uniform = |&x: &Value| self.is_uniform(x, first.axis);
        let drops_imaginary_part = self.is_complex(operands[position]) && !self.is_complex(result);
        let is_core = |&(i, role): &(usize, &Role)| role.part == Part::Values { core: operands[i] };
        match first.part {
            Part::Values { .. } if with_role.iter().all(is_core) => {
                let is_holomorphic = !drops_imaginary_part
                    && !matches!(op, Op::Unary(UnaryOp::Conj | UnaryOp::Sign));
                let is_function_of_values = others.iter().all(|x| !self.marks[*x] || is_uniform(x));
                (is_function_of_values && (is_holomorphic || !self.has_complex_values(first)))
                    .then(|| Role { part: Part::Values { core: result }, ..first.clone() })
            }
            _ if drops_imaginary_part => None,
            Part::Values { .. } | Part::Diagonal { .. } => {
                matches!(op, Op::Convert { .. }).then(|| first.clone())
            }
            Part::Vectors { side, is_conjugate } => match (op, &with_role[..]) {
                (Op::Convert { .. } | Op::Unary(UnaryOp::Neg), _) => Some(first.clone()),
                (Op::Unary(UnaryOp::Conj), _) => Some(Role {
                    part: Part::Vectors { side, is_conjugate: !is_conjugate },
                    ..first.clone()
                }),
                (Op::Binary(Add | Sub), [(_, a), (_, b)]) if a.part == b.part => {
                    Some(Role { is_weighted: a.is_weighted && b.is_weighted, ..first.clone() })
                }
                (Op::Binary(Div), _) if position == 1 => None,
                (Op::Binary(Mul | Div), [_, _]) => {
                    matches!(roles[1 - position].as_ref()?.part, Part::Values { .. })
                        .then_some(())?;
                    let site = Site::Product { vectors: position, values: 1 - position };
                    self.bonds.sites.insert(number, vec![site]);
                    Some(Role { is_weighted: true, ..first.clone() })
                }
                (Op::Binary(Mul | Div) | Op::Select, [_]) => {
                    let is_uniform = *op != Op::Select && others.iter().all(is_uniform);
                    self.usage(first).is_invariant &= is_uniform;
                    Some(first.clone())
                }
                _ => None,
            },
        }
    }

    /// Whether a value only repeats along an axis.
    fn is_uniform(&self, value: Value, axis: usize) -> bool {
        let Some((_, made)) = maker(self.program, value) else { return false };
        let Op::Broadcast { axes, .. } = made.op() else { return false };
        let own = axes.iter().position(|&own| own == axis);
        own.is_none_or(|own| self.is_uniform(made.operands()[0], own))
    }

    /// Gives the role of the result, which may have none.
    fn contraction(
        &mut self,
        number: usize,
        instruction: &Instruction,
        roles: &[Option<Role>],
    ) -> Option<Option<Role>> {
        let types =
            instruction.operands().iter().map(|&x| self.program.value_type(x).ok().cloned());
        let equation = equation_of(instruction.op(), &types.collect::<Option<Vec<_>>>()?).ok()?;
        // A diagonal matrix makes one label of its two.
        let (mut inputs, mut output) = (equation.inputs().to_vec(), equation.output().to_vec());
        for (i, role) in roles.iter().enumerate() {
            if let Some(Role { axis, part: Part::Diagonal { other, .. }, .. }) = *role {
                let (kept, merged) = (inputs[i][axis], inputs[i][other]);
                (kept != merged).then_some(())?;
                let labels = inputs.iter_mut().chain([&mut output]).flatten();
                labels.filter(|label| **label == merged).for_each(|label| *label = kept);
            }
        }
        let mut groups = FxHashMap::<usize, Vec<(usize, Role)>>::default();
        for (i, role) in roles.iter().enumerate().filter_map(|(i, role)| Some((i, role.clone()?))) {
            let role = role.moved(|axis| Some(inputs[i][axis]))?;
            groups.entry(role.axis).or_default().push((i, role));
        }
        let (mut sites, mut open, mut closed) = (Vec::new(), Vec::new(), Vec::new());
        for (label, group) in &groups {
            let (vectors, values): (Vec<_>, Vec<_>) =
                group.iter().partition(|(_, role)| role.is_vectors());
            let (position, first) = vectors.first()?;
            values.iter().all(|(_, role)| role.is_aligned_with(first)).then_some(())?;
            let site =
                |&&(values, _): &&(usize, Role)| Site::Product { vectors: *position, values };
            sites.extend(values.iter().map(site));
            let count = |labels: &[usize]| labels.iter().filter(|own| *own == label).count();
            let diagonals =
                values.iter().filter(|(_, role)| matches!(role.part, Part::Diagonal { .. }));
            let is_alone = inputs.iter().map(|labels| count(labels)).sum::<usize>()
                == group.len() + diagonals.count();
            let is_weighted = first.is_weighted || !values.is_empty();
            match (&vectors[1..], count(&output)) {
                ([], 1) if is_alone => open.push(Role { is_weighted, ..first.clone() }),
                ([(_, second)], 0) if is_alone && second.is_aligned_with(first) => {
                    closed.push([first, second])
                }
                _ => vectors.iter().for_each(|(_, role)| self.lose(role)),
            }
        }
        let is_complex = self.is_complex(instruction.operands()[0]);
        for [first, second] in closed {
            let Part::Vectors { side, is_conjugate } = first.part else { continue };
            let Part::Vectors { side: other, is_conjugate: is_other_conjugate } = second.part
            else {
                continue;
            };
            let usage = self.usage(first);
            usage.is_invariant &=
                !is_complex || (side == other) != (is_conjugate == is_other_conjugate);
            if side != other {
                usage.vectors = usage.vectors.max(BondUsage::Rebuilt);
            }
        }
        self.bonds.sites.insert(number, sites);
        let role = match &open[..] {
            [only] => only.clone().moved(|label| output.iter().position(|&own| own == label)),
            _ => None,
        };
        open.iter().filter(|_| role.is_none()).for_each(|role| self.lose(role));
        Some(role)
    }
}

/// Whether a shape has no long axes but the bond and the batch.
fn role_fills(batch: &[Option<usize>], bond: usize, shape: &[DimExpr]) -> bool {
    (0..shape.len())
        .all(|axis| axis == bond || batch.contains(&Some(axis)) || shape[axis] == 1.into())
}
