//! Files as a release wrote them, which every later release must read. Add to `saved/`, but change nothing in it.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

use tenloom::ops::{BuiltInOnly, Op};
use tenloom::program::Program;
use tenloom::{
    Array, BoundProgram, Complex32, Network, Path, einsum, load, load_all, run, stablehlo,
};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const NO_INPUTS: [Array; 0] = [];

fn saved(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests", "saved", name].iter().collect()
}

/// The text as it was written, and as an editor on Windows saves it.
fn texts(name: &str) -> Outcome<[String; 2]> {
    let text = fs::read_to_string(saved(name))?;
    let edited = format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
    Ok([text, edited])
}

/// The results were saved with the program.
fn assert_gives(program: &BoundProgram, results: &str) -> Outcome {
    let (found, expected) = (run(program, NO_INPUTS)?, load_all(saved(results))?);
    assert_eq!(found.len(), expected.len());
    for (found, (name, expected)) in found.iter().zip(&expected) {
        assert_eq!((found.dtype(), found.shape()?), (expected.dtype(), expected.shape()?));
        let agrees = match found.dtype().real().size() {
            _ if !found.dtype().is_inexact() => found.equal(expected)?,
            4 => (found - expected).abs()?.less_equal(1e-6 * expected.abs()?)?,
            _ => (found - expected).abs()?.less_equal(1e-13 * (1.0 + expected.abs()?))?,
        };
        assert!(agrees.all(..)?.item::<bool>()?, "result {name} is {found}, not {expected}");
    }
    Ok(())
}

#[test]
fn array_files() -> Outcome {
    let matrix = load(saved("column_major.npy"))?;
    assert_eq!(matrix.shape()?, [3, 2]);
    assert_eq!(matrix.to_vec::<f64>()?, [0.0, 1.5, 0.5, 2.0, 1.0, 2.5]);
    for file in ["stored.npz", "deflated.npz", "arrays.safetensors"] {
        let (names, arrays): (Vec<_>, Vec<_>) = load_all(saved(file))?.into_iter().unzip();
        assert_eq!(names, ["counts", "ψ", "mask"]);
        assert!(arrays.iter().all(|array| array.shape().is_ok_and(|shape| shape == [2, 3])));
        assert_eq!(arrays[0].to_vec::<i64>()?, [0, 1, 2, 3, 4, 5]);
        let complex = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0].map(|re| Complex32::new(re, -1.0));
        assert_eq!(arrays[1].to_vec::<Complex32>()?, complex);
        assert_eq!(arrays[2].to_vec::<bool>()?, [false, false, false, true, true, true]);
    }
    Ok(())
}

#[test]
fn a_network_and_its_path() -> Outcome {
    for (network, path) in texts("network.json")?.iter().zip(&texts("path.json")?) {
        let (network, path) = (Network::from_json(network)?, Path::from_json(path)?);
        assert_eq!(path, Path::new([[2, 3], [0, 1], [0, 1]]).with_sliced(['b']));
        assert_eq!(network.shapes(), [[4, 4, 4]; 4]);
        let total = einsum(network.along(&path)?.subscripts(), vec![Array::ones([4, 4, 4])?; 4])?;
        assert_eq!(total.item::<f64>()?, 4_f64.powi(6));
    }
    Ok(())
}

/// The running sum of the rows' maxima of `X·Xᵀ·X`.
#[test]
fn a_program_and_its_export() -> Outcome {
    let x = Array::from_vec([2, 3], vec![1.0, 0.0, 2.0, 0.0, 3.0, 1.0])?;
    for (own, exported) in
        texts("running_maxima.tenloom")?.iter().zip(&texts("running_maxima.mlir")?)
    {
        for program in [BoundProgram::parse(own, &BuiltInOnly)?, stablehlo::import(exported)?] {
            assert_eq!(run(&program, [&x])?[0].to_vec::<f64>()?, [12.0, 42.0]);
        }
    }
    Ok(())
}

/// The results are the reference backend's.
#[test]
fn a_program_of_every_op() -> Outcome {
    fn collect(program: &Program, names: &mut HashSet<&str>) {
        for instruction in program.instructions() {
            names.insert(instruction.op().info().name);
            instruction.bodies().iter().for_each(|body| collect(body.program(), names));
        }
    }
    assert_gives(
        &BoundProgram::load(saved("every_op.tenloom"), &BuiltInOnly)?,
        "every_op.safetensors",
    )?;

    // An extension needs its own crate.
    let mut names = HashSet::from(["extension"]);
    for file in fs::read_dir(saved(""))? {
        if let Ok(bound) = BoundProgram::load(file?.path(), &BuiltInOnly) {
            collect(bound.program(), &mut names);
        }
    }
    let missing =
        Vec::from_iter(Op::catalog().map(|op| op.name).filter(|name| !names.contains(name)));
    assert!(missing.is_empty(), "no saved program has {missing:?}");
    Ok(())
}

#[cfg(feature = "linalg")]
#[test]
fn a_program_of_linear_algebra() -> Outcome {
    let program = BoundProgram::load(saved("linalg.tenloom"), &tenloom::linalg::LinalgOps)?;
    assert_gives(&program, "linalg.npz")?;

    // The first file names the ops as extensions, and this one as they are written now.
    let current = BoundProgram::load(saved("linalg_ops.tenloom"), &BuiltInOnly)?;
    assert_eq!(current.program(), program.program());
    Ok(())
}

#[cfg(feature = "linalg")]
#[test]
fn a_program_of_the_ops_in_derivatives_of_linear_algebra() -> Outcome {
    let text = fs::read_to_string(saved("linalg_derivative_ops.tenloom"))?;
    let program = BoundProgram::parse(&text, &BuiltInOnly)?;
    let gaps = Array::from_vec([2, 2], vec![0.0, 2.0, 2.0, 0.0])?;
    let change = Array::from_vec([2, 2], vec![1.0, 2.0, 3.0, 5.0])?;
    let results = run(&program, [gaps, change, Array::ones([1, 1])?])?;
    let found = results.iter().map(Array::to_vec::<f64>).collect::<Result<Vec<_>, _>>()?;
    let (product, quotient, skew) =
        ([6.0, 10.0, 2.0, 4.0], [0.0, 1.0, 1.5, 0.0], [0.0, -0.25, 0.25, 0.0]);
    assert_eq!(found, [&[4.0][..], &product, &quotient, &[1.0; 4], &[0.0], &skew, &skew]);

    let as_extensions = [
        ("check_hermitian(%0)", "%0", "check_hermitian"),
        ("matrix_scale(%1)", "%1", "unit"),
        ("check_right_side(%1)", "%1", "right_side"),
        ("absorbing_matmul(%0, %4)", "%0, %4", "absorbing_product"),
        ("divide_by_gaps(%0, %2, %1, basis=\"orthonormal\")", "%0, %2, %1", "turn"),
        ("eig_divide_by_gaps_transposed(%1, %2, %0, %7)", "%1, %2, %0, %7", "eig.turn_back"),
        ("divide_by_gaps_transposed(%0, %2, %0, %1)", "%0, %2, %0, %1", "turn_back"),
        ("qr_divide_by_gaps_transposed(%0, %2, %1, %1)", "%0, %2, %1, %1", "qr.turn_back"),
        ("qr_derivative(%9, %9)", "%9", "qr.derivative"),
        ("lu_derivative(%10, %10)", "%10", "lu.derivative"),
        ("eig_derivative(%11, %11)", "%11", "eig.derivative"),
        ("full_svd_derivative(%2, %12)", "%2, %12", "extra_vectors_change"),
    ];
    let earlier = as_extensions.iter().fold(text, |text, (op, operands, name)| {
        assert!(text.contains(op));
        let identity = format!("tenloom.linalg.{name}.v1");
        text.replace(op, &format!("extension({operands}, identity={identity:?}, parameters=\"\")"))
    });
    assert_eq!(BoundProgram::parse(&earlier, &BuiltInOnly)?.program(), program.program());
    let unknown = BoundProgram::parse(&earlier.replace("unit.v1", "unit.v2"), &BuiltInOnly);
    assert!(unknown.unwrap_err().to_string().contains("does not know the extension op"));
    Ok(())
}

#[cfg(feature = "linalg")]
#[test]
fn a_program_of_schur_forms_and_leading_vectors() -> Outcome {
    let program = BoundProgram::load(saved("schur.tenloom"), &BuiltInOnly)?;
    let diagonal = |values: [f64; 2]| Array::from_vec([2], values.into())?.embed_diagonal();
    let results = run(&program, [diagonal([1.0, 4.0])?, Array::from_vec([2], vec![1.0, 0.0])?])?;
    let (second, descending) =
        (Array::from_vec([2, 1], vec![0.0, 1.0])?, Array::from_vec([2], vec![4.0, 1.0])?);
    let mut expected = [[4.0, 1.0], [1.0, 2.0], [0.5, 1.0], [0.0, 4_f64.ln()], [1.0, 1.0]]
        .map(diagonal)
        .into_iter()
        .collect::<Result<Vec<_>, _>>()?;
    expected.extend([second.clone(), descending.clone(), second, descending]);
    for (found, expected) in results.into_iter().zip(expected) {
        assert!((&found - expected).norm(..)?.item::<f64>()? < 1e-14, "{found}");
    }
    Ok(())
}

/// The blocks are `[2]` and `[[3, 1], [0, 3]]`.
#[cfg(feature = "linalg")]
#[test]
fn a_program_of_grouped_ops() -> Outcome {
    let program = BoundProgram::load(saved("grouped.tenloom"), &BuiltInOnly)?;
    let (blocks, cube) = ([2.0, 3.0, 1.0, 0.0, 3.0], 3_f64.exp());
    let expected = [
        &[3.0, 0.0, 1.0, 3.0, 0.0, -2.0][..],
        &[4.0, 10.0, 3.0, 3.0, 9.0],
        &blocks,
        &[2.0, 19_f64.sqrt()],
        &[2.0, 3.5, 2.5],
        &[2_f64.exp(), cube, cube, 0.0, cube],
    ];
    for (found, expected) in
        run(&program, [Array::from_vec([5], blocks.into())?])?.iter().zip(expected)
    {
        let expected = Array::from_vec([expected.len()], expected.into())?;
        assert!((found - expected).norm(..)?.item::<f64>()? < 1e-13, "{found}");
    }
    Ok(())
}

#[test]
fn a_program_of_statistics() -> Outcome {
    let results = run(&BoundProgram::load(saved("statistics.tenloom"), &BuiltInOnly)?, NO_INPUTS)?;
    let found = results.iter().map(Array::to_vec::<f64>).collect::<Result<Vec<_>, _>>()?;
    let roots = [12.5, 0.5].map(f64::sqrt);
    assert_eq!(found, [&[-0.5, 0.5][..], &[12.5, 0.5], &roots, &[5.0, 1.0], &[6.0, 0.0, 0.0, 5.0]]);
    Ok(())
}

/// `low_rank` and `hermitian_function`, which in this file hold their own terms for the coupling.
#[cfg(feature = "linalg")]
#[test]
fn a_program_of_matrix_functions_can_be_differentiated() -> Outcome {
    use tenloom::linalg::LinalgOps;

    let program = BoundProgram::load(saved("matrix_functions.tenloom"), &LinalgOps)?;
    for values in [[2.0, 2.0, 1.0], [2.0, 2.0 + 1e-9, 0.0], [3.0, 2.0, 1.0]] {
        let a = Array::from_vec([3], values.to_vec())?.embed_diagonal()?;
        tenloom::check_gradients(|a: Array| run(&program, [a]), a)?;
    }
    Ok(())
}
