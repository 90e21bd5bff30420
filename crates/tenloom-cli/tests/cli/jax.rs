//! Programs that use JAX's libraries, and the arrays that JAX takes.

use tenloom::{Array, DType, load, save};

use crate::command::Folder;
use crate::python;

const LIBRARY: &str = include_str!("jax_library.py");

#[test]
fn convolutions_transforms_and_factorisations_agree_with_jax() {
    let folder = Folder::new();
    if !python::run("jax", &format!("{LIBRARY}\nwrite()"), folder.0.path()) {
        return;
    }
    let entries = std::fs::read_dir(folder.0.path()).unwrap();
    let files =
        Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    for stem in files.iter().filter_map(|file| file.strip_suffix(".mlir")) {
        let name = stem.split('.').next().unwrap();
        let [program, inputs, outputs] =
            [format!("{stem}.mlir"), format!("{name}.npz"), format!("{stem}.npz")];
        let gradient =
            if ["energy", "likelihood"].contains(&name) { &["--grad", "0"][..] } else { &[] };
        folder.succeeds(&[&["run", &program, &inputs, "-o", &outputs], gradient].concat());
    }
    python::run("jax", &format!("{LIBRARY}\ncompare()"), folder.0.path());
}

#[test]
fn an_export_with_symbolic_sizes_runs_at_each() {
    let (folder, script) = (Folder::new(), include_str!("jax_symbolic.py"));
    if !python::run("jax", &format!("{script}\nwrite()"), folder.0.path()) {
        return;
    }
    for name in ["rearranging", "reducing", "images"] {
        for stem in (0..3).map(|number| format!("{name}.{number}")) {
            let [program, inputs, outputs] =
                [format!("{name}.mlir"), format!("{stem}.npz"), format!("{stem}.out.npz")];
            folder.succeeds(&["run", &program, &inputs, "-o", &outputs]);
        }
    }
    python::run("jax", &format!("{script}\ncompare()"), folder.0.path());
    folder.fails(&["run", "rearranging.mlir", "odd.npz"], "5");
}

/// A folder with `f.mlir`, which converts two elements to `f64`.
fn taking(element: &str) -> Folder {
    let (folder, of) = (Folder::new(), format!("tensor<2x{element}>"));
    let text = format!(
        "func.func @main(%x: {of}) -> tensor<2xf64> {{
           %y = stablehlo.convert %x : ({of}) -> tensor<2xf64>
           return %y : tensor<2xf64>
         }}"
    );
    std::fs::write(folder.0.path().join("f.mlir"), text).unwrap();
    folder
}

fn store(folder: &Folder, x: tenloom::Result<Array>) {
    save(folder.0.path().join("x.npy"), &x.unwrap()).unwrap();
}

fn converted(folder: &Folder) -> Vec<f64> {
    folder.succeeds(&["run", "f.mlir", "x.npy", "-o", "y.npy"]);
    load(folder.0.path().join("y.npy")).unwrap().to_vec().unwrap()
}

#[test]
fn wide_inputs_are_narrowed_as_jax_does() {
    let folder = taking("f32");
    store(&folder, Array::from_vec([2], vec![0.1, 1e300]));
    assert_eq!(converted(&folder), [f64::from(0.1_f32), f64::INFINITY]);
    store(&folder, Array::arange(2));
    folder.fails(&["run", "f.mlir", "x.npy"], "must be f32[2], not i64[2]");

    let folder = taking("i32");
    store(&folder, Array::from_vec([2], vec![-(1_i64 << 31), 7]));
    assert_eq!(converted(&folder), [-2147483648.0, 7.0]);
    store(&folder, Array::from_vec([2], vec![7, 1_i64 << 31]));
    folder.fails(
        &["run", "f.mlir", "x.npy"],
        "x.npy: its input has i32, which cannot hold 2147483648",
    );
}

#[test]
fn raw_pairs_of_bytes_are_bf16_only_where_the_program_says_so() {
    let with_raw_bytes = |element| {
        let (folder, x) = (taking(element), Array::from_vec([2], vec![1.5, -3.0]).unwrap());
        store(&folder, x.astype(DType::BF16).and_then(|x| x.bitcast(DType::U16)));
        let path = folder.0.path().join("x.npy");
        let mut bytes = std::fs::read(&path).unwrap();
        let kind = bytes.windows(3).position(|descriptor| descriptor == b"<u2").unwrap() + 1;
        bytes[kind] = b'V';
        std::fs::write(path, bytes).unwrap();
        folder
    };
    assert_eq!(converted(&with_raw_bytes("bf16")), [1.5, -3.0]);
    with_raw_bytes("f16").fails(&["run", "f.mlir", "x.npy"], "raw-byte");
}

#[test]
fn a_dropped_argument_and_bytecode_are_explained() {
    let folder = taking("f64");
    store(&folder, Array::ones([2]));
    folder.fails(&["run", "f.mlir", "x.npy", "x.npy"], "keep_unused=True");
    std::fs::write(folder.0.path().join("f.mlirbc"), b"ML\xefR\x0dStableHLO\0").unwrap();
    folder.fails(&["run", "f.mlirbc", "x.npy"], "as_text()");
}
