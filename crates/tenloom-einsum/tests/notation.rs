//! Subscripts, and the errors that wrong ones give.

use insta::assert_snapshot;
use tenloom_einsum::{Equation, Error, Path, Result, Subscripts};

fn resolve(text: &str, ranks: &[usize]) -> Result<Equation> {
    text.parse::<Subscripts>()?.resolve(ranks)
}

#[test]
fn each_spelling_means_its_explicit_form() {
    for (short, explicit, ranks) in [
        ("ij,jk", "ij,jk->ik", &[2, 2][..]),
        ("ba", "ba->ab", &[2]),
        ("aB", "aB->Ba", &[2]),
        ("ii", "ii->", &[2]),
        (" i j ,\tj k -> i k ", "ij,jk->ik", &[2, 2]),
        ("αβ,β3->α3", "ij,jk->ik", &[2, 2]),
        ("×\u{1680},\u{1680}", "ij,j->i", &[2, 1]),
        ("...ij,...j", "abij,bj->abi", &[4, 2]),
        ("i...j->j...", "iabj->jab", &[4]),
        ("ij->...ji", "ij->ji", &[2]),
        ("...i->i", "i->i", &[1]),
        (",", ",->", &[0, 0]),
        ("", "->", &[0]),
    ] {
        assert_eq!(resolve(short, ranks).unwrap(), resolve(explicit, ranks).unwrap(), "{short}");
    }
    let numbered = Subscripts::from_labels([[-7, 1_i64 << 40], [1 << 40, 3]], [3, -7]);
    let equation = numbered.resolve(&[2, 2]).unwrap();
    assert_eq!(equation.inputs(), [[0, 1], [1, 2]]);
    assert_eq!(equation.output(), [2, 0]);
}

#[test]
fn parentheses_and_paths_become_groups() {
    let nested = resolve("((a,b),c),(d,e,f)->", &[1; 6]).unwrap();
    assert_eq!(nested.groups(), [vec![0, 1], vec![6, 2], vec![3, 4, 5]]);

    let subscripts: Subscripts = "a,b,c,d".parse().unwrap();
    let ordered = subscripts.with_path(&Path::new([[2, 1], [0, 2], [0, 1]])).unwrap();
    assert_eq!(ordered.resolve(&[1; 4]).unwrap().groups(), [[1, 2], [0, 4], [3, 5]]);

    let deep = format!("{}i{}", "(".repeat(100_000), ")".repeat(100_000));
    assert_eq!(resolve(&deep, &[1]).unwrap().groups().len(), 100_000);
}

#[test]
fn wrong_subscripts_name_the_cause() {
    let cases: [(&str, &[usize]); 15] = [
        ("i$", &[2]),
        ("i..j", &[2]),
        ("...i...", &[2]),
        ("i-j", &[2]),
        ("i->i->i", &[1]),
        ("i,j->i,j", &[1, 1]),
        ("(i,j->", &[1, 1]),
        ("i,j)", &[1, 1]),
        ("i(j,k)", &[1, 1]),
        ("(i,j)k", &[1, 1]),
        ("ij,jk", &[2]),
        ("ij", &[3]),
        ("ij...", &[1]),
        ("ij->k", &[2]),
        ("...i->i", &[3]),
    ];
    let messages = cases.map(|(text, ranks)| resolve(text, ranks).unwrap_err().to_string());
    assert_snapshot!(messages.join("\n"), @"
    einsum: unexpected '$' at column 2 of the subscripts: a label must be a letter or a digit
    einsum: unexpected '.' at column 2 of the subscripts: an ellipsis is three dots
    einsum: unexpected '.' at column 5 of the subscripts: an operand or the output can have only one '...'
    einsum: unexpected '-' at column 2 of the subscripts: the output follows '->'
    einsum: unexpected '-' at column 5 of the subscripts: there can be only one '->'
    einsum: unexpected ',' at column 7 of the subscripts: the output is a single list of labels
    einsum: unexpected '(' at column 1 of the subscripts: it is never closed
    einsum: unexpected ')' at column 4 of the subscripts: no '(' comes before it
    einsum: unexpected '(' at column 2 of the subscripts: parentheses go around whole operands
    einsum: unexpected 'k' at column 6 of the subscripts: ',' or '->' must follow ')'
    einsum: the subscripts name 2 operand(s), but 1 were given
    einsum: operand 0 has rank 3, but its subscripts name 2 axes
    einsum: operand 0 has rank 1, but its subscripts name 2 axes
    einsum: output label 'k' appears in no operand
    einsum: '...' stands for 2 axes of the operands, but the output has no '...'
    ");
    let nothing = Subscripts::from_labels([[0; 0]; 0], []);
    assert_eq!(nothing.resolve(&[]), Err(Error::NoOperands));
}

#[test]
fn wrong_paths_name_the_step() {
    let error = |text: &str, steps: &[&[usize]]| {
        text.parse::<Subscripts>().unwrap().with_path(&Path::new(steps)).unwrap_err()
    };
    assert_snapshot!(error("a,b,c", &[&[0, 1], &[0, 2]]), @"einsum: step 1 of the path names position 2, but only 2 tensors remain");
    assert_eq!(error("a,b,c", &[&[1, 1]]), Error::InvalidStep { step: 0 });
    assert_eq!(error("a,b,c", &[&[]]), Error::InvalidStep { step: 0 });
    assert_eq!(error("a,b,c", &[&[0, 1]]), Error::IncompletePath { remaining: 2 });
    assert_eq!(error("(a,b),c", &[&[0, 1], &[0, 1]]), Error::TwoOrders);
}

#[test]
fn size_one_broadcasts_between_operands_but_not_along_a_diagonal() {
    let product = resolve("ij,jk", &[2, 2]).unwrap();
    assert_eq!(product.sizes(&[&[2, 1], &[0, 5]]).unwrap(), [2, 0, 5]);
    assert_snapshot!(product.sizes(&[&[2, 3], &[4, 5]]).unwrap_err(), @"einsum: label 'j' is 3 in operand 0 (shape [2, 3]) but 4 in operand 1 (shape [4, 5])");
    assert_snapshot!(resolve("ii", &[2]).unwrap().sizes(&[&[1, 3]]).unwrap_err(), @"einsum: label 'i' takes a diagonal of operand 0 (shape [1, 3]), but its axes have sizes 1 and 3");
}
