//! A tensor's legs and charge as integers, for trees and for files. docs/formats.md describes them.

use std::num::NonZeroU32;
use std::sync::{Arc, LazyLock};

use tenloom_array::{Array, Flattened, Rebuilder, Result, Tree};

use crate::cache::Cache;
use crate::charge::QuantumNumber;
use crate::error::{at_most, call};
use crate::leg::MOST_PARTS;
use crate::structure::Structure;
use crate::{Charge, Direction, Leg, Problem, SymmetricTensor};

const VERSION: i64 = 1;

/// A solver rebuilds a tree of one structure at each of its steps.
static DECODED: LazyLock<Cache<Arc<[i64]>, Arc<Structure>>> =
    LazyLock::new(|| Cache::new(16 << 20));

/// Its one array is its [data](SymmetricTensor::data). Other legs or another charge make another structure.
impl Tree for SymmetricTensor {
    fn flatten(&self, into: &mut Flattened) {
        into.push_numbers(self.structure.encoded());
        self.data.flatten(into);
    }

    fn rebuild(from: &mut Rebuilder<'_>) -> Result<Self> {
        Ok(Self { structure: decode(from.numbers()?)?, data: Array::rebuild(from)? })
    }
}

impl SymmetricTensor {
    /// An array of `i64` that describes the legs and the charge, and the data. Every later release reads them.
    #[track_caller]
    pub fn to_arrays(&self) -> Result<[Array; 2]> {
        let numbers = self.structure.encoded().to_vec();
        call("to_arrays", || Ok([Array::from_vec([numbers.len()], numbers)?, self.data.clone()]))
    }

    /// Undoes [`Self::to_arrays`].
    #[track_caller]
    pub fn from_arrays([legs, data]: [Array; 2]) -> Result<Self> {
        call("from_arrays", || Self::checked(decode(&legs.to_vec()?)?, data))
    }
}

impl Structure {
    pub(crate) fn encoded(&self) -> &Arc<[i64]> {
        self.encoded.get_or_init(|| encode(self).into())
    }
}

fn decode(numbers: &[i64]) -> Result<Arc<Structure>, Problem> {
    if let Some(structure) = DECODED.get(numbers) {
        return Ok(structure);
    }
    let structure = Arc::new(Decoder(numbers).structure()?);
    Ok(DECODED.insert(structure.encoded().clone(), structure.clone(), structure.bytes()))
}

fn encode(structure: &Structure) -> Vec<i64> {
    let mut numbers = vec![VERSION, structure.charge.0.len() as i64];
    for QuantumNumber { value, modulus, is_fermionic } in &structure.charge.0 {
        numbers.extend([modulus.map_or(0, NonZeroU32::get).into(), (*is_fermionic).into(), *value]);
    }
    encode_legs(&structure.legs, &mut numbers);
    numbers
}

fn encode_legs(legs: &[Leg], numbers: &mut Vec<i64>) {
    numbers.push(legs.len() as i64);
    for leg in legs {
        let parts = leg.parts();
        encode_legs(&parts, numbers);
        if parts.is_empty() {
            numbers.extend([(leg.direction() == Direction::In).into(), leg.sectors().len() as i64]);
            for sector in leg.sectors() {
                numbers.extend(sector.charge.values().chain([sector.size as i64]));
            }
        }
    }
}

/// The numbers that are yet to be read.
struct Decoder<'a>(&'a [i64]);

impl Decoder<'_> {
    fn next<T: TryFrom<i64>>(&mut self) -> Result<T, Problem> {
        self.0.split_off_first().and_then(|&it| it.try_into().ok()).ok_or(Problem::Damaged)
    }

    fn flag(&mut self) -> Result<bool, Problem> {
        [false, true].get(self.next::<usize>()?).copied().ok_or(Problem::Damaged)
    }

    fn structure(mut self) -> Result<Structure, Problem> {
        match self.next()? {
            VERSION => {}
            other => return Err(Problem::Version(other)),
        }
        let mut charge = Charge::neutral();
        for _ in 0..self.next::<usize>()? {
            let (modulus, is_fermionic) = (NonZeroU32::new(self.next()?), self.flag()?);
            charge
                .0
                .push(QuantumNumber { value: 0, modulus, is_fermionic }.with_value(self.next()?));
        }
        let legs = self.legs(&charge, 0)?;
        if self.0.is_empty() { Structure::new(legs, &charge) } else { Err(Problem::Damaged) }
    }

    /// `example` is a charge of the group, and `depth` counts the fused legs around these.
    fn legs(&mut self, example: &Charge, depth: usize) -> Result<Vec<Leg>, Problem> {
        at_most(depth, MOST_PARTS + 2, "legs in a fused one")?;
        let mut legs = Vec::new();
        for _ in 0..self.next::<usize>()? {
            let parts = self.legs(example, depth + 1)?;
            legs.push(if parts.is_empty() { self.plain_leg(example) } else { Leg::fused(&parts) }?);
        }
        Ok(legs)
    }

    fn plain_leg(&mut self, example: &Charge) -> Result<Leg, Problem> {
        let direction = if self.flag()? { Direction::In } else { Direction::Out };
        let mut sectors = Vec::new();
        for _ in 0..self.next::<usize>()? {
            let numbers = example.0.iter().map(|number| Ok(number.with_value(self.next()?)));
            sectors.push((Charge(numbers.collect::<Result<_, _>>()?), self.next()?));
        }
        Leg::of(direction, sectors)
    }
}
