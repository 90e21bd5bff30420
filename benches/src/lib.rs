//! The cases that the benchmarks run.

#![forbid(unsafe_code)]

#[path = "../../crates/tenloom/examples/dmrg/chain.rs"]
#[allow(dead_code, reason = "only the example plots Schmidt values")]
mod chain;
mod convolutions;
mod families;
mod functions;
mod imported;
mod losses;
mod published;
mod sweep;
mod truncations;

use std::cell::RefCell;
use std::collections::BTreeSet;

use tenloom::linalg::{eigh, qr, svd};
use tenloom::{Array, DType, Path, Result, Subscripts, einsum, value_and_grad};

use convolutions::CONVOLUTION_LOSSES;
use families::{FAMILIES, FAMILY_LOSSES, SCANS};
use functions::{FUSED, KINDS, Row, SMALL};
use imported::{IMPORTED, LIBRARY};
use losses::{LOSSES, Loss};
use published::{CONTRACTIONS, PERMUTATIONS, Pattern};
use truncations::{TRUNCATION_LOSSES, TRUNCATIONS};

const DMRG_SITES: usize = 100;

/// Something to time, on row-major operands and with a row-major result.
#[derive(Clone, Debug, serde::Deserialize)]
#[allow(missing_docs)]
pub struct Case {
    pub name: String,
    #[serde(flatten)]
    pub work: Work,
    pub shapes: Vec<Vec<usize>>,
    /// The order that every contestant follows.
    #[serde(default)]
    pub path: Option<Steps>,
    /// The operands' dtype, or `None` if the case runs in any.
    #[serde(skip)]
    pub dtype: Option<DType>,
    #[serde(skip)]
    pub phase: Phase,
}

/// A contraction order, as opt_einsum lists it.
pub type Steps = Vec<Vec<usize>>;

/// What a case computes.
#[derive(Clone, Debug, PartialEq, serde::Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Work {
    /// The einsum with these subscripts.
    Einsum(String),
    /// The function of this name.
    Function(String),
    /// The value of the function of this name, and its gradients with respect to its parameters.
    Gradient(String),
    /// The op of this name, run eagerly.
    Op(String),
    /// The function of this name in ../python/imported.py or library.py, which tenloom imports from JAX.
    Imported(String),
    /// All factors, of which those are compared that do not depend on the gauge.
    Factors(Factorisation),
    /// One more sweep over a chain with these sites, at this bond dimension.
    Dmrg(usize),
}

/// A function of `tenloom::linalg`.
#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Factorisation {
    Svd,
    Qr,
    Eigh,
}

/// What is timed.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Deserialize, serde::Serialize)]
pub enum Phase {
    /// A call, with whatever can be done beforehand done.
    #[default]
    Warm,
    /// A call that has had no preparation.
    Eager,
    /// Tracing and compiling.
    Prepare,
}

impl Work {
    /// The work as a function of its operands. For a gradient, this gives only the value.
    #[allow(clippy::type_complexity)]
    pub fn function(&self, path: Option<Steps>) -> Option<Box<dyn Fn(&[Array]) -> Result<Array>>> {
        Some(match self.clone() {
            Self::Einsum(spec) => match path.map(Path::new) {
                None => Box::new(move |operands| einsum(&spec, operands)),
                Some(path) => Box::new(move |operands| {
                    einsum(spec.parse::<Subscripts>()?.with_path(&path)?, operands)
                }),
            },
            Self::Function(name) if let Some(function) = convolutions::function(&name) => {
                Box::new(function)
            }
            Self::Function(name) => Box::new(
                [FUSED, KINDS, SMALL, FAMILIES, SCANS, TRUNCATIONS]
                    .concat()
                    .iter()
                    .find(|row| row.0 == name)?
                    .3,
            ),
            Self::Gradient(name) => Box::new(losses().find(|loss| loss.name == name)?.function),
            Self::Op(name) => Box::new(sweep::OPS.iter().find(|row| row.0 == name)?.2),
            Self::Imported(_) => return None,
            Self::Factors(Factorisation::Svd) => Box::new(|a| Ok(svd(&a[0])?.s)),
            Self::Factors(Factorisation::Qr) => {
                Box::new(|a| qr(&a[0])?.r.diagonal(0, [0, 1])?.abs())
            }
            Self::Factors(Factorisation::Eigh) => Box::new(|a| Ok(eigh(&a[0])?.values)),
            Self::Dmrg(bond) => {
                let mut sweep = chain::dmrg(DMRG_SITES, bond).ok()?;
                // The first sweeps from a random state magnify rounding errors too much to be compared.
                sweep().and_then(|_| sweep()).ok()?;
                let sweep = RefCell::new(sweep);
                Box::new(move |_| Ok(sweep.borrow_mut()()?.swap_remove(DMRG_SITES / 2).energy))
            }
        })
    }

    /// The gradients and then the value, if that is the work.
    pub fn gradient(&self) -> Option<impl Fn(Vec<Array>) -> Result<Vec<Array>> + use<>> {
        let loss = losses().find(|loss| *self == Self::Gradient(loss.name.into()))?;
        Some(|mut parameters: Vec<Array>| {
            let data = parameters.split_off(loss.parameters);
            let function = |own: Vec<Array>| (loss.function)(&[own, data.clone()].concat());
            let (value, mut results) = value_and_grad(function)(parameters)?;
            results.push(value);
            Ok(results)
        })
    }
}

fn losses() -> impl Iterator<Item = &'static Loss> {
    LOSSES.iter().chain(FAMILY_LOSSES).chain(CONVOLUTION_LOSSES).chain(TRUNCATION_LOSSES)
}

impl Case {
    fn new(name: &str, work: Work, shapes: Vec<Vec<usize>>) -> Self {
        Self { name: name.into(), work, shapes, path: None, dtype: None, phase: Phase::Warm }
    }

    fn einsum(name: &str, einsum: &str, extents: &[usize]) -> Self {
        let labels: BTreeSet<_> = einsum.chars().filter(char::is_ascii_alphabetic).collect();
        let extent = |label: char| extents[labels.range(..label).count()];
        let terms = einsum.split("->").take(1).flat_map(|inputs| inputs.split(','));
        let shapes = terms.map(|term| term.chars().map(extent).collect()).collect();
        Self::new(name, Work::Einsum(einsum.into()), shapes)
    }

    fn of(&(name, dtype, shapes, _): &Row) -> Self {
        let shapes = shapes.iter().map(|&shape| shape.into()).collect();
        Self { dtype: Some(dtype), ..Self::new(name, Work::Function(name.into()), shapes) }
    }

    fn gradient_of(&Loss { name, dtype, shapes, .. }: &Loss) -> Self {
        Self { dtype: Some(dtype), ..Self::new(name, Work::Gradient(name.into()), shapes()) }
    }

    /// Operands of random values between ½ and 1½, so that no sum cancels. For a gradient they are scaled
    /// to a norm near 1, and for a network to a result near 1, so that nothing saturates or overflows.
    pub fn operands(&self, dtype: DType) -> Result<Vec<Array>> {
        let (dtype, seeded) = (self.dtype.unwrap_or(dtype), self.shapes.iter().enumerate());
        let operand = |(seed, shape): (usize, &Vec<usize>)| {
            let values = Array::uniform(shape, dtype, seed)?.add(0.5)?;
            match &self.work {
                Work::Einsum(spec) if self.path.is_some() => {
                    values.divide(share_of_terms(spec, seed, shape))
                }
                Work::Op(name) if let Some(row) = sweep::OPS.iter().find(|row| row.0 == name) => {
                    row.1[seed].of(values)
                }
                Work::Gradient(_) => values.divide((shape.iter().product::<usize>() as f64).sqrt()),
                Work::Factors(Factorisation::Eigh) => values.add(values.transpose(..)?.conj()?),
                // The example starts its chain from the same values.
                Work::Dmrg(_) => Array::normal(shape, dtype, seed),
                _ => Ok(values),
            }
        };
        seeded.map(operand).collect()
    }
}

/// One operand's factor of the number of terms that each element of the result sums.
fn share_of_terms(spec: &str, operand: usize, shape: &[usize]) -> f64 {
    let (inputs, output) = spec.split_once("->").unwrap_or((spec, ""));
    let labels = inputs.split(',').nth(operand).unwrap_or_default().chars();
    let summed = labels.zip(shape).filter(|&(label, _)| !output.contains(label));
    let holders = |label: char| inputs.matches(label).count() as f64;
    summed.map(|(label, &size)| (size as f64).powf(1.0 / holders(label))).product()
}

/// The names that [`suite`] knows.
pub const SUITES: &[&str] = &[
    "contractions",
    "shuffled",
    "matmul",
    "permutations",
    "shapes",
    "fused",
    "kinds",
    "families",
    "convolutions",
    "scans",
    "imported",
    "library",
    "small-ops",
    "large-ops",
    "prepare",
    "prepare-imported",
    "small",
    "gradients",
    "prepare-gradients",
    "factors",
    "spectra",
    "truncations",
    "dmrg",
];

/// The cases of a suite.
pub fn suite(name: &str) -> Option<Vec<Case>> {
    let listed = |patterns: &[Pattern]| {
        patterns.iter().map(|&(name, spec, extents)| Case::einsum(name, spec, extents)).collect()
    };
    let square =
        |size: u32| Case::einsum(&format!("matmul{}", 1 << size), "ij,jk->ik", &[1 << size; 3]);
    let eager = |case| Case { phase: Phase::Eager, ..case };
    let preparing = |case| Case { phase: Phase::Prepare, ..case };
    let imported = |&(name, shapes): &imported::Function| {
        let shapes = shapes.iter().map(|&shape| shape.into()).collect();
        Case { dtype: Some(DType::F32), ..Case::new(name, Work::Imported(name.into()), shapes) }
    };
    let factors = |kinds: &[Factorisation], sides: &[usize]| {
        let case = |kind, n| {
            let name = format!("{kind:?}{n}").to_lowercase();
            eager(Case::new(&name, Work::Factors(kind), vec![vec![n; 2]]))
        };
        kinds.iter().flat_map(|&kind| sides.iter().map(move |&n| case(kind, n))).collect()
    };
    Some(match name {
        "contractions" => listed(CONTRACTIONS),
        "shuffled" => CONTRACTIONS.iter().zip(1..).map(|(it, seed)| shuffled(it, seed)).collect(),
        "matmul" => (3..=11).map(square).collect(),
        "permutations" => listed(PERMUTATIONS),
        "shapes" => listed(SHAPES),
        "fused" => FUSED.iter().map(Case::of).collect(),
        "kinds" => KINDS.iter().map(Case::of).collect(),
        "families" => FAMILIES
            .iter()
            .map(Case::of)
            .chain(FAMILY_LOSSES.iter().map(Case::gradient_of))
            .collect(),
        "convolutions" => convolutions::cases(),
        "scans" => SCANS.iter().map(Case::of).collect(),
        "imported" => IMPORTED.iter().map(imported).collect(),
        "library" => LIBRARY.iter().map(imported).collect(),
        "small-ops" | "large-ops" => {
            let side = sweep::SIDES[usize::from(name == "large-ops")];
            let case = |&(name, operands, _): &(&str, &[sweep::Operand], _)| {
                let shapes = operands.iter().map(|operand| operand.shape(side)).collect();
                eager(Case::new(&format!("{name}@{side}"), Work::Op(name.into()), shapes))
            };
            sweep::OPS.iter().map(case).collect()
        }
        "prepare" => FUSED.iter().map(Case::of).map(preparing).collect(),
        "prepare-imported" => IMPORTED.iter().map(imported).map(preparing).collect(),
        "gradients" => LOSSES.iter().map(Case::gradient_of).collect(),
        "prepare-gradients" => LOSSES.iter().map(Case::gradient_of).map(preparing).collect(),
        "factors" => {
            factors(&[Factorisation::Svd, Factorisation::Qr, Factorisation::Eigh], &[16, 64, 512])
        }
        "spectra" => {
            factors(&[Factorisation::Svd, Factorisation::Eigh], &[64, 128, 256, 512, 1024])
        }
        "truncations" => TRUNCATIONS
            .iter()
            .map(Case::of)
            .chain(TRUNCATION_LOSSES.iter().map(Case::gradient_of))
            .collect(),
        "dmrg" => Vec::from([16, 128].map(|bond: usize| {
            let size = |i: usize| bond.min(1 << i.min(DMRG_SITES - i).min(30));
            let shapes = (0..DMRG_SITES).map(|i| vec![size(i), 2, size(i + 1)]).collect();
            let case = Case::new(&format!("dmrg{bond}"), Work::Dmrg(bond), shapes);
            Case { dtype: Some(DType::F64), ..eager(case) }
        })),
        "small" => vec![
            eager(Case::of(&SMALL[0])),
            eager(Case::einsum("einsum-of-two", "ij,jk->ik", &[4; 3])),
            eager(Case::einsum("einsum-of-three", "ij,jk,kl->il", &[4; 4])),
            Case::of(&SMALL[1]),
        ],
        _ => return None,
    })
}

/// Shapes that a plain blocked matrix product handles badly.
const SHAPES: &[Pattern] = &[
    ("dot", "a,a->", &[1 << 22]),
    ("matrix-vector", "ab,b->a", &[2048, 2048]),
    ("vector-matrix", "a,ab->b", &[2048, 2048]),
    ("outer", "a,b->ab", &[2048, 2048]),
    ("two-columns", "ab,bc->ac", &[2048, 2048, 2]),
    ("small-depth", "ab,bc->ac", &[2048, 4, 2048]),
    ("long-depth", "ab,cb->ac", &[16, 1 << 18, 16]),
    ("batch-2x2", "abc,acd->abd", &[1 << 19, 2, 2, 2]),
    ("batch-3x3", "abc,acd->abd", &[1 << 18, 3, 3, 3]),
    ("batch-8x8", "abc,acd->abd", &[1 << 15, 8, 8, 8]),
    ("batch-32x32", "abc,acd->abd", &[1 << 11, 32, 32, 32]),
    ("batch-last", "bca,cda->bda", &[1 << 14, 12, 12, 12]),
    ("gate", "abcdefghijklmnopqrstuv,wxet->abcdwfghijklmnopqrsxuv", &[2; 24]),
    ("qubits", "abcdefghijklmnopqr,sctfuivlwoxrA->qAxpnwmkvjhugetdbsa", &[2; 25]),
    ("qubit-order", "abcdefghijklmnopqrstuv->tcvhmaqfoekuibsgnjrdpl", &[2; 22]),
];

/// The same contraction with odd extents, and with each tensor's axes in a random order.
fn shuffled(&(name, einsum, extents): &Pattern, mut state: u64) -> Case {
    let mut below = |end: usize| {
        state =
            state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % end
    };
    let extents: Vec<_> = extents.iter().map(|extent| (extent - 2 * below(2)) | 1).collect();
    let mut letters = einsum.as_bytes().to_vec();
    for term in letters.split_mut(|letter| !letter.is_ascii_alphabetic()) {
        (1..term.len()).rev().for_each(|i| term.swap(i, below(i + 1)));
    }
    Case::einsum(&name.replace("tccg", "odd"), &String::from_utf8_lossy(&letters), &extents)
}
