//! Every row of the CPU backend's table of ops, exported.

mod checks;
#[path = "../../../tenloom-cpu/tests/ops/compare.rs"]
mod compare;
#[path = "../../../tenloom-cpu/tests/ops/draw.rs"]
#[allow(dead_code)]
mod draw;
mod linalg;
#[path = "../../../tenloom/tests/numpy/python.rs"]
mod python;
#[path = "../../../tenloom-cpu/tests/ops/table.rs"]
#[allow(dead_code)]
mod table;

use tenloom_cpu::CpuBackend;
use tenloom_io::{ArrayFile, Format};
use tenloom_ops::Op;
use tenloom_ops::linalg::MatrixOp;
use tenloom_runtime::Runtime;
use tenloom_stablehlo::{Error, export, import};
use tenloom_tensor::{DType, Tensor};

use compare::{Outcome, compare};
use draw::Draw;
use table::row;

struct Exported {
    name: String,
    operands: Vec<Tensor>,
    /// How far another way to compute the op may round otherwise.
    ulps: f64,
    text: String,
    expected: Vec<Tensor>,
}

impl Exported {
    fn failure(&self, found: Outcome<Vec<Tensor>>) -> Option<String> {
        let agree = |found: Vec<Tensor>| {
            assert_eq!(found.len(), self.expected.len());
            found.iter().zip(&self.expected).try_for_each(|(x, y)| compare(x, y, self.ulps))
        };
        let operands: String =
            self.operands.iter().map(|x| format!("{}{:?} {x}\n", x.dtype(), x.shape())).collect();
        found.and_then(agree).err().map(|error| format!("{}: {error}\n{operands}", self.name))
    }
}

/// Parts of the names of the linear algebra whose rows must be exported, and give the same results.
const EXPORTED: [&str; 7] =
    ["fft", "cholesky", "triangular_solve", "track", "scale", "absorbing", "extra_vectors"];

/// A matrix for which the op is exact: twos for a triangular solve, and for Cholesky `l lᵀ` with a triangle `l` of twos.
fn exact_like(op: &Op, a: &Tensor) -> Tensor {
    let twos = tenloom_array::Array::from(a.clone()).full_like(2).unwrap();
    let l = twos.tril(0).unwrap();
    let definite = l.matmul(&l.swapaxes(-1, -2).unwrap()).unwrap();
    if matches!(op, Op::TriangularSolve { .. }) { twos } else { definite }.to_tensor().unwrap()
}

fn exports(seeds: std::ops::Range<u64>, dtypes: &[DType]) -> Vec<Exported> {
    let (cpu, mut exports) = (Runtime::new(CpuBackend::new()), Vec::new());
    for (number, info) in Op::catalog().enumerate() {
        for (kind, &dtype) in
            dtypes.iter().enumerate().filter(|&(_, &dtype)| info.accepts.contains(dtype))
        {
            for seed in seeds.clone() {
                let mut case = row(
                    info.name,
                    &mut Draw::new(seed << 32 | (number as u64) << 8 | kind as u64, dtype, 1),
                )
                .unwrap();
                if let Op::TriangularSolve { .. }
                | Op::Matrix(MatrixOp::Cholesky | MatrixOp::CholeskyOrNan) = case.op
                {
                    case.operands[0] = exact_like(&case.op, &case.operands[0]);
                }
                let (bound, shapes) = (
                    case.trace().unwrap(),
                    case.operands.iter().map(Tensor::shape).collect::<Vec<_>>(),
                );
                let has_open_size =
                    bound.program().instructions().iter().any(|step| !step.symbols().is_empty());
                let is_compared = !table::is_linalg(info.name)
                    || EXPORTED.iter().any(|part| info.name.contains(part));
                match export(&bound, &shapes) {
                    Err(Error::Export { what, .. })
                        if has_open_size
                            || what.starts_with("test.")
                            || info.name.ends_with(&what) && !is_compared => {}
                    // The program of this row has no output that could be NaN.
                    Err(Error::Check { output: None, .. }) if info.name.starts_with("check") => {}
                    Err(error) => panic!("{:?}: {error}", case.op),
                    Ok(text) if info.name == "check" => assert!(!text.contains("stablehlo.")),
                    // Matrices of small integers have ties and defects. `linalg.rs` has better ones.
                    Ok(_) if !is_compared && !shapes[0].contains(&0) => {}
                    Ok(text) => exports.push(Exported {
                        expected: cpu.run(bound.program(), &case.operands).unwrap().into_vec(),
                        name: format!("{:?}", case.op),
                        operands: case.operands,
                        // The zeros in a factor may have either sign.
                        ulps: if is_compared { case.ulps } else { 1.0 },
                        text,
                    }),
                }
            }
        }
    }
    exports
}

#[test]
fn an_export_is_imported_with_the_same_meaning() {
    let cpu = Runtime::new(CpuBackend::new());
    let run = |exported: &Exported| -> Outcome<_> {
        let bound = import(&exported.text)?;
        Ok(cpu
            .run(bound.program(), &[&exported.operands, bound.bindings().constants()].concat())?
            .into_vec())
    };
    let failures: Vec<_> = exports(0..5, DType::PRIMITIVES)
        .iter()
        .chain(&checks::exports())
        .chain(&linalg::exports())
        .filter_map(|exported| exported.failure(run(exported)))
        .collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

const RUN_IN_JAX: &str = r#"
import glob, os

# As JAX compiles its own programs. Otherwise XLA's minimum and maximum drop NaN.
os.environ["XLA_FLAGS"] = "--xla_cpu_enable_fast_min_max=false"
import jax, jax.extend, numpy as np

jax.config.update("jax_enable_x64", True)
# JAX loads LAPACK when it first needs it.
jax.jit(jax.numpy.linalg.qr).lower(np.eye(2))
backend = jax.extend.backend.get_backend("cpu")
for path in glob.glob("*.mlir"):
    try:
        executable = backend.compile_and_load(open(path).read(), backend.devices()[:1])
        inputs = [jax.device_put(x, backend.devices()[0]) for x in np.load(path + ".in").values()]
        np.savez(path + ".npz", *executable.execute(inputs))
    except Exception as error:
        open(path + ".error", "w").write(str(error))
"#;

#[test]
fn jax_compiles_an_export_and_agrees() {
    let folder = tempfile::tempdir().unwrap();
    let path = |number: usize, suffix: &str| folder.path().join(format!("{number}.mlir{suffix}"));
    let mut exports = exports(
        7..8,
        &[DType::Bool, DType::I32, DType::U8, DType::F16, DType::F64, DType::Complex32],
    );
    exports.extend(checks::exports().into_iter().chain(linalg::exports()));
    for (number, exported) in exports.iter().enumerate() {
        let names: Vec<_> = (0..exported.operands.len()).map(|i| i.to_string()).collect();
        let inputs: Vec<_> = names.iter().map(String::as_str).zip(&exported.operands).collect();
        tenloom_io::save_all(path(number, ".in"), &inputs, Format::Npz).unwrap();
        std::fs::write(path(number, ""), &exported.text).unwrap();
    }
    if !python::run("jax", RUN_IN_JAX, folder.path()) {
        return;
    }
    let results = |number| match std::fs::read_to_string(path(number, ".error")) {
        Ok(error) => Err(error.into()),
        Err(_) => {
            let mut file = ArrayFile::open(path(number, ".npz"))?.with_raw_bf16();
            file.names().to_vec().iter().map(|name| Ok(file.read(name)?)).collect()
        }
    };
    let failures: Vec<_> = exports
        .iter()
        .enumerate()
        .filter_map(|(number, exported)| exported.failure(results(number)))
        .collect();
    assert!(
        failures.is_empty(),
        "{} of {} differ:\n{}",
        failures.len(),
        exports.len(),
        failures.join("\n")
    );
}
