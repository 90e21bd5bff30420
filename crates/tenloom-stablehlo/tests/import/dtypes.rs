//! Ops whose result has another dtype than their operands.

use tenloom_stablehlo::import;

use crate::results;

fn constant(name: &str, elements: &str, of: &str) -> String {
    format!("%{name} = stablehlo.constant dense<{elements}> : tensor<{of}>\n")
}

fn main_of(body: &str, result: &str) -> String {
    format!("func.func @main() -> tensor<{result}> {{ {body}\n return %y : tensor<{result}> }}")
}

fn region(op: &str, of: &str) -> String {
    format!(
        "{{ ^bb0(%a: tensor<{of}>, %b: tensor<{of}>):
           %c = {op} : (tensor<{of}>, tensor<{of}>) -> tensor<{}>
           stablehlo.return %c : tensor<{of}> }}",
        if op.contains("compare") { "i1" } else { of }
    )
}

#[test]
fn a_product_is_converted_only_once_it_is_summed() {
    for (left, right, from, to, expected) in [
        ("[70000.0, 1.0]", "[0.001, 1.0]", "f32", "f16", 71.0),
        ("[1.0e30, 1.0]", "[0.0, 2.0]", "bf16", "f16", 2.0),
        ("[1025.0, 1024.0]", "[1.0, -1.0]", "f16", "bf16", 1.0),
        ("[1.0e300, 1.0]", "[1.0e-300, 1.0]", "f64", "f32", 2.0),
        ("[0.5, 1.5]", "[4.0, 2.0]", "f32", "i32", 5.0),
        ("[2048.0, 1.0]", "[1.0, 1.0]", "f16", "i16", 2049.0),
        ("[16777217, 16777216]", "[1, -1]", "i32", "f32", 1.0),
        ("[100, 100]", "[100, -1]", "i8", "i32", 9900.0),
        ("[1, 1]", "[1, -1]", "i32", "i1", 0.0),
        ("[true, true]", "[true, true]", "i1", "i8", 2.0),
        ("[(0.0, 2.0), (1.0, 0.0)]", "[(0.0, 3.0), (1.0, 0.0)]", "complex<f32>", "f32", -5.0),
    ] {
        let of = format!("2x{from}");
        let body = format!(
            "{}{}%y = stablehlo.dot_general %l, %r, contracting_dims = [0] x [0]
               : (tensor<{of}>, tensor<{of}>) -> tensor<{to}>",
            constant("l", left, &of),
            constant("r", right, &of)
        );
        assert_eq!(results(&main_of(&body, to), &[]), [[expected]], "{from} to {to}");
    }
}

/// Each op with a combining region, on three elements of 100, and its result if the region adds.
fn combining(from: &str, to: &str, op: &str) -> [(String, Vec<f64>); 4] {
    let (combine, select) = (region(op, to), region("stablehlo.compare GE, %a, %b", from));
    let (x, zero) = (format!("tensor<3x{from}>"), format!("tensor<{from}>"));
    let constants = constant("x", "100", &format!("3x{from}"))
        + &constant("zero", "0", from)
        + &constant("at", "[[1], [1], [2]]", "3x1xi32");
    let numbers =
        "inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1";
    let three = "window_dimensions = array<i64: 3>, padding = dense<[[1, 1]]> : tensor<1x2xi64>";
    [
        (format!("reduce\"(%x, %zero) ({combine}) {{dimensions = array<i64: 0>}} : ({x}, {zero})"), vec![300.0]),
        (format!("reduce_window\"(%x, %zero) ({combine}) {{{three}}} : ({x}, {zero})"), vec![200.0, 300.0, 200.0]),
        (
            format!(
                "scatter\"(%x, %at, %x) ({combine}) {{scatter_dimension_numbers = #stablehlo.scatter<{numbers}>}}
                   : ({x}, tensor<3x1xi32>, {x})"
            ),
            vec![100.0, 300.0, 200.0],
        ),
        (
            format!("select_and_scatter\"(%x, %x, %zero) ({select}, {combine}) {{{three}}} : ({x}, {x}, {zero})"),
            vec![200.0, 100.0, 0.0],
        ),
    ]
    .map(|(call, expected)| {
        let result = if expected.len() == 1 { to.into() } else { format!("3x{to}") };
        (main_of(&format!("{constants}%y = \"stablehlo.{call} -> tensor<{result}>"), &result), expected)
    })
}

#[test]
fn a_wider_region_computes_in_its_own_dtype() {
    // Only the first is recognised as a sum.
    for op in ["stablehlo.add %a, %b", "func.call @sum(%a, %b)"] {
        for (from, to) in [("i8", "i32"), ("ui8", "i16"), ("f16", "f64")] {
            let sum = format!(
                "func.func @sum(%a: tensor<{to}>, %b: tensor<{to}>) -> tensor<{to}> {{
                   %c = stablehlo.add %a, %b : tensor<{to}> return %c : tensor<{to}> }}"
            );
            for (text, expected) in combining(from, to, op) {
                assert_eq!(results(&(text.clone() + &sum), &[]), [expected], "{text}");
            }
        }
    }
}

#[test]
fn a_region_that_would_round_its_operands_is_refused() {
    for (from, to) in [("f32", "f16"), ("f32", "i32"), ("i32", "i8")] {
        for (text, _) in combining(from, to, "stablehlo.add %a, %b") {
            let message = import(&text).unwrap_err().to_string();
            assert!(message.contains(&format!("a region of {to} cannot take {from}")), "{message}");
        }
    }
}
