//! tenferro or tensorcontract as a contestant, in `f64`. ../src/peers/contestant.rs describes the
//! requests and the answers.

use std::time::Instant;

use serde_json::Value;
use tenferro_cpu::{CpuEngine, Pool};
use tenferro_einsum::TensorEinsumExt;
use tenloom_tensor::{DType, Tensor};
use tensorcontract::{Layout, Operand, Plan, TensorView, TensorViewMut};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Computes once. If asked to, it also gives the result's elements in row-major order.
type Call = Box<dyn FnMut(Wanted) -> Result<Vec<f64>>>;

#[derive(PartialEq)]
enum Wanted {
    Time,
    Elements,
}

/// A contraction of two row-major tensors: the labels and shapes of both, and of the result.
struct Case {
    terms: [String; 3],
    shapes: [Vec<usize>; 3],
    data: [Vec<f64>; 2],
}

fn main() -> Result<()> {
    let is_tenferro = std::env::args().nth(1).as_deref() == Some("tenferro");
    let mut call: Option<Call> = None;
    for line in std::io::stdin().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let mut best = None;
        if let (Some(seconds), Some(call)) = (request["Time"]["seconds"].as_f64(), &mut call) {
            let turn = Instant::now();
            while best.is_none() || turn.elapsed().as_secs_f64() < seconds {
                let start = Instant::now();
                call(Wanted::Time)?;
                best = Some(start.elapsed().as_secs_f64().min(best.unwrap_or(f64::MAX)));
            }
        } else if let Some(case) = read_case(&request["Load"])? {
            let shape = case.shapes[2].clone();
            let call = call.insert(if is_tenferro {
                with_tenferro(case)?
            } else {
                with_tensorcontract(case)?
            });
            let path = request["Load"]["result"].as_str().ok_or("the request names no result")?;
            tenloom_io::save(path, &Tensor::from_vec(&shape, call(Wanted::Elements)?)?)?;
            best = Some(0.0);
        }
        println!("{}", Value::from(best));
    }
    Ok(())
}

fn read_case(load: &Value) -> Result<Option<Case>> {
    let spec = load["einsum"].as_str().ok_or("the request has no subscripts")?.replace("->", ",");
    let Ok(terms) = <[String; 3]>::try_from(Vec::from_iter(spec.split(',').map(Into::into))) else {
        return Ok(None);
    };
    let [a, b] = [0, 1].map(|i| tenloom_io::load(load["operands"][i].as_str().unwrap_or_default()));
    let (a, b) = (a?, b?);
    if a.dtype() != DType::F64 {
        return Ok(None);
    }
    let axes = || terms[0].chars().zip(a.shape()).chain(terms[1].chars().zip(b.shape()));
    let shape = terms[2]
        .chars()
        .filter_map(|label| Some(*axes().find(|axis| axis.0 == label)?.1))
        .collect();
    Ok(Some(Case {
        shapes: [a.shape().into(), b.shape().into(), shape],
        data: [a.to_vec()?, b.to_vec()?],
        terms,
    }))
}

/// tenferro is column-major, so the same memory is the same case with all axes in reverse.
fn with_tenferro(Case { terms, shapes, data: [a, b] }: Case) -> Result<Call> {
    let [left, right, output] = terms.map(|term| String::from_iter(term.chars().rev()));
    let tensor = |i: usize, data| {
        tenferro_tensor::Tensor::from_vec_col_major(
            Vec::from_iter(shapes[i].iter().rev().copied()),
            data,
        )
    };
    let (spec, a, b) = (format!("{left},{right}->{output}"), tensor(0, a)?, tensor(1, b)?);
    let threads: usize = std::env::var("RAYON_NUM_THREADS")?.parse()?;
    let mut engine = CpuEngine::new(Pool::builder().threads(threads).build()?);
    Ok(Box::new(move |wanted| {
        let result = [&a, &b].einsum(&spec, &mut engine)?;
        Ok(if wanted == Wanted::Elements { result.as_slice::<f64>()?.to_vec() } else { Vec::new() })
    }))
}

fn with_tensorcontract(Case { terms, shapes, data: [a, b] }: Case) -> Result<Call> {
    let mut result = vec![0.0; shapes[2].iter().product()];
    let labels = terms.map(|term| Vec::from_iter(term.chars().map(|label| label as i64)));
    let layouts = shapes
        .map(|shape| Layout::row_major(&Vec::from_iter(shape.iter().map(|&extent| extent as i64))));
    let operand = |i: usize| Operand::new(&layouts[i], &labels[i]);
    let plan = Plan::new(operand(0), operand(1), None, operand(2))?;
    Ok(Box::new(move |wanted| {
        let (a, b) = (
            TensorView::new(&a, &layouts[0], &labels[0]),
            TensorView::new(&b, &layouts[1], &labels[1]),
        );
        plan.run(1.0, a, b, 0.0, None, TensorViewMut::new(&mut result, &layouts[2], &labels[2]))?;
        Ok(if wanted == Wanted::Elements { result.clone() } else { Vec::new() })
    }))
}
