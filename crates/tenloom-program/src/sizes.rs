//! The values of a program's symbols during one call.

use std::borrow::Cow;
use std::collections::BTreeMap;

use smallvec::SmallVec;
use tenloom_ops::{DimExpr, Op, Symbol, ValueType};
use tenloom_tensor::{DType, Tensor};

use crate::{Assumption, Error, Instruction, Program, Result, Value};

/// The values of symbols, gathered as a call goes on. Gathering them checks the guards.
#[derive(Clone, Debug, Default)]
pub struct Sizes {
    inputs: Vec<SmallVec<[usize; 4]>>,
    run_time: BTreeMap<Symbol, usize>,
}

impl Sizes {
    /// Starts a call whose [`arguments`](Program::arguments) have these dtypes and shapes.
    pub fn of_call(program: &Program, arguments: &[(DType, &[usize])]) -> Result<Self> {
        if program.0.is_sub_program {
            return Err(Error::SubProgram);
        }
        check_input_count(program.arguments().count(), arguments.len())?;
        for (input, (value, &given)) in program.arguments().zip(arguments).enumerate() {
            check_input(input, program.0.type_of(value), given)?;
        }
        let inputs = arguments.iter().map(|&(_, shape)| shape.into()).collect();
        let sizes = Self { inputs, run_time: BTreeMap::new() };
        sizes.check(program.guards()).map(|()| sizes)
    }

    /// Starts a run of a sub-program with these tensors for its inputs.
    pub fn enter(&mut self, body: &Program, inputs: &[Tensor]) -> Result<()> {
        self.bind(&body.0.input_symbols, body, body.inputs().iter().copied(), inputs);
        self.check(body.guards())
    }

    /// Takes an instruction's run-time extents from its results, and checks that those are what its
    /// shape rule promised.
    pub fn define(
        &mut self,
        program: &Program,
        instruction: &Instruction,
        results: &[Tensor],
    ) -> Result<()> {
        if instruction.scope != program.0.scope {
            return Err(Error::ForeignValue);
        }
        let symbols: SmallVec<[_; 2]> = instruction.symbols.iter().map(|new| new.symbol).collect();
        self.bind(&symbols, program, instruction.results(), results);

        let types = || instruction.results().map(|value| program.0.type_of(value));
        let fits = |(of, tensor): (&ValueType, &Tensor)| {
            of.dtype() == tensor.dtype()
                && self.shape(of).is_ok_and(|shape| shape == tensor.shape())
        };
        let bounds =
            || instruction.symbols.iter().filter_map(|new| Some((new.symbol, new.bound.as_ref()?)));
        let within = |(symbol, bound)| {
            self.value(bound).is_ok_and(|bound| self.value_of(symbol) <= Some(bound))
        };
        if types().len() == results.len() && types().zip(results).all(fits) && bounds().all(within)
        {
            return self.check(&instruction.guards);
        }
        let known =
            |symbol| self.value_of(symbol).filter(|_| !symbols.contains(&symbol)).map(Into::into);
        let shown: Vec<_> =
            types().map(|of| of.map_extents(|_, size| size.substitute(&known))).collect();
        let limits = bounds()
            .map(|(symbol, bound)| format!(" with {symbol} <= {}", bound.substitute(&known)));
        Err(Error::ResultTypes {
            op: instruction.op.name().into(),
            promised: format!("{shown:?}{}", limits.collect::<String>()),
            found: results.iter().map(ValueType::of).collect(),
        })
    }

    /// Gives each symbol the extent of the first axis that has it for its whole extent.
    fn bind(
        &mut self,
        symbols: &[Symbol],
        program: &Program,
        values: impl Iterator<Item = Value> + Clone,
        tensors: &[Tensor],
    ) {
        for &symbol in symbols {
            let pairs = values.clone().zip(tensors);
            let mut axes = pairs.flat_map(|(value, tensor)| {
                program.0.type_of(value).shape().iter().zip(tensor.shape())
            });
            if let Some((_, &extent)) = axes.find(|(size, _)| size.as_symbol() == Some(symbol)) {
                self.run_time.insert(symbol, extent);
            }
        }
    }

    /// The value of a size.
    pub fn value(&self, size: &DimExpr) -> Result<i64> {
        Ok(size.evaluate(&|symbol| self.value_of(symbol))?)
    }

    /// The value of a size that must not be negative.
    pub fn extent(&self, size: &DimExpr) -> Result<usize> {
        Ok(size.evaluate_extent(&|symbol| self.value_of(symbol))?)
    }

    /// The extents of a type.
    pub fn shape(&self, value_type: &ValueType) -> Result<Vec<usize>> {
        value_type.shape().iter().map(|size| self.extent(size)).collect()
    }

    /// The op with a number for each of its sizes.
    pub fn resolve<'a>(&self, op: &'a Op) -> Result<Cow<'a, Op>> {
        let mut op = Cow::Borrowed(op);
        if op.sizes().iter().any(|size| size.as_constant().is_none()) {
            for size in op.to_mut().sizes_mut() {
                *size = self.value(size)?.into();
            }
        }
        Ok(op)
    }

    fn check(&self, guards: &[Assumption]) -> Result<()> {
        guards.iter().try_for_each(|guard| guard.check(&|symbol| self.value_of(symbol)))
    }

    fn value_of(&self, symbol: Symbol) -> Option<i64> {
        let extent = match symbol {
            Symbol::Input { input, axis } => self.inputs.get(input as usize)?.get(axis as usize),
            Symbol::Runtime(_) => self.run_time.get(&symbol),
        };
        i64::try_from(*extent?).ok()
    }
}

pub(crate) fn check_input_count(needed: usize, found: usize) -> Result<()> {
    if needed == found { Ok(()) } else { Err(Error::InputCount { needed, found }) }
}

/// Checks the dtype, the rank and the fixed extents of an argument.
pub(crate) fn check_input(
    input: usize,
    needed: &ValueType,
    (dtype, shape): (DType, &[usize]),
) -> Result<()> {
    let fits = |(size, &extent): (&DimExpr, &usize)| {
        size.as_constant().is_none() || *size == extent.into()
    };
    if (dtype, shape.len()) == (needed.dtype(), needed.rank())
        && needed.shape().iter().zip(shape).all(fits)
    {
        return Ok(());
    }
    let found = ValueType::new(dtype, shape.iter().copied()).into();
    Err(Error::InputType { input, needed: needed.clone().into(), found })
}
