//! An einsum's equation as a record. What is at its default is left out.

use std::sync::Arc;
use std::time::Duration;

use tenloom_einsum::{EinsumOptions, Equation, Objective, Part, Subscripts};

use super::{Attribute, Field, Record, Resolver};

const OBJECTIVES: [(Objective, &str); 2] = [(Objective::Cost, "cost"), (Objective::Size, "size")];

impl Field for Arc<Equation> {
    fn to_attribute(&self) -> Attribute {
        let EinsumOptions { max_size, time, seed, objective, part, .. } = *self.options();
        // These numbers can be beyond a size.
        let text = |number: u128| number.to_string().to_attribute();
        let objective = OBJECTIVES.iter().find(|known| known.0 == objective);
        let fields = [
            ("inputs", Some(self.inputs().to_vec().to_attribute())),
            ("output", Some(self.output().to_vec().to_attribute())),
            ("groups", Some(self.groups().to_vec().to_attribute())),
            ("sliced", (!self.sliced().is_empty()).then(|| self.sliced().to_vec().to_attribute())),
            ("max_size", max_size.map(|size| text(size.into()))),
            ("nanoseconds", time.map(|time| text(time.as_nanos()))),
            ("seed", (seed != 0).then(|| text(seed.into()))),
            ("objective", objective.map(|known| Attribute::Text(known.1.into()))),
            ("part", (part.count > 1).then(|| [part.index, part.count].to_attribute())),
        ];
        let given = fields.into_iter().filter_map(|(name, value)| Some((name.into(), value?)));
        Attribute::Record(given.collect())
    }

    fn from_attribute(attribute: &Attribute, resolver: &dyn Resolver) -> Option<Self> {
        let Attribute::Record(fields) = attribute else { return None };
        let mut record = Record::new(fields, resolver);
        let inputs: Vec<Vec<i64>> = record.take("inputs").ok()?;
        let output: Vec<i64> = record.take("output").ok()?;
        let ranks = Vec::from_iter(inputs.iter().map(Vec::len));
        let equation = Subscripts::from_labels(inputs, output).resolve(&ranks).ok()?;
        let equation = equation.with_groups(record.take("groups").ok()?).ok()?;
        let sliced = record.take_optional("sliced").ok()?.unwrap_or_default();
        let equation = equation.with_sliced(sliced).ok()?;
        let equation = equation.with_options(options(&mut record)?).ok()?;
        record.finish().ok().map(|()| Arc::new(equation))
    }
}

fn options(record: &mut Record<'_>) -> Option<EinsumOptions> {
    let mut options = EinsumOptions::default();
    let mut text = |name| record.take_optional::<String>(name).ok();
    if let Some(size) = text("max_size")? {
        options = options.max_size(size.parse().ok()?);
    }
    if let Some(time) = text("nanoseconds")? {
        let time = time.parse().ok().filter(|&time| time <= Duration::MAX.as_nanos())?;
        options = options.time(Duration::from_nanos_u128(time));
    }
    if let Some(seed) = text("seed")? {
        options = options.seed(seed.parse().ok()?);
    }
    if let Some(name) = text("objective")? {
        options = options.objective(OBJECTIVES.iter().find(|known| known.1 == name)?.0);
    }
    let [index, count] = record.take_optional("part").ok()?.unwrap_or([0, 1]);
    Some(options.part(Part { index, count }))
}
