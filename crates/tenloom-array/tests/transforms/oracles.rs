//! PyTorch's derivatives of elementwise functions, from tensor-ad-oracles, where that data is at hand.

use std::path::Path;

use serde_json::Value;
use tenloom_array::{Array, Result, hvp, jit, jvp, vjp};
use tenloom_tensor::Complex64;

type Function = fn(&[Array]) -> Result<Array>;

const FUNCTIONS: [(&str, Function); 22] = [
    ("abs", |x| x[0].abs()),
    ("angle", |x| x[0].angle()),
    ("asinh", |x| x[0].asinh()),
    ("atan", |x| x[0].atan()),
    ("atan2", |x| x[0].atan2(&x[1])),
    ("conj", |x| x[0].conj()),
    ("cos", |x| x[0].cos()),
    ("erf", |x| x[0].erf()),
    ("exp", |x| x[0].exp()),
    ("expm1", |x| x[0].expm1()),
    ("log", |x| x[0].log()),
    ("log1p", |x| x[0].log1p()),
    ("maximum", |x| x[0].maximum(&x[1])),
    ("mul", |x| x[0].multiply(&x[1])),
    ("pow", |x| x[0].pow(&x[1])),
    ("rsqrt", |x| x[0].rsqrt()),
    ("sgn", |x| x[0].sign()),
    ("sigmoid", |x| x[0].logistic()),
    ("sin", |x| x[0].sin()),
    ("sqrt", |x| x[0].sqrt()),
    ("tan", |x| x[0].tan()),
    ("tanh", |x| x[0].tanh()),
];

fn arrays(named: &Value) -> Vec<Array> {
    let array = |tensor: &Value| {
        let shape: Vec<usize> = serde_json::from_value(tensor["shape"].clone()).unwrap();
        if tensor["dtype"] == "float64" {
            return Array::from_vec::<f64>(
                shape,
                serde_json::from_value(tensor["data"].clone()).unwrap(),
            )
            .unwrap();
        }
        let pairs: Vec<(f64, f64)> = serde_json::from_value(tensor["data"].clone()).unwrap();
        Array::from_vec(shape, pairs.into_iter().map(|(re, im)| Complex64::new(re, im)).collect())
            .unwrap()
    };
    named.as_object().map_or(Vec::new(), |named| named.values().map(array).collect())
}

#[test]
fn elementwise_derivatives_are_those_of_pytorch() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/derivatives");
    if !folder.is_dir() {
        return eprintln!("skipped: there is no ../shared/data/derivatives");
    }
    for (name, function) in FUNCTIONS {
        for line in std::fs::read_to_string(folder.join(format!("{name}.jsonl"))).unwrap().lines() {
            let case: Value = serde_json::from_str(line).unwrap();
            let function = |x: Vec<Array>| function(&x);
            let derivatives = |[x, direction, cotangent]: [Vec<Array>; 3]| {
                let pairing = |x| (cotangent[0].conj()? * function(x)?).sum(..)?.real();
                let forward = jvp(function)((x.clone(), direction.clone()))?.1;
                Ok([
                    vec![forward],
                    vjp(function)(x.clone())?.1.call(cotangent[0].clone())?,
                    hvp(pairing)((x, direction))?,
                ])
            };
            let given = ["inputs", "direction", "cotangent"].map(|key| arrays(&case[key]));
            for found in [derivatives(given.clone()), jit(derivatives).call(given)] {
                for (key, found) in ["jvp", "vjp", "hvp"].into_iter().zip(found.unwrap()) {
                    for (found, expected) in found.iter().zip(arrays(&case[key])) {
                        let size = |x: &Array| x.norm(..).unwrap().item::<f64>().unwrap();
                        assert_eq!(
                            (found.dtype(), found.shape().unwrap()),
                            (expected.dtype(), expected.shape().unwrap())
                        );
                        assert!(
                            size(&(found - &expected)) <= 1e-8 * size(&expected),
                            "{} {key}: {found} is not {expected}",
                            case["id"]
                        );
                    }
                }
            }
        }
    }
}
