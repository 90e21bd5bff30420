use crate::command::Folder;
use crate::python;

const WRITE: &str = r#"
import json, cotengra, numpy as np, opt_einsum

inputs, output, shapes, sizes = cotengra.utils.rand_equation(14, 4, n_out=2, n_hyper_in=1, d_max=4, seed=1)
spec = cotengra.utils.inputs_output_to_eq(inputs, output)
operands = [np.random.default_rng(n).normal(size=shape) for n, shape in enumerate(shapes)]
expected = opt_einsum.contract(spec, *operands)
theirs = cotengra.array_contract_tree(inputs, output, sizes, optimize="greedy", canonicalize=False).slice(target_slices=4)
json.dump({"inputs": inputs, "output": output, "size_dict": sizes}, open("network.json", "w"))
json.dump({"path": theirs.get_path(), "sliced": list(theirs.sliced_inds)}, open("theirs.json", "w"))
open("spec.txt", "w", encoding="utf-8").write(spec)
np.savez("operands.npz", *operands)
"#;

const COMPARE: &str = r#"
import xml.dom.minidom

whole, sliced = (json.load(open(name, encoding="utf-8")) for name in ["whole.json", "sliced.json"])
np.testing.assert_allclose(opt_einsum.contract(spec, *operands, optimize=[tuple(step) for step in whole["path"]]), expected)
tree = cotengra.ContractionTree.from_path(inputs, output, sizes, path=whole["path"])
np.testing.assert_allclose([whole["log2_cost"], whole["log2_size"]], np.log2([tree.contraction_cost(), tree.max_size()]))

tree = cotengra.ContractionTree.from_path(inputs, output, sizes, path=sliced["path"])
for label in sliced["sliced"]:
    tree.remove_ind_(label)
assert sliced["sliced"] and tree.max_size() <= 256 and whole["log2_cost"] <= sliced["log2_cost"] <= np.log2(tree.contraction_cost()) + 1e-9
for name in ["theirs", "sliced", "capped"]:
    np.testing.assert_allclose(np.load(name + ".npy"), expected, rtol=1e-10)
assert len(xml.dom.minidom.parse("tree.svg").getElementsByTagName("path")) == 2 * 13
"#;

#[test]
fn orders_go_to_and_from_opt_einsum_and_cotengra() {
    let folder = Folder::new();
    if !python::run("cotengra, opt_einsum", WRITE, folder.0.path()) {
        return;
    }
    folder.write(
        "whole.json",
        folder.succeeds(&["path", "network.json", "--json", "--svg", "tree.svg"]),
    );
    folder.write(
        "sliced.json",
        folder.succeeds(&[
            "path",
            "network.json",
            "--json",
            "--max-size",
            "2^8",
            "--time",
            "0.1",
            "--seed",
            "3",
        ]),
    );
    let spec = std::fs::read_to_string(folder.0.path().join("spec.txt")).unwrap();
    for [option, value, output] in [
        ["--path", "theirs.json", "theirs.npy"],
        ["--path", "sliced.json", "sliced.npy"],
        ["--max-size", "500", "capped.npy"],
    ] {
        folder.succeeds(&["einsum", &spec, "operands.npz", option, value, "-o", output]);
    }
    python::run("cotengra, opt_einsum", &[WRITE, COMPARE].concat(), folder.0.path());
}

#[test]
fn the_table_lists_the_costliest_steps_and_the_picture_escapes_labels() {
    let folder = Folder::new();
    let network = r#"{"inputs": [["i", "<&>"], ["<&>", "k"], ["k"]], "output": ["i"], "size_dict": {"i": 2, "<&>": 8, "k": 6}}"#;
    folder.write("chain.json", ["\u{feff}", network, "\r\n"].concat());
    let table = folder.succeeds(&["path", "chain.json", "--svg", "tree.svg"]);
    let words =
        Vec::from_iter(table.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")));
    assert_eq!(words[..3], ["tensors 3", "log2 cost 6.00", "log2 size 3.00"]);
    assert_eq!(words[5..], ["0 5.58 75.0% 5.6, 2.6 -> 3.0", "1 4.00 25.0% 4.0, 3.0 -> 1.0"]);
    let picture = std::fs::read_to_string(folder.0.path().join("tree.svg")).unwrap();
    assert!(picture.contains("&#60;&#38;&#62;") && !picture.contains("<&>"));

    let capped = |size| folder.succeeds(&["path", "chain.json", "--json", "--max-size", size]);
    assert_eq!([capped("0.4e1"), capped("1e6")], [capped("4"), capped("1000000")]);
    assert_ne!(capped("4"), capped("1000000"));

    folder.fails(&["path", "chain.json", "--svg", "absent/tree.svg"], "tree.svg");
    folder.write("bad.json", network.replace("6}", "\"six\"}"));
    folder.fails(&["path", "bad.json"], r#"bad.json: size_dict["k"] must be a whole number"#);
    for option in [
        "--time=-1",
        "--time=inf",
        "--max-size=0",
        "--max-size=2^64",
        "--max-size=1.5e0",
        "--max-size=1e20",
        "--max-size=-1e3",
    ] {
        assert_eq!(folder.run(&["path", "chain.json", option]).0, 2, "{option}");
    }
}
