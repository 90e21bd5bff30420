//! What a text computes, what its regions and loops become, and what is refused.

mod derivatives;
mod dtypes;
mod pooling;
mod sorting;

use tenloom_array::{Array, jit, run};
use tenloom_stablehlo::{Error, Problem, import};
use tenloom_tensor::DType;

/// The results of a text as `f64`s, which must be the same eagerly and under `jit`.
fn results(text: &str, inputs: &[Array]) -> Vec<Vec<f64>> {
    let program = import(text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    let function = |inputs: Vec<Array>| run(&program, inputs);
    let [eager, compiled] = [function(inputs.into()), jit(function).call(inputs.into())]
        .map(|outputs| Vec::from_iter(outputs.unwrap().iter().map(numbers)));
    assert_eq!(format!("{eager:?}"), format!("{compiled:?}"), "{text}");
    eager
}

fn numbers(x: &Array) -> Vec<f64> {
    x.astype(DType::F64).unwrap().to_vec().unwrap()
}

/// Whole numbers below `end`, which tie often.
fn draws(count: usize, end: f64, seed: i64) -> Vec<f64> {
    numbers(&(Array::uniform([count], DType::F64, seed).unwrap() * end).floor().unwrap())
}

fn tensor(shape: &[usize], element: &str) -> String {
    format!("tensor<{}{element}>", String::from_iter(shape.iter().map(|size| format!("{size}x"))))
}

#[test]
fn the_names_of_arguments_become_labels() {
    let pretty = |annotation: &str| {
        format!("func.func @main(%x: tensor<f32> {annotation}) {{ return }}\n#loc7 = loc(\"late\")")
    };
    let generic = r#""func.func"() <{arg_attrs = [{a.b = 1 : i4, jax.arg_info = "x"}], sym_name = "main"}> ({
        ^bb0(%x: tensor<f32>): "func.return"() : () -> () }) : () -> ()"#;
    for (text, label) in [
        (pretty(r#"loc("p['a'][0]")"#), Some("p['a'][0]")),
        (pretty(r#"loc("\CF\88\22\\")"#), Some("ψ\"\\")),
        (pretty(r#"loc("x"(#loc7))"#), Some("x")),
        (pretty("loc(#loc7)"), Some("late")),
        (pretty(r#"{jax.arg_info = "w", mhlo.sharding = "{replicated}"} loc(unknown)"#), Some("w")),
        (generic.into(), Some("x")),
        (pretty(r#"loc("model.py":3:7)"#), None),
        (pretty("loc(#loc8)"), None),
        (pretty(""), None),
    ] {
        let bound = import(&text).unwrap();
        let provenance = bound.program().provenance(bound.program().inputs()[0]).unwrap();
        assert_eq!(provenance.label(), label, "{text}");
    }
}

fn op_names(body: &str, result: &str) -> Vec<String> {
    let bound = import(&format!(
        "func.func @main(%x: tensor<4xf32>) -> {result} {{ {body} \n return %y : {result} }}"
    ))
    .unwrap();
    bound
        .program()
        .instructions()
        .iter()
        .map(|step| step.op().name().into())
        .filter(|name| name != "constant")
        .collect()
}

#[test]
fn a_loop_becomes_a_scan_only_if_it_is_counted() {
    let with = |start: &str, test: &str, limit: &str| {
        let body = format!(
            "%start = stablehlo.constant dense<{start}> : tensor<i8>
             %limit = stablehlo.constant dense<{limit}> : tensor<i8>
             %i, %y = stablehlo.while(%k = %start, %z = %x) : tensor<i8>, tensor<4xf32>
             cond {{
               %more = stablehlo.compare {test}, %k, %limit : (tensor<i8>, tensor<i8>) -> tensor<i1>
               stablehlo.return %more : tensor<i1>
             }} do {{
               %two = stablehlo.constant dense<2> : tensor<i8>
               %next = stablehlo.add %two, %k : tensor<i8>
               %sine = stablehlo.sine %z : tensor<4xf32>
               stablehlo.return %next, %sine : tensor<i8>, tensor<4xf32>
             }}"
        );
        op_names(&body, "tensor<4xf32>")
    };
    assert_eq!([with("1", "LT", "8"), with("9", "LE", "8"), with("0", "NE", "8")], [["scan"]; 3]);
    // The counter would wrap before it reaches the limit.
    assert_eq!([with("0", "LT", "127"), with("0", "NE", "7")], [["while"]; 2]);
}

#[test]
fn tuples_are_taken_apart_in_calls_loops_and_results() {
    let text = "
        func.func @main(%p: PAIR) -> tuple<ONE, PAIR> {
          %q = stablehlo.while(%s = %p) : PAIR cond {
            %n = stablehlo.get_tuple_element %s[0] : (PAIR) -> ONE
            %nine = stablehlo.constant dense<9.0> : ONE
            %more = stablehlo.compare LT, %n, %nine : (ONE, ONE) -> tensor<i1>
            stablehlo.return %more : tensor<i1>
          } do {
            %next = func.call @step(%s) : (PAIR) -> PAIR
            stablehlo.return %next : PAIR
          }
          %first = \"stablehlo.get_tuple_element\"(%p) {index = 0 : i32} : (PAIR) -> ONE
          %all = stablehlo.tuple %first, %q : tuple<ONE, PAIR>
          return %all : tuple<ONE, PAIR>
        }
        func.func @step(%s: PAIR) -> PAIR {
          %a = stablehlo.get_tuple_element %s[0] : (PAIR) -> ONE
          %inner = stablehlo.get_tuple_element %s[1] : (PAIR) -> tuple<ONE>
          %b = stablehlo.get_tuple_element %inner[0] : (tuple<ONE>) -> ONE
          %sum = stablehlo.add %a, %b : ONE
          %wrapped = stablehlo.tuple %sum : tuple<ONE>
          %next = stablehlo.tuple %b, %wrapped : PAIR
          return %next : PAIR
        }";
    let text = text.replace("PAIR", "tuple<ONE, tuple<ONE>>").replace("ONE", "tensor<f64>");
    let inputs = [1.0, 2.0].map(|x| Array::scalar(x).unwrap());
    assert_eq!(results(&text, &inputs), [[1.0], [13.0], [21.0]]);
}

fn refusal(text: &str) -> String {
    import(text).unwrap_err().to_string()
}

#[test]
fn what_is_wrong_is_named_with_its_place() {
    let rows = [
        (
            "%y = stablehlo.fft %x, type = FFT, length = [4] : (tensor<4xf32>) -> tensor<4xf32>",
            "line 2, column 8: stablehlo.fft: fft: ",
        ),
        (
            "%y = stablehlo.convolution(%x, %x) dim_numbers = [b, f]x[i, 0]->[b, f]",
            "stablehlo.convolution: expected an axis `o` before this",
        ),
        (
            "%y = \"stablehlo.rng\"(%x) : (tensor<4xf32>) -> tensor<4xf32>",
            "line 2, column 8: stablehlo.rng: this op is not supported",
        ),
        (
            "%y = stablehlo.custom_call @lapack_sgetrf(%x) {layouts = [dense<0> : tensor<1xindex>]} : (tensor<4xf32>) -> tensor<4xf32>",
            "the target @lapack_sgetrf is not supported",
        ),
        (
            "%y = stablehlo.convert %x : (tensor<4xf32>) -> tensor<4xf4E2M1FN>",
            "column 50: stablehlo.convert: the element type `f4E2M1FN` is not supported",
        ),
        (
            "stablehlo.custom_call @xla_ffi_python_cpu_callback(%x) : (tensor<4xf32>) -> ()",
            "calls back into Python, as jax.debug.print",
        ),
        (
            "%t = stablehlo.create_token : !stablehlo.token",
            "stablehlo.create_token: this op is not supported",
        ),
        (
            "%y = stablehlo.custom_call @cusolver_getrf_ffi(%x) : (tensor<4xf32>) -> tensor<4xf32>",
            "lower the function for the CPU",
        ),
        (
            "%y = stablehlo.get_tuple_element %x[0] : (tensor<4xf32>) -> tensor<4xf32>",
            "the tuple has no such element",
        ),
        ("%y = stablehlo.abs %x : tensor<*xf32>", "unknown rank is not supported"),
        ("%y, %w = stablehlo.abs %x : tensor<4xf32>", "a name for each result"),
        ("%x = stablehlo.abs %x : tensor<4xf32>", "name is taken"),
        ("%y = stablehlo.abs %z : tensor<4xf32>", "stablehlo.abs: %z is not defined"),
        ("%y = stablehlo.abs %x : tensor<5xf32>", "the types are [f32[4]], but must be [f32[5]]"),
        (
            "%y = stablehlo.reverse %x, dims = [1] : tensor<4xf32>",
            "stablehlo.reverse: reverse: [1] must be distinct axes below 1",
        ),
        (
            "%y = stablehlo.constant dense<[[1.0, 2.0], [3.0]]> : tensor<2x2xf32>",
            "the elements do not fit",
        ),
        (
            "%y = stablehlo.constant dense<\"0x0000\"> : tensor<1000000000000xf32>",
            "the elements do not fit",
        ),
        ("%y = stablehlo.constant dense<256> : tensor<ui8>", "expected a value of u8"),
    ];
    for (line, expected) in rows {
        let message = refusal(&format!(
            "func.func @main(%x: tensor<4xf32>) {{\r\n  {line}\r\n  return\r\n}}"
        ));
        assert!(message.contains(expected), "{message}");
    }
    assert_eq!(refusal(""), "there is no function @main");
}

fn problem(text: &str) -> Problem {
    match import(text).unwrap_err() {
        Error::Parse { problem, .. } => *problem,
        error => panic!("{error}"),
    }
}

#[test]
fn nesting_and_growth_are_limited() {
    let branches = |depth: usize| {
        let (open, close) = (
            "\"stablehlo.if\"(%p) ({ ",
            "stablehlo.return }, { stablehlo.return }) : (tensor<i1>) -> () ",
        );
        format!(
            "func.func @main(%p: tensor<i1>) {{ {}{} return }}",
            open.repeat(depth),
            close.repeat(depth)
        )
    };
    assert!(import(&branches(63)).is_ok());
    assert!(matches!(problem(&branches(100_000)), Problem::TooDeep));
    assert!(matches!(problem(&format!("#alias = {}", "[".repeat(100_000))), Problem::TooDeep));
    assert!(matches!(
        problem("func.func @main() { call @main() : () -> () return }"),
        Problem::TooDeep
    ));

    let twice = |i: usize| {
        format!(
            "func.func @f{i}() {{ call @f{0}() : () -> () call @f{0}() : () -> () return }}\n",
            i + 1
        )
    };
    assert!(matches!(
        problem(&((0..50).map(twice).collect::<String>() + "func.func @f50() { return }")),
        Problem::TooLarge { .. }
    ));
}
