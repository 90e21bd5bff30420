//! From a program and signatures to a plan, through the cache.

use std::sync::Arc;

use tenloom_ops::Op;
use tenloom_program::{Fingerprint, Program, Sizes};
use tenloom_tensor::{DType, Domain, Layout};
use tenloom_transform::{
    Branches, Evaluator, compensate_sums, expand, expand_statistics, simplify,
};

use super::{Plan, Prepared, SourceProgram, label};
use crate::cache::{Cache, Weighed};
use crate::error::catching;
use crate::services::Services;
use crate::timeline::Activity;
use crate::workers::safe_timeout;
use crate::{Backend, Error, InputSignature, Result};

pub(crate) type PreparedCache = Cache<(Fingerprint, Vec<InputSignature>), Prepared>;

pub(crate) struct Preparer<'a> {
    pub backend: &'a dyn Backend,
    pub services: &'a Arc<Services>,
    pub cache: &'a PreparedCache,
    /// Computes an op on constants.
    pub evaluate: Evaluator<'a>,
}

impl Preparer<'_> {
    pub(crate) fn prepare(
        &self,
        program: &Program,
        arguments: &[InputSignature],
    ) -> Result<Prepared> {
        let needed = self.services.domain;
        if let Some(argument) = arguments.iter().position(|given| given.domain() != needed) {
            return Err(Error::Domain { argument, found: arguments[argument].domain(), needed });
        }
        let arguments =
            arguments.iter().map(InputSignature::for_planning).collect::<Result<Vec<_>>>()?;
        let name = || label("prepare", program);
        let plan = || self.plan(program, &arguments);
        let make = || self.services.context(None).perform(Activity::Prepare, name, plan);
        // An extension's code runs in a fingerprint and in a comparison too.
        catching(|| {
            let key = (program.fingerprint(), arguments.clone());
            let found = self.cache.get_or_make(&key, safe_timeout(), make)?;
            if found.program() == program { Ok(found) } else { make() }
        })
    }

    fn plan(&self, program: &Program, arguments: &[InputSignature]) -> Result<Prepared> {
        let _span =
            tracing::debug_span!("prepare", instructions = program.instructions().len()).entered();
        if let count @ 1.. = program.captures().len()
            && arguments.len() == program.inputs().len()
        {
            return Err(Error::MissingConstants { count });
        }
        let types =
            Vec::from_iter(arguments.iter().map(|given| (given.dtype(), given.layout().shape())));
        let (sizes, source) = (Sizes::of_call(program, &types)?, self.source(program)?);
        let outputs = outputs(program, &sizes)?;
        let expanded = self.expanded(&source.simplified, &sizes)?;
        let executable = {
            let _span = tracing::debug_span!("plan", backend = self.backend.name()).entered();
            let program = expanded.as_ref().unwrap_or(&source.simplified);
            self.backend.prepare(program, arguments, sizes)?
        };
        let (needed, available) = (executable.needed_bytes(), self.services.memory.limit());
        if needed > available && has_network(&source.simplified) {
            return Err(Error::NetworkTooLarge { needed, available });
        }
        let bytes = size_of::<Plan>()
            + 2 * size_of_val(arguments)
            + outputs.as_deref().map_or(0, size_of_val)
            + expanded.as_ref().map_or(0, Program::retained_bytes);
        let (signatures, services) = (arguments.into(), self.services.clone());
        let plan =
            Plan { source, _expanded: expanded, signatures, outputs, executable, services, bytes };
        Ok(Prepared(Arc::new(plan)))
    }

    /// A program is simplified once, for as long as any of its plans is in the cache.
    fn source(&self, program: &Program) -> Result<Arc<SourceProgram>> {
        let fingerprint = program.fingerprint();
        let sibling = self.cache.peek(|key| key.0 == fingerprint);
        if let Some(sibling) = sibling.filter(|sibling| sibling.program() == program) {
            return Ok(sibling.0.source.clone());
        }
        let (mut simplified, mut bytes) = (program.clone(), program.retained_bytes());
        if !self.backend.computes_statistics() {
            simplified = expand_statistics(program)?;
        }
        if self.backend.takes_simplified_programs() {
            simplified = self.simplified(&simplified)?;
            bytes += simplified.retained_bytes();
        }
        Ok(Arc::new(SourceProgram { program: program.clone(), simplified, bytes }))
    }

    fn expanded(&self, program: &Program, sizes: &Sizes) -> Result<Option<Program>> {
        if !self.backend.takes_simplified_programs() {
            return Ok(None);
        }
        let is_host = self.services.domain == Domain::HOST;
        let branches = if is_host { Branches::Cheap } else { Branches::Costly };
        let compensated = compensate_sums(program, sizes, branches)?;
        match expand(compensated.as_ref().unwrap_or(program), sizes, self.services.memory.limit())?
        {
            Some(expanded) => self.simplified(&expanded).map(Some),
            None => Ok(compensated),
        }
    }

    fn simplified(&self, program: &Program) -> Result<Program> {
        let _span = tracing::debug_span!("simplify").entered();
        Ok(simplify(program, self.evaluate)?)
    }
}

/// Whether it has an einsum with intermediates.
fn has_network(program: &Program) -> bool {
    program.instructions().iter().any(|instruction| match instruction.op() {
        Op::Einsum { equation } => equation.inputs().len() > 2,
        Op::EinsumDerivative { .. } => true,
        _ => instruction.bodies().iter().any(|body| has_network(body.program())),
    })
}

fn outputs(program: &Program, sizes: &Sizes) -> Result<Result<Vec<(DType, Layout)>, usize>> {
    let mut outputs = Vec::with_capacity(program.outputs().len());
    for &output in program.outputs() {
        let of = program.value_type(output)?;
        let Ok(shape) = sizes.shape(of) else { return Ok(Err(outputs.len())) };
        outputs.push((of.dtype(), Layout::row_major(&shape)?));
    }
    Ok(Ok(outputs))
}

impl Weighed for Prepared {
    fn own_bytes(&self) -> usize {
        self.0.bytes.saturating_add(self.0.executable.retained_bytes())
    }

    fn shared_part(&self) -> (usize, usize) {
        (Arc::as_ptr(&self.0.source).addr(), self.0.source.bytes)
    }
}
