//! Which array goes to which input.

use tenloom::{Array, DType, Format, Input, Tensor, trace};

use crate::command::Folder;

/// Each program prints its inputs as the digits of one number. `x` is 1, `w` is 2 and `b` is 3.
pub(crate) fn folder() -> Folder {
    let folder = Folder::new();
    let program = |file: &str, inputs: Vec<Input>, labels: &[&str]| {
        let digits = |inputs: Vec<Array>| {
            inputs
                .iter()
                .zip(labels)
                .try_for_each(|(x, label)| x.clone().label(label).map(drop))?;
            inputs
                .iter()
                .try_fold(Array::full([0; 0], 0_i64)?, |number, x| Ok(number * 10 + x.sum(..)?))
        };
        folder.write(file, trace(inputs, digits).unwrap().to_text().unwrap());
    };
    let one = || Input::fixed(DType::I64, [1]);
    let nine = one().with_default(Tensor::from_vec(&[1], vec![9_i64]).unwrap());
    program("named.tl", vec![one(), one()], &["x", "w"]);
    program("unnamed.tl", vec![one(), one()], &[]);
    program("default.tl", vec![one(), nine, one()], &["x", "scale", "w"]);
    program("typed.tl", vec![one(), Input::fixed(DType::I64, [2])], &[]);

    let save = |file: &str, format, arrays: &[(&str, &[i64])]| {
        let values = arrays
            .iter()
            .map(|(_, values)| Array::from_vec([values.len()], values.to_vec()).unwrap());
        let values = Vec::from_iter(values);
        let named = Vec::from_iter(arrays.iter().map(|(name, _)| *name).zip(&values));
        tenloom::save_all(folder.0.path().join(file), &named, format).unwrap();
    };
    save("d.safetensors", Format::Safetensors, &[("w", &[2]), ("x", &[1])]);
    save("more.npz", Format::Npz, &[("b", &[3]), ("w", &[2]), ("x", &[1])]);
    save("list.npz", Format::Npz, &[("arr_1", &[2]), ("arr_0", &[1])]);
    save("mixed.npz", Format::Npz, &[("w", &[2]), ("arr_0", &[1])]);
    save("other.npz", Format::Npz, &[("p['a']", &[2]), ("q", &[1])]);
    save("typed.npz", Format::Npz, &[("long", &[1, 1]), ("short", &[1])]);
    save("w.npz", Format::Npz, &[("w", &[2])]);
    save("b.npy", Format::Npy, &[("", &[3])]);
    save("w=b.npy", Format::Npy, &[("", &[4])]);
    if cfg!(unix) {
        save("12:30=t.npz", Format::Npz, &[("a:b", &[5]), ("x", &[6])]);
    }
    folder
}

fn words(command: &str) -> Vec<&str> {
    command.split(' ').collect()
}

#[test]
fn names_decide_and_then_the_command_line() {
    let folder = folder();
    let mut rows = vec![
        ("named.tl d.safetensors", 12),
        ("named.tl more.npz", 12),
        ("named.tl list.npz", 12),
        ("named.tl mixed.npz", 12),
        ("named.tl w.npz b.npy", 32),
        ("named.tl more.npz:w more.npz:b", 32),
        ("named.tl w=more.npz:x x=more.npz:w", 21),
        ("named.tl w=more.npz x=b.npy", 32),
        ("named.tl x=b.npy d.safetensors", 32),
        ("named.tl w=b.npy b.npy", 43),
        ("named.tl w=w=b.npy b.npy", 34),
        ("unnamed.tl list.npz", 12),
        ("unnamed.tl list.npz:arr_1 list.npz:arr_0", 21),
        ("unnamed.tl d.safetensors:x d.safetensors:w", 12),
        ("unnamed.tl 1=b.npy w.npz", 23),
        ("typed.tl typed.npz", 12),
        ("default.tl d.safetensors", 192),
        ("default.tl d.safetensors b.npy", 132),
    ];
    if cfg!(unix) {
        rows.push(("named.tl w=12:30=t.npz:a:b 12:30=t.npz", 65));
    }
    for (command, digits) in rows {
        let out = folder.succeeds(&words(&format!("run {command}")));
        assert_eq!(out, format!("arr_0: i64[] {digits}\n"), "{command}");
    }
    for operands in ["typed.npz:short typed.npz:long", "1=typed.npz:long typed.npz:short"] {
        assert_eq!(folder.succeeds(&words(&format!("einsum i,j->ij {operands}"))), "[[1 1]]\n");
    }
}

#[test]
fn what_names_do_not_decide_is_refused() {
    let folder = folder();
    for (command, cause) in [
        ("einsum ij,jk d.safetensors", "as in: d.safetensors:w d.safetensors:x"),
        ("einsum i mixed.npz", "as in: mixed.npz:w mixed.npz:arr_0"),
        ("einsum i,i 2=b.npy b.npy", "no array is given for input 1"),
        ("einsum i x=b.npy", "there is no input x; operands are numbered from 0"),
        ("run unnamed.tl d.safetensors", "as in: d.safetensors:w d.safetensors:x"),
        ("run named.tl other.npz", r#"as in: "x=other.npz:p['a']" w=other.npz:q"#),
        ("run default.tl more.npz", "as in: scale=more.npz:b"),
        ("run named.tl w.npz", "no array is given for input x"),
        (
            "run named.tl d.safetensors w.npz",
            "input w is given twice, by d.safetensors:w and by w.npz",
        ),
        (
            "run named.tl d.safetensors b.npy",
            "b.npy: no input is left for this; the program takes 2",
        ),
        ("run named.tl y=b.npy", r#"there is no input y; the inputs are ["x", "w"]"#),
        ("run named.tl x=other.npz", "choose one with FILE:NAME"),
        ("run named.tl more.npz:y", r#"no such array; the file has ["b", "w", "x"]"#),
        ("run named.tl x=absent.npy", "absent.npy: "),
    ] {
        folder.fails(&words(command), cause);
    }
}

#[test]
fn a_gradient_keeps_the_names() {
    let folder = folder();
    let product = |[x, w]: [Array; 2]| Ok(x.label("x")? * w.label("w")?);
    folder.write(
        "f.tl",
        trace(vec![Input::of_rank(DType::F64, 0); 2], product).unwrap().to_text().unwrap(),
    );
    let [x, w] = [1.0, 2.0].map(|value| Array::full([0; 0], value).unwrap());
    tenloom::save_all(folder.0.path().join("f.npz"), &[("w", &w), ("x", &x)], Format::Npz).unwrap();
    assert_eq!(
        folder.succeeds(&words("run f.tl f.npz --grad w,0")),
        "arr_0: f64[] 1.0\narr_1: f64[] 2.0\n"
    );
}
