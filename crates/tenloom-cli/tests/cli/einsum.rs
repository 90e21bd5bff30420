use tenloom::Array;

use crate::command::Folder;
use crate::python;

/// Each case is subscripts and shapes; dtypes, orders and kinds of file take turns.
const CASES: &str = r#"
import numpy as np

random = np.random.default_rng(0)
cases = [
    ("ij,jk->ik", [(37, 300), (300, 41)]), ("ij,jk", [(2, 3), (3, 4)]), ("ba", [(2, 3)]), ("Bb,aB", [(2, 3), (4, 2)]),
    ("ii", [(3, 3)]), ("iji->ji", [(3, 2, 3)]), ("->", [()]), (",i->i", [(), (3,)]), (" i j , j -> i ", [(2, 3), (3,)]),
    ("...ij,...jk", [(5, 1, 2, 3), (4, 3, 2)]), ("i...j,j->...i", [(2, 3, 4, 5), (5,)]), ("ij,ij->j", [(1, 3), (4, 1)]),
    ("ij,jk->ik", [(2, 0), (0, 3)]), ("ij,jk->ik", [(0, 2), (2, 3)]), ("i,j,k->kji", [(2,), (3,), (4,)]),
    ("abcd,dbea,ec->", [(3, 4, 5, 6), (6, 4, 7, 3), (7, 5)]), ("aebf,dfce->abcd", [(9, 10, 11, 12), (13, 12, 14, 10)]),
]
dtypes = "f8 c16 f4 i8 c8 >f8 i2 b1 u1".split()

def operand(shape, dtype, order):
    parts = random.integers(-3, 4, (2, *shape))
    return np.array(parts[0] + 1j * parts[1] if "c" in dtype else parts[0]).astype(dtype, order=order)

runs = [(spec, [operand(shape, dtypes[(n + turn * (1 + i)) % 9], "CF"[(i + turn) % 2]) for i, shape in enumerate(shapes)])
        for turn in range(3) for n, (spec, shapes) in enumerate(cases)]
"#;

const WRITE: &str = r#"
with open("commands.txt", "w") as commands:
    for n, (spec, operands) in enumerate(runs):
        np.save(f"{n}.npy", operands[0])
        (np.savez if n % 2 else np.savez_compressed)(f"{n}.npz", *operands[1:])
        print("einsum", spec, f"{n}.npy", f"{n}.npz", "-o", f"{n}.out.npy", sep="|", file=commands)
"#;

const COMPARE: &str = r#"
for n, (spec, operands) in enumerate(runs):
    expected = np.asarray(np.einsum(spec, *operands))
    expected = expected.astype(expected.dtype.newbyteorder("="))
    np.testing.assert_array_equal(np.load(f"{n}.out.npy"), expected, spec, strict=True)
"#;

#[test]
fn results_equal_numpys() {
    let folder = Folder::new();
    if python::run("numpy", &[CASES, WRITE].concat(), folder.0.path()) {
        for command in
            std::fs::read_to_string(folder.0.path().join("commands.txt")).unwrap().lines()
        {
            folder.succeeds(&command.split('|').collect::<Vec<_>>());
        }
        python::run("numpy", &[CASES, COMPARE].concat(), folder.0.path());
    }
}

fn folder_with_matrices() -> Folder {
    let folder = Folder::new();
    tenloom::save(
        folder.0.path().join("m.npy"),
        &Array::from_vec([2, 2], vec![1, 1, 0, 1]).unwrap(),
    )
    .unwrap();
    tenloom::save(folder.0.path().join("v.npy"), &Array::ones([3]).unwrap()).unwrap();
    folder
}

#[test]
fn a_path_is_read_as_people_save_it() {
    let folder = folder_with_matrices();
    let utf16: Vec<_> =
        "\u{feff}[[1, 2], [0, 1]]".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for path in [
        &b"[[0,1],[0,1]]"[..],
        b"\xef\xbb\xbf[\"einsum_path\", [0, 1, 2]]\r\n",
        b"{\"path\": [[0,2],[0,1]]}",
        &utf16,
    ] {
        folder.write("path.json", path);
        let out = folder.succeeds(&[
            "einsum",
            "αβ,βγ,γδ",
            "m.npy",
            "m.npy",
            "m.npy",
            "--path",
            "path.json",
        ]);
        assert_eq!(out, "[[1 3]\n [0 1]]\n");
    }
}

#[test]
fn repeating_ends_with_a_line_of_json() {
    let out = folder_with_matrices().succeeds(&[
        "einsum",
        "ii",
        "m.npy",
        "--repeat",
        "3",
        "--threads",
        "3",
    ]);
    let (result, last) = out.trim_end().split_once('\n').unwrap();
    let timings: serde_json::Value = serde_json::from_str(last).unwrap();
    assert_eq!(result, "2");
    assert!(timings["prepare_seconds"].is_f64() && timings["best_seconds"].is_f64());
}

#[test]
fn bad_input_is_named_and_writes_nothing() {
    let folder = folder_with_matrices();
    folder.write("out.npy", "old");
    folder.write("short.json", "[[0, 5]]");
    folder.write("wrong.json", "[[0, -1]]");
    let fails = |arguments: &[&str], cause| {
        folder.fails(&[&["einsum", "-o", "out.npy"], arguments].concat(), cause)
    };
    fails(&["i-j", "m.npy"], "column");
    fails(
        &["ij,j", "m.npy", "v.npy"],
        "label 'j' is 2 in operand 0 (shape [2, 2]) but 3 in operand 1 (shape [3])",
    );
    fails(&["ij,j", "m.npy"], "name 2 operand(s), but 1 were given");
    fails(&["i", "absent.npy"], "absent.npy: ");
    fails(&["i", "short.json"], "short.json: this is not a .npy");
    fails(
        &["i,i", "v.npy", "v.npy", "--path", "short.json"],
        "short.json: einsum: step 0 of the path names position 5",
    );
    fails(
        &["i,i", "v.npy", "v.npy", "--path", "wrong.json"],
        "step 0 must be a list of positions, but is [0,-1]",
    );
    assert_eq!(std::fs::read(folder.0.path().join("out.npy")).unwrap(), b"old");
    for usage in [
        &["einsum", "i"][..],
        &["einsum", "i", "v.npy", "--threads", "0"],
        &["einsum", "i", "v.npy", "--repeat", "0"],
        &[],
    ] {
        assert_eq!(folder.run(usage).0, 2);
    }
}
