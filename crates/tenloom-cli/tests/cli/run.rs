use tenloom::{Array, DType, Input, trace};

use crate::command::Folder;
use crate::python;

const JAX: &str = include_str!("jax.py");

#[test]
fn functions_of_jax_agree_in_every_printed_form() {
    let folder = Folder::new();
    if !python::run("jax, safetensors", &format!("{JAX}\nwrite()"), folder.0.path()) {
        return;
    }
    let files: Vec<_> = std::fs::read_dir(folder.0.path())
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    for stem in files.iter().filter_map(|file| file.strip_suffix(".mlir")) {
        let name = stem.split('.').next().unwrap();
        folder.succeeds(&[
            "run",
            &format!("{stem}.mlir"),
            &format!("{name}.npz"),
            "-o",
            &format!("{stem}.npz"),
        ]);
    }
    python::run("jax", &format!("{JAX}\ncompare()"), folder.0.path());

    let natives = [
        ("countdown", "scan"),
        ("pendulum", "scan"),
        ("branches", "argmax"),
        ("branches", "scatter_mul"),
        ("running", "cumsum"),
        ("running", "cummax"),
        ("ordering", "argmin"),
        ("indexing", "scatter_max"),
    ];
    for (name, op) in natives {
        let program = folder.succeeds(&["run", &format!("{name}.pretty.mlir"), "--print"]);
        assert!(
            program.contains(&format!("= {op}(")) && !program.contains("= while("),
            "{name} has no {op}"
        );
    }
    assert!(
        !folder
            .succeeds(&["run", "pendulum.pretty.mlir", "--print"])
            .contains("dynamic_update_slice")
    );
    // A comparator that was not understood would take a loop.
    for name in ["ordering", "complex_ordering"] {
        let program = folder.succeeds(&["run", &format!("{name}.pretty.mlir"), "--print"]);
        assert!(!program.contains("= scan("));
    }

    // Python's safetensors stores k before q.
    for form in ["located", "generic"] {
        let program = format!("attention_f32.{form}");
        folder.succeeds(&[
            "run",
            &format!("{program}.mlir"),
            "named.safetensors",
            "-o",
            "named.npz",
        ]);
        assert_eq!(
            folder.succeeds(&["show", "named.npz"]),
            folder.succeeds(&["show", &format!("{program}.npz")])
        );
    }
    folder.fails(&["run", "attention_f32.pretty.mlir", "named.safetensors"], "named.safetensors:q");
}

#[test]
fn a_saved_program_runs_and_prints() {
    let folder = Folder::new();
    let program =
        trace([Input::of_rank(DType::I64, 1)], |x: Array| Ok((x.cumsum(0)?, x.max(..)?))).unwrap();
    program.save(folder.0.path().join("sums.txt")).unwrap();
    for (name, length) in [("x.npy", 4), ("empty.npy", 0)] {
        tenloom::save(folder.0.path().join(name), &Array::arange(length).unwrap()).unwrap();
    }
    assert_eq!(
        folder.succeeds(&["run", "sums.txt", "x.npy"]),
        "arr_0: i64[4] [0 1 3 6]\narr_1: i64[] 3\n"
    );
    assert_eq!(folder.succeeds(&["run", "sums.txt", "--print"]), program.to_text().unwrap());
    folder.succeeds(&["run", "sums.txt", "x.npy", "-o", "out.npz"]);
    assert_eq!(
        folder.succeeds(&["show", "out.npz"]),
        "arr_0: i64[4]\n[0 1 3 6]\narr_1: i64[]\n3\n"
    );

    folder.fails(&["run", "sums.txt"], "takes 1 input(s), but 0 were given");
    tenloom::save(folder.0.path().join("real.npy"), &Array::ones([7]).unwrap()).unwrap();
    folder.fails(&["run", "sums.txt", "real.npy"], "input 0 must be i64[x0.0], not f64[7]");
    folder.fails(&["run", "sums.txt", "empty.npy"], "must not be empty");
    folder.fails(&["run", "x.npy"], "x.npy: this is not a text file");
    folder.fails(&["show", "sums.txt"], "sums.txt: this is not a .npy");
}

#[test]
fn every_test_of_a_file_runs_and_a_failed_check_is_an_error() {
    let test = |check: &str| {
        format!(
            "func.func @test() {{\n  %x = stablehlo.constant dense<[1.0, 2.0]> : tensor<2xf32>\n  {check}\n  func.return\n}}\n"
        )
    };
    let close = |to: &str, how: &str| {
        format!(
            "%y = stablehlo.constant dense<[1.0, {to}]> : tensor<2xf32> {how} : tensor<2xf32>, tensor<2xf32>"
        )
    };
    let rows = [
        ("check.expect_eq_const %x, dense<[1.0, 2.0000002]> : tensor<2xf32>".to_owned(), false),
        ("check.expect_almost_eq_const %x, dense<[1.0, 2.00005]> : tensor<2xf32>".into(), true),
        ("check.expect_almost_eq_const %x, dense<[1.0, 2.001]> : tensor<2xf32>".into(), false),
        ("check.expect_almost_eq_const %x, dense<[1.0, 2.001]> : tensor<2xf32> {tolerance = 0.1 : f64}".into(), true),
        (close("0x40000002", "check.expect_close %x, %y, max_ulp_difference = 2"), true),
        (close("0x40000003", "check.expect_close %x, %y, max_ulp_difference = 2"), false),
        (close("0x7FC00000", "check.expect_close %x, %y, max_ulp_difference = 9999999999"), false),
    ];
    let folder = Folder::new();
    for (check, passes) in rows {
        folder.write(
            "tests.mlir",
            format!("\u{feff}{}// -----\n{}", test(""), test(&check)).replace('\n', "\r\n"),
        );
        if passes {
            folder.succeeds(&["run", "tests.mlir"]);
        } else {
            folder.fails(&["run", "tests.mlir"], "failed: element 1 is 2.0, but");
        }
    }
}

#[test]
fn grad_gives_the_gradients_of_the_chosen_inputs() {
    let folder = Folder::new();
    let inputs = [DType::F64, DType::I64, DType::F64].map(|dtype| Input::of_rank(dtype, 1));
    let weighted =
        trace(inputs.clone(), |[x, n, y]: [Array; 3]| (x * n * y.pow(2)?).sum(..)).unwrap();
    folder.write("f.tl", weighted.to_text().unwrap());
    folder
        .write("g.tl", trace(inputs, |[x, _, _]: [Array; 3]| x.exp()).unwrap().to_text().unwrap());
    let floats = |values: [f64; 2]| Array::from_vec([2], values.into()).unwrap();
    let arrays =
        [floats([1.0, 2.0]), Array::from_vec([2], vec![1_i64, 10]).unwrap(), floats([3.0, 4.0])];
    for (name, array) in ["x.npy", "n.npy", "y.npy"].into_iter().zip(&arrays) {
        tenloom::save(folder.0.path().join(name), array).unwrap();
    }
    let call = |program, chosen| ["run", program, "x.npy", "n.npy", "y.npy", "--grad", chosen];
    assert_eq!(
        folder.succeeds(&call("f.tl", "2,0")),
        "arr_0: f64[2] [  6.0 160.0]\narr_1: f64[2] [  9.0 160.0]\n"
    );
    folder.fails(&call("f.tl", "1"), "input 1 is i64[x1.0], and has no gradient");
    folder.fails(&call("f.tl", "3"), "there is no input 3");
    folder.fails(&call("g.tl", "0"), "one float of rank 0");
}
