//! Inputs past each limit, with 1 GiB of address space.

use std::process::Command;

use crate::command::{Folder, TENLOOM};

const PAST_A_LIST: usize = (1 << 20) + 1;

fn half_a_list() -> String {
    format!("[{}0]", "0,".repeat(PAST_A_LIST / 2))
}

fn calls_that_double(of: &str) -> String {
    let function = |name: &str, body: &str| {
        format!("func.func @{name}(%x: {of}) -> {of} {{ {body} return %y : {of} }}\n")
    };
    let call =
        |level: usize, argument: &str| format!("call @f{level}({argument}) : ({of}) -> {of}");
    let twice = |level: usize| {
        function(
            &format!("f{level}"),
            &format!("%t = {} %y = {}", call(level + 1, "%x"), call(level + 1, "%t")),
        )
    };
    let ends = [
        function("main", &format!("%y = {}", call(0, "%x"))),
        function("f30", &format!("%y = stablehlo.sine %x : {of}")),
    ];
    (0..30).map(twice).chain(ends).collect()
}

#[track_caller]
fn assert_refused(arguments: &str, file: impl AsRef<[u8]>, cause: &str) {
    let folder = Folder::new();
    folder.write("file", file);
    let script = format!("ulimit -v 1048576 && exec \"$0\" {arguments}");
    let (status, _, error) = folder.outcome(Command::new("sh").args(["-c", &script, TENLOOM]));
    assert_eq!((status, error.lines().count()), (1, 1), "{error:.300}");
    assert!(error.contains(cause) && error.len() < 3000, "{error:.300}");
}

#[test]
fn program_text() {
    let size = |size: String| format!("input %0: f64[x0.0] %1: i64[] = size(size={size}1)");
    let sums = (0..10).map(|axis| format!("max(x0.{axis}+1,0)*")).collect();
    for (text, cause) in [
        (format!("input %0: f64[{}1] return", "1,".repeat(4096)), "4097 axes are too many"),
        (format!("input %0: f64[{}]", "1,".repeat(PAST_A_LIST)), "more than 1048576 items"),
        (format!("input %0: bool[] {}", "cond(%0) {".repeat(100_000)), "more than 64 deep"),
        (size("min(".repeat(100_000)), "more than 128 deep"),
        (size("x0.0*".repeat(100_000)), "too large to track"),
        (size(sums), "more than 16-fold"),
        (
            format!("input %0: f64[] %1: f64[] = sum(%0, axes=[{0}, {0}])", half_a_list()),
            "more than 1048576 items",
        ),
        (format!("%0: f64[] = {}()", "x".repeat(100_000)), "xxx ... xxx"),
        (size("1+".repeat(PAST_A_LIST)), "more than 1048576 items"),
    ] {
        assert_refused("run file", format!("tenloom 1\n{text}"), cause);
    }
    assert_refused("run /dev/zero", "", "not a text file");
}

#[test]
fn stablehlo() {
    let main = |op: &str, shape: &str| {
        let of = format!("tensor<{shape}f32>");
        format!("func.func @main() -> {of} {{ %0 = stablehlo.{op} : {of} return %0 : {of} }}")
    };
    for (text, cause) in [
        (main("iota dim = 0", &"1x".repeat(4097)), "4097 axes are too many"),
        (main("iota dim = 0", &"1x".repeat(PAST_A_LIST)), "at most 1048576 items"),
        (main("iota dim = 0", &"4294967296x".repeat(2)), "too large to address"),
        (main("iota dim = 0", "30000x30000x"), "out of memory"),
        (main("constant dense<1.0>", "30000x30000x"), "out of memory"),
        (format!("#alias = [{0}, {0}]", half_a_list()), "at most 1048576 items"),
        (calls_that_double(&format!("tensor<{}f32>", "1x".repeat(1000))), "grows past 1048576 ops"),
    ] {
        assert_refused("run file --threads 2", text, cause);
    }
}

#[test]
fn networks() {
    assert_refused("path file", "[".repeat(100_000), "recursion limit");
    let objects = format!("[{}0]", r#"{"":0},"#.repeat(2_000_000));
    assert_refused("path file", objects, "more than 2097152 keys and values");
}

/// As one tree of values, this header would take more than the cap.
#[test]
fn a_long_safetensors_header() {
    let header = format!(r#"{{"__metadata__":[{}0],"x":0}}"#, r#"{"":0},"#.repeat(2_000_000));
    let file = [&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat();
    assert_refused("show file", file, r#""dtype" of "x" must be a string"#);
}
