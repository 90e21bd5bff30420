//! Programs before and after they are simplified.

use tenloom_ops::{BinaryOp, BuiltInOnly, Op};
use tenloom_program::Program;
use tenloom_tensor::{DType, Scalar};

/// The instructions that remain of some that read `%x` and `%m`.
fn simplified(instructions: &str) -> String {
    let text = format!("tenloom 1 input %x: f64[x0.0] input %m: f64[2, 3] {instructions}");
    let add = |op: &Op, operands: &[(DType, Scalar)]| match (op, operands) {
        (Op::Binary(BinaryOp::Add), &[(_, Scalar::Real(x)), (_, Scalar::Real(y))]) => {
            Some(Scalar::Real(x + y))
        }
        _ => None,
    };
    let program = Program::parse(&text, &BuiltInOnly).unwrap();
    let printed = tenloom_transform::simplify(&program, &add).unwrap().to_string();
    printed.lines().skip(3).collect::<Vec<_>>().join("\n")
}

#[test]
fn dead_and_repeated_work_goes() {
    insta::assert_snapshot!(simplified("
        %a: f64[x0.0] = sin(%x)
        %b: f64[x0.0] = sin(%x)
        %unread: f64[x0.0] = exp(%a)
        %c: f64[x0.0] = mul(%a, %b)
        return %c"), @r"
    %2: f64[x0.0] = sin(%0)
    %3: f64[x0.0] = mul(%2, %2)
    return %3
    ");
}

#[test]
fn constants_fold_through_broadcasts() {
    insta::assert_snapshot!(simplified(r#"
        %half: f64[] = constant(dtype="f64", value="0.5")
        %halves: f64[x0.0] = broadcast(%half, shape=[x0.0], axes=[])
        %ones: f64[x0.0] = add(%halves, %halves)
        %same: f64[x0.0] = mul(%x, %ones)
        return %same"#), @r"return %0");
}

#[test]
fn rewrites_that_would_move_a_nan_or_a_sign_are_not_made() {
    insta::assert_snapshot!(simplified(r#"
        %zero: f64[] = constant(dtype="f64", value="0.0")
        %zeros: f64[x0.0] = broadcast(%zero, shape=[x0.0], axes=[])
        %a: f64[x0.0] = add(%x, %zeros)
        %b: f64[x0.0] = mul(%x, %zeros)
        %c: f64[x0.0] = sub(%x, %x)
        return %a, %b, %c"#), @r#"
    %2: f64[] = constant(dtype="f64", value="0.0")
    %3: f64[x0.0] = broadcast(%2, shape=[x0.0], axes=[])
    %4: f64[x0.0] = add(%0, %3)
    %5: f64[x0.0] = mul(%0, %3)
    %6: f64[x0.0] = sub(%0, %0)
    return %4, %5, %6
    "#);
}

#[test]
fn chains_of_views_become_one() {
    insta::assert_snapshot!(simplified("
        %t: f64[3, 2] = transpose(%m, axes=[1, 0])
        %back: f64[2, 3] = transpose(%t, axes=[1, 0])
        %wide: f64[3, 5, 2] = broadcast(%t, shape=[3, 5, 2], axes=[0, 2])
        %grown: f64[3, 5, 2] = exp(%wide)
        return %back, %grown"), @r"
    %2: f64[3, 2] = broadcast(%1, shape=[3, 2], axes=[1, 0])
    %3: f64[3, 2] = exp(%2)
    %4: f64[3, 5, 2] = broadcast(%3, shape=[3, 5, 2], axes=[0, 2])
    return %1, %4
    ");
}

#[test]
fn effects_stay_and_keep_their_order() {
    insta::assert_snapshot!(simplified(r#"
        %finite: bool[x0.0] = is_finite(%x)
        check(%finite, message="first")
        check(%finite, message="second")
        check(%finite, message="first")
        return %m"#), @r#"
    %2: bool[x0.0] = is_finite(%0)
    %3: bool[] = all(%2, axes=[0])
    check(%3, message="first")
    check(%3, message="second")
    check(%3, message="first")
    return %1
    "#);
}
