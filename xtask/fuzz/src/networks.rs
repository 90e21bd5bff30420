//! Einsum's subscripts, and the files of networks and paths.

use std::time::Duration;

use tenloom::einsum::Error;
use tenloom::{Array, EinsumOptions, Network, Path, Subscripts, einsum};

use crate::Outcome;

/// Each operand gets an axis of extent 2 for each label, and perhaps one more for its ellipsis.
pub(crate) fn subscripts(input: &[u8]) -> Outcome {
    let text = str::from_utf8(input)?;
    let subscripts: Subscripts = text.parse()?;
    let mut ranks = vec![0; text.matches(',').count() + 1];
    while let Err(Error::Rank { operand, labels, .. }) = subscripts.resolve(&ranks) {
        ranks[operand] = labels;
    }
    for (rank, term) in ranks.iter_mut().zip(text.split(',')) {
        *rank += usize::from(term.ends_with("..."));
    }
    let network = Network::new(subscripts, ranks.iter().map(|&rank| vec![2; rank]))?;
    order(&network, EinsumOptions::default())?;
    if text.len() <= 18 {
        let operands = network.shapes().iter().map(Array::ones).collect::<Result<Vec<_>, _>>()?;
        let terms = einsum(text, operands)?.max(..)?.item::<f64>()?;
        assert_eq!(terms.log2().fract(), 0.0);
    }
    Ok(())
}

/// A network, and after a form feed perhaps a path.
pub(crate) fn json(input: &[u8]) -> Outcome {
    let mut texts = str::from_utf8(input)?.split('\x0c');
    let mut network = Network::from_json(texts.next().unwrap_or_default())?;
    let saved = network.to_json();
    assert_eq!(Network::from_json(&saved).expect("a saved network").shapes(), network.shapes());
    if let Some(text) = texts.next() {
        network = network.along(&Path::from_json(text)?)?;
    }
    order(&network, EinsumOptions::default().max_size(1 << (input.len() % 64)))
}

fn order(network: &Network, options: EinsumOptions) -> Outcome {
    let tree = network.search(options.time(Duration::ZERO))?;
    let path = Path::from_json(&tree.path().to_json()).expect("a saved path");
    assert_eq!(path, tree.path());
    network.along(&path).expect("the network's own path");
    Ok(())
}
