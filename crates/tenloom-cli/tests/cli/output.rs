//! Where results are written, and where they must not be.

use std::fs;
use std::process::Command;

use crate::binding::folder;
use crate::command::TENLOOM;

const NETWORK: &str = r#"{"inputs": [["i"], ["i"]], "output": [], "size_dict": {"i": 2}}"#;

#[test]
fn no_input_is_overwritten() {
    let folder = folder();
    let at = |name: &str| folder.0.path().join(name);
    folder.write("path", "[[0, 1]]");
    folder.write("network.svg", NETWORK);
    fs::hard_link(at("named.tl"), at("hard.npz")).unwrap();
    let mut rows = vec![
        ("run named.tl list.npz -o named.tl", "named.tl"),
        ("run named.tl list.npz -o hard.npz", "named.tl"),
        ("run named.tl x=list.npz:arr_0 b.npy -o ./list.npz", "list.npz"),
        ("einsum i b.npy -o b.npy", "b.npy"),
        ("einsum i,i list.npz --path path -o path", "path"),
        ("path network.svg --svg network.svg", "network.svg"),
    ];
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("b.npy", at("link.npy")).unwrap();
        rows.extend([
            ("einsum i b.npy -o link.npy", "b.npy"),
            ("einsum i link.npy -o b.npy", "link.npy"),
        ]);
    }
    for (command, input) in rows {
        let before = fs::read(at(input)).unwrap();
        folder.fails(&Vec::from_iter(command.split(' ')), &format!("overwrite the input {input}"));
        assert_eq!(fs::read(at(input)).unwrap(), before);
    }
}

#[test]
fn a_bad_output_is_refused_before_the_arrays_are_read() {
    let folder = folder();
    folder.write("none.mlir", "func.func @main() { return }");
    for (command, cause) in [
        (
            "einsum i absent.npy -o out.csv",
            "out.csv: the output's name must end in .npy or .npz or .safetensors",
        ),
        ("run absent.tl -o out.npy.gz", "must end in .npy"),
        ("path absent.json --svg out.png", "must end in .svg"),
        ("run none.mlir absent.npy -o out.npy", "a .npy holds one array, not 0"),
        ("einsum i absent.npy -o - --repeat 2", "--repeat would mix"),
        ("run named.tl absent.npy -o - --print", "--print would mix"),
        ("path absent.json --svg - --json", "--json would mix"),
    ] {
        folder.fails(&Vec::from_iter(command.split(' ')), cause);
    }
}

#[test]
fn a_dash_is_standard_output() {
    let folder = folder();
    folder.write("network.json", NETWORK);
    for (command, file) in [
        ("einsum i,i list.npz -o", "out.NPY"),
        ("run named.tl list.npz -o", "out.npz"),
        ("path network.json --svg", "out.svg"),
    ] {
        let words = Vec::from_iter(command.split(' '));
        folder.succeeds(&[&words[..], &[file]].concat());
        let piped =
            Command::new(TENLOOM).args(words).arg("-").current_dir(folder.0.path()).output();
        assert_eq!(piped.unwrap().stdout, fs::read(folder.0.path().join(file)).unwrap());
        assert!(!folder.0.path().join("-").exists());
    }
}
