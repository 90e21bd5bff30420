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

/// An einsum of row-major tensors: the labels and shapes of each, and last of the result.
struct Case {
    terms: Vec<String>,
    shapes: Vec<Vec<usize>>,
    data: Vec<Vec<f64>>,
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
                // Short calls are timed in batches, since the clock itself takes time.
                let count = best.map_or(1, |best: f64| (2e-4 / best).clamp(1.0, 1e4) as u32);
                let start = Instant::now();
                (0..count).try_for_each(|_| call(Wanted::Time).map(drop))?;
                let each = start.elapsed().as_secs_f64() / f64::from(count);
                best = Some(each.min(best.unwrap_or(f64::MAX)));
            }
        } else if let Some(case) = read_case(&request["Load"])?
            && (case.data.len() == 2 || is_tenferro && case.data.len() == 3)
        {
            let shape = case.shapes[case.data.len()].clone();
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
    let (Some(spec), Some(paths)) = (load["einsum"].as_str(), load["operands"].as_array()) else {
        return Ok(None);
    };
    let terms = Vec::from_iter(spec.replace("->", ",").split(',').map(String::from));
    let (mut shapes, mut data) = (Vec::<Vec<usize>>::new(), Vec::new());
    for path in paths {
        let operand = tenloom_io::load(path.as_str().unwrap_or_default())?;
        if operand.dtype() != DType::F64 {
            return Ok(None);
        }
        shapes.push(operand.shape().into());
        data.push(operand.to_vec()?);
    }
    let axes = || terms.iter().zip(&shapes).flat_map(|(term, shape)| term.chars().zip(shape));
    let extent = |label| Some(*axes().find(|axis| axis.0 == label)?.1);
    shapes.push(terms[data.len()].chars().filter_map(extent).collect());
    Ok(Some(Case { terms, shapes, data }))
}

/// tenferro is column-major, so the same memory is the same case with all axes in reverse.
fn with_tenferro(Case { terms, shapes, data }: Case) -> Result<Call> {
    let terms = Vec::from_iter(terms.iter().map(|term| String::from_iter(term.chars().rev())));
    let spec = format!("{}->{}", terms[..data.len()].join(","), terms[data.len()]);
    let mut tensors = Vec::new();
    for (shape, data) in shapes.iter().zip(data) {
        let reversed = Vec::from_iter(shape.iter().rev().copied());
        tensors.push(tenferro_tensor::Tensor::from_vec_col_major(reversed, data)?);
    }
    let threads: usize = std::env::var("RAYON_NUM_THREADS")?.parse()?;
    let mut engine = CpuEngine::new(Pool::builder().threads(threads).build()?);
    Ok(Box::new(move |wanted| {
        let result = match &tensors[..] {
            [a, b, c] => [a, b, c].einsum(&spec, &mut engine)?,
            pair => [&pair[0], &pair[1]].einsum(&spec, &mut engine)?,
        };
        Ok(if wanted == Wanted::Elements { result.as_slice::<f64>()?.to_vec() } else { Vec::new() })
    }))
}

fn with_tensorcontract(Case { terms, shapes, data }: Case) -> Result<Call> {
    let mut result = vec![0.0; shapes[2].iter().product()];
    let labels = [0, 1, 2].map(|i| Vec::from_iter(terms[i].chars().map(|label| label as i64)));
    let extents = |i: usize| Vec::from_iter(shapes[i].iter().map(|&extent| extent as i64));
    let layouts = [0, 1, 2].map(|i| Layout::row_major(&extents(i)));
    let operand = |i: usize| Operand::new(&layouts[i], &labels[i]);
    let plan = Plan::new(operand(0), operand(1), None, operand(2))?;
    Ok(Box::new(move |wanted| {
        let (a, b) = (
            TensorView::new(&data[0], &layouts[0], &labels[0]),
            TensorView::new(&data[1], &layouts[1], &labels[1]),
        );
        plan.run(1.0, a, b, 0.0, None, TensorViewMut::new(&mut result, &layouts[2], &labels[2]))?;
        Ok(if wanted == Wanted::Elements { result.clone() } else { Vec::new() })
    }))
}
