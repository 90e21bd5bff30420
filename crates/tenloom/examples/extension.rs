//! An op of the user's own, whose result has a length that only the data can tell.

use tenloom::ops::{
    Extension, ExtensionError, ExtensionOp, Problem, Resolver, ShapeContext, ValueType,
};
use tenloom::{Array, BoundProgram, DType, Result, Tensor, apply, jit, run};

/// Merges neighbouring energy levels that lie within a tolerance. Gives the distinct levels, and
/// how many were merged into each.
#[derive(Debug)]
struct Degeneracies {
    tolerance: f64,
}

impl Extension for Degeneracies {
    fn identity(&self) -> &str {
        "example.degeneracies.v1"
    }

    fn parameters(&self) -> String {
        self.tolerance.to_string()
    }

    fn infer(
        &self,
        operands: &[&ValueType],
        context: &mut ShapeContext,
    ) -> Result<Vec<ValueType>, Problem> {
        match operands {
            [levels] if levels.dtype() == DType::F64 && levels.rank() == 1 => {
                // One symbol, shared by both results, and at most the number of levels.
                let distinct = context.fresh_extent(Some(levels.element_count()));
                Ok([DType::F64, DType::I64].map(|dtype| ValueType::new(dtype, [&distinct])).into())
            }
            _ => Err(Problem::Invalid("takes one vector of f64")),
        }
    }

    fn evaluate(&self, operands: &[&Tensor]) -> Result<Vec<Tensor>, ExtensionError> {
        let levels = operands[0].to_vec::<f64>()?;
        let groups = levels.chunk_by(|low, high| high - low <= self.tolerance);
        let (firsts, counts): (Vec<_>, Vec<_>) =
            groups.map(|group| (group[0], group.len() as i64)).unzip();
        Ok(vec![
            Tensor::from_vec(&[firsts.len()], firsts)?,
            Tensor::from_vec(&[counts.len()], counts)?,
        ])
    }
}

/// Only loading a saved program needs to know the op by name.
struct Known;

impl Resolver for Known {
    fn extension(&self, identity: &str, parameters: &str) -> Option<ExtensionOp> {
        let op = Degeneracies { tolerance: parameters.parse().ok()? };
        (op.identity() == identity).then(|| ExtensionOp::new(op))
    }
}

/// Each distinct level's share of the Boltzmann weight.
fn occupations(levels: Array) -> Result<Array> {
    let merged = apply(Degeneracies { tolerance: 1e-9 }, [levels.sort(0)?])?;
    (merged[1].log()? - &merged[0]).softmax(0)
}

fn main() -> Result<()> {
    // Two spins with Heisenberg coupling: a singlet and a triplet.
    let levels = Array::from_vec([4], vec![0.25, -0.75, 0.25, 0.25])?;
    let text = jit(occupations).program(levels.clone())?.to_text()?;
    println!("{text}");

    let shares = run(&BoundProgram::parse(&text, &Known)?, [&levels])?.remove(0);
    println!("occupations: {shares:.4}");
    let singlet = 1.0 / (1.0 + 3.0 / std::f64::consts::E);
    assert!((shares.to_vec::<f64>()?[0] - singlet).abs() < 1e-14);
    assert_eq!(occupations(levels)?.shape()?, [2]);
    Ok(())
}

#[test]
fn the_occupations_are_right() {
    main().unwrap();
}
