use std::fs;

use serde_json::Value;
use tenloom_einsum::{Network, Path};

use crate::replay::Plain;
use crate::{by_cost, checked};

#[test]
fn labels_are_strings_or_integers_and_other_fields_are_ignored() {
    let text = r#"{"name": 1, "inputs": [["a b", 7], [7, "\""], "c"], "output": ["a b"], "size_dict": {"a b": 2, "7": 3, "\"": 4, "c": 5}}"#;
    let network = Network::from_json(text).unwrap();
    assert_eq!(network.shapes(), [vec![2, 3], vec![3, 4], vec![5]]);
    assert_eq!(Network::from_json(&network.to_json()).unwrap().subscripts(), network.subscripts());
}

#[test]
fn a_malformed_file_names_the_field() {
    for (text, cause) in [
        ("{", "not JSON"),
        ("[]", "a network must be an object"),
        (r#"{"inputs": [["a"]], "output": []}"#, "size_dict must be an object, but is missing"),
        (r#"{"inputs": [], "output": [], "size_dict": {}}"#, "inputs must be"),
        (r#"{"inputs": [[], 3], "output": [], "size_dict": {}}"#, "inputs[1] must be"),
        (
            r#"{"inputs": [["a", null]], "output": [], "size_dict": {"a": 2}}"#,
            "inputs[0][1] must be",
        ),
        (r#"{"inputs": [["a"]], "size_dict": {"a": 2}}"#, "output must be"),
        (r#"{"inputs": [["a"]], "output": ["b"], "size_dict": {"a": 2}}"#, r#"output label "b""#),
        (r#"{"inputs": [["a"]], "output": [], "size_dict": {}}"#, r#"size_dict["a"] must be"#),
        (
            r#"{"inputs": [["a"]], "output": [], "size_dict": {"a": -2}}"#,
            r#"size_dict["a"] must be a whole number, but is -2"#,
        ),
    ] {
        let message = Network::from_json(text).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    let message =
        Path::from_json(r#"{"path": [[0, 1]], "sliced": [1.5]}"#).unwrap_err().to_string();
    assert!(message.contains("sliced[0]"), "{message}");
}

/// With the lowest log2 cost that is published for each. The default effort is a twentieth of what those had.
#[test]
fn outside_networks_come_near_the_best_known_costs() {
    let folder =
        std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/networks");
    for (name, known) in [
        ("cubic_6x6x10", 53.05),
        ("mps_mpo_L100_chi64_D5", 26.49),
        ("randreg_200_3_a", 39.25),
        ("sycamore_n53_m20", 59.92),
        ("dbn_13", 28.03),
        ("qc_qft_27", 29.62),
        ("surfacecode_d13", 31.07),
    ] {
        let Ok(text) = fs::read_to_string(folder.join(name).with_extension("json")) else {
            return eprintln!("skipped: there is no ../shared/data/networks");
        };
        let file: Value = serde_json::from_str(&text).unwrap();
        let label = |label: &Value| label.as_str().map_or_else(|| label.to_string(), Into::into);
        let labels = |list: &Value| list.as_array().unwrap().iter().map(label).collect();
        let plain = Plain {
            inputs: file["inputs"].as_array().unwrap().iter().map(labels).collect(),
            output: labels(&file["output"]),
            sizes: serde_json::from_value(file["size_dict"].clone()).unwrap(),
        };
        let cost = checked(&(Network::from_json(&text).unwrap(), plain), by_cost()).log2_cost();
        assert!(cost < known + 1.5, "{name}: {cost}");
    }
}
