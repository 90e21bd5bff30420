//! The text form.

use tenloom_ops::{BuiltInOnly, Resolver};
use tenloom_program::{Bindings, BoundProgram, Input, Program, TraceContext};
use tenloom_tensor::{CustomElement, DType, Element, Tensor};

/// Saved by version 1 of the format, which every later release must read.
const SAVED: &str = include_str!("saved/version_1.tenloom");

#[derive(Clone, Copy, Debug, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Pair([u8; 2]);

impl CustomElement for Pair {
    const IDENTITY: &'static str = "test.pair";
}

struct Pairs;

impl Resolver for Pairs {
    fn custom_dtype(&self, _: &str) -> Option<DType> {
        Some(Pair::DTYPE)
    }
}

#[test]
fn a_saved_program_prints_as_it_was_read() {
    let bound = BoundProgram::parse(SAVED, &Pairs).unwrap();
    assert_eq!(bound.to_text().unwrap(), SAVED);
    assert_eq!(
        bound.bindings().constants()[0].to_vec::<Pair>().unwrap(),
        [Pair([1, 2]), Pair([3, 255])]
    );
    assert_eq!(bound.bindings().defaults()[1].as_ref().unwrap().to_vec::<i64>().unwrap(), [258]);

    let as_people_save_it = format!("\u{feff}# A comment.\n{SAVED}").replace('\n', "\r\n");
    assert_eq!(Program::parse(&as_people_save_it, &Pairs).unwrap(), *bound.program());
}

#[test]
fn inlining_for_the_same_inputs_gives_the_same_program() {
    let bound = BoundProgram::parse(SAVED, &Pairs).unwrap();
    let mut trace = TraceContext::new();
    let arguments = [
        trace.input(Input::partial(DType::F64, [None, Some(3)])).unwrap(),
        trace.input(Input::fixed(DType::I64, [])).unwrap(),
        trace.constant(bound.bindings().constants()[0].clone()).unwrap(),
    ];
    let outputs = trace.inline(bound.program(), &arguments).unwrap();
    assert_eq!(trace.freeze(&outputs).unwrap().program(), bound.program());
}

#[test]
fn programs_save_and_load_with_strided_tensors() {
    let columns =
        Tensor::from_vec(&[2, 2], vec![1.0_f32, 2.0, 3.0, 4.0]).unwrap().permute(&[1, 0]).unwrap();
    let mut trace = TraceContext::new();
    let constant = trace.constant(columns).unwrap();
    let bound = trace.freeze(&[constant]).unwrap();

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("saved.tenloom");
    bound.save(&path).unwrap();
    let loaded = BoundProgram::load(&path, &BuiltInOnly).unwrap();
    assert_eq!(loaded.program(), bound.program());
    assert_eq!(loaded.bindings().constants()[0].to_vec::<f32>().unwrap(), [1.0, 3.0, 2.0, 4.0]);
    assert!(bound.save(folder.path().join("missing/saved.tenloom")).is_err());
    assert!(BoundProgram::new(bound.program().clone(), Bindings::default()).is_err());
}

#[test]
fn bad_text_is_refused_with_its_position() {
    let deep = format!("tenloom 1 %0: f32[] = sum(axes={}", "[".repeat(10_000));
    let nested = format!("tenloom 1 {}", "cond() { ".repeat(10_000));
    let texts = [
        "",
        "tenloom 2",
        "tenloom 1\ninput %0: f65[]",
        "tenloom 1\ninput %0: f32[x1.0]",
        "tenloom 1\ninput %0: f32[-1]",
        "tenloom 1\ninput %0: \"test.pair\"[]",
        "tenloom 1\ninput %0: f32[]\ninput %0: f32[]",
        "tenloom 1\ninput %0: f32[]\n%1: f64[] = neg(%0)",
        "tenloom 1\ninput %0: f32[]\n%1: f32[] = negate(%0)",
        "tenloom 1\ninput %0: f32[]\n%1: f32[] = neg(%2)",
        "tenloom 1\ninput %0: f32[]\n%1: f32[] = sum(%0, axes=[1])",
        "tenloom 1\ninput %0: f32[]\nneg(%0)",
        "tenloom 1\nextension(identity=\"mine\", parameters=\"\")",
        "tenloom 1\nguard 1 == 2",
        "tenloom 1\ninput %0: f32[] as \"open",
        "tenloom 1\nconstant %0: f32[1000000000000]\nreturn\nbind %0 [1000000000000] \"00\"",
        "tenloom 1\nconstant %0: bool[1]\nreturn\nbind %0 [1] \"02\"",
        &deep,
        &nested,
    ];
    let messages =
        texts.map(|text| BoundProgram::parse(text, &BuiltInOnly).unwrap_err().to_string());
    insta::assert_snapshot!(messages.join("\n"));
}

#[test]
fn no_cut_or_gap_in_a_program_makes_the_reader_panic() {
    let whole = Program::parse(SAVED, &Pairs).unwrap();
    let end = SAVED.rfind("return").unwrap();
    for (at, c) in SAVED.char_indices().take_while(|&(at, _)| at < end) {
        assert!(Program::parse(&SAVED[..at], &Pairs).is_err());
        if let Ok(read) =
            Program::parse(&[&SAVED[..at], &SAVED[at + c.len_utf8()..]].concat(), &Pairs)
        {
            assert_eq!(read.instructions().len(), whole.instructions().len());
        }
    }
}
