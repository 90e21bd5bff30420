//! Rewrites that hold at every size, and that move no NaN, infinity or overflow.

mod arithmetic;
mod views;

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
use tenloom_ops::linalg::MatrixOp;
use tenloom_ops::{Op, ReduceOp, ValueType};
use tenloom_program::{Body, Program, Provenance, Result, Rewriter, TraceContext, Value};
use tenloom_tensor::{DType, Scalar};

use crate::dead_code::without_dead_code;

/// Gives the value of an elementwise op on constants, or `None` to leave the op in the program.
pub type Evaluator<'a> = &'a dyn Fn(&Op, &[(DType, Scalar)]) -> Option<Scalar>;

/// A program with the same arguments, outputs and effects, that does less.
///
/// Dead code and repeated work go, constants are folded, chains of views become one, and elementwise
/// ops are applied before their operands are broadcast. It is a program to run: `stop_gradient`, custom
/// derivatives and the tracking of factors go too.
pub fn simplify(program: &Program, evaluate: Evaluator<'_>) -> crate::Result<Program> {
    let count = program.instructions().len();
    let entries = Vec::with_capacity(count);
    let by_hash = FxHashMap::with_capacity_and_hasher(count, FxBuildHasher);
    let mut known =
        Known { evaluate, entries, by_hash, by_value: FxHashMap::default(), scopes: Vec::new() };
    without_dead_code(&program.rewrite(&mut known)?)
}

/// The pure instructions that the open scopes have recorded.
struct Known<'a> {
    evaluate: Evaluator<'a>,
    entries: Vec<Entry>,
    /// Of two entries with one hash, only the later is found.
    by_hash: FxHashMap<u32, u32>,
    /// Only the entries that a rule may look into.
    by_value: FxHashMap<Value, usize>,
    /// The number of entries when each scope opened.
    scopes: Vec<usize>,
}

struct Entry {
    op: Op,
    operands: SmallVec<[Value; 2]>,
    results: SmallVec<[Value; 1]>,
}

impl Rewriter for Known<'_> {
    fn enter(&mut self) {
        self.scopes.push(self.entries.len());
    }

    /// The tables may still name what goes here, so whoever looks checks what they find.
    fn leave(&mut self) {
        self.entries.truncate(self.scopes.pop().unwrap_or(0));
    }

    fn record(
        &mut self,
        trace: &mut TraceContext,
        op: Op,
        operands: &[Value],
        bodies: Vec<Body>,
        provenance: Provenance,
    ) -> Result<Vec<Value>> {
        let mut simplifier = Simplifier { known: self, trace, provenance };
        match op {
            Op::Check { .. } => simplifier.check(op, operands),
            Op::StopGradient => Ok(operands.into()),
            Op::CustomDerivative { arguments, .. } => Ok(operands[arguments..].into()),
            Op::Matrix(MatrixOp::ExtraVectors) => Ok(vec![operands[0]]),
            Op::Track { of, .. } => {
                simplifier.passed_on(op, operands, &operands[1..=of.factor_count()])
            }
            Op::Matrix(MatrixOp::AbsorbingMatmul)
                if operands.iter().any(|&x| simplifier.is_zero(x)) =>
            {
                simplifier.passed_on(op, operands, &[])
            }
            _ if bodies.is_empty() && op.effects().is_empty() => simplifier.apply(op, operands),
            _ => simplifier.trace.apply_with(op, operands, bodies, simplifier.provenance),
        }
    }
}

/// Records one instruction's worth of ops.
struct Simplifier<'a, 'b> {
    known: &'a mut Known<'b>,
    trace: &'a mut TraceContext,
    provenance: Provenance,
}

impl Simplifier<'_, '_> {
    fn apply(&mut self, op: Op, operands: &[Value]) -> Result<Vec<Value>> {
        let simpler = if op.is_elementwise() {
            self.arithmetic(&op, operands)?
        } else {
            self.view(&op, operands)?
        };
        if let Some(simpler) = simpler {
            return Ok(vec![simpler]);
        }
        let hash = FxBuildHasher.hash_one((&op, operands)) as u32;
        let entry = self.known.by_hash.get(&hash).and_then(|&i| self.known.entries.get(i as usize));
        if let Some(entry) = entry.filter(|it| it.op == op && it.operands[..] == *operands) {
            return Ok(entry.results.to_vec());
        }
        let results = self.verbatim(op.clone(), operands)?;
        let number = self.known.entries.len();
        self.known.by_hash.insert(hash, number as u32);
        if arithmetic::looks_into(&op) || views::looks_into(&op) {
            self.known.by_value.insert(results[0], number);
        }
        let entry = Entry { op, operands: operands.into(), results: results[..].into() };
        self.known.entries.push(entry);
        Ok(results)
    }

    /// Records an op without simplifying or remembering it.
    fn verbatim(&mut self, op: Op, operands: &[Value]) -> Result<Vec<Value>> {
        self.trace.apply_with(op, operands, Vec::new(), self.provenance.clone())
    }

    /// A value of the same type as `like`, whose elements are all `value`.
    fn full_like(&mut self, like: Value, value: Scalar) -> Result<Value> {
        let of = self.type_of(like)?.clone();
        let scalar =
            self.one(Op::Constant { dtype: of.dtype(), value: value.cast(of.dtype()) }, &[])?;
        self.one(Op::Broadcast { shape: of.shape().into(), axes: Vec::new() }, &[scalar])
    }

    fn one(&mut self, op: Op, operands: &[Value]) -> Result<Value> {
        Ok(self.apply(op, operands)?[0])
    }

    /// A check that always passes goes. Any other gets a single `bool`, whose reduction can be fused.
    fn check(mut self, op: Op, operands: &[Value]) -> Result<Vec<Value>> {
        if self.splat(operands[0]) == Some(Scalar::Bool(true)) {
            return Ok(Vec::new());
        }
        let axes = (0..self.type_of(operands[0])?.rank()).collect();
        let all = self.one(Op::Reduce { op: ReduceOp::All, axes }, &operands[..1])?;
        self.trace.apply_with(op, &[&[all], &operands[1..]].concat(), Vec::new(), self.provenance)
    }

    /// The results of an op that gives these `values` and then zeros.
    fn passed_on(mut self, op: Op, operands: &[Value], values: &[Value]) -> Result<Vec<Value>> {
        // It is recorded for the types of its results, and goes with the dead code.
        let mut results = self.verbatim(op, operands)?;
        results[..values.len()].copy_from_slice(values);
        for result in &mut results[values.len()..] {
            *result = self.full_like(*result, Scalar::Int(0))?;
        }
        Ok(results)
    }

    fn is_zero(&self, value: Value) -> bool {
        self.splat(value).is_some_and(|all| all.cast(DType::Bool) == Scalar::Bool(false))
    }

    /// The op that made a value, and its first operand or else the value itself.
    fn maker(&self, value: Value) -> Option<(&Op, Value)> {
        let entry = self.known.entries.get(*self.known.by_value.get(&value)?)?;
        (entry.results[..] == [value])
            .then(|| (&entry.op, entry.operands.first().copied().unwrap_or(value)))
    }

    /// The constant that all of a value's elements are.
    fn splat(&self, value: Value) -> Option<Scalar> {
        match self.maker(value)? {
            (&Op::Constant { value, .. }, _) => Some(value),
            (Op::Broadcast { .. }, scalar) => self.splat(scalar),
            _ => None,
        }
    }

    fn type_of(&self, value: Value) -> Result<&ValueType> {
        self.trace.value_type(value)
    }
}
