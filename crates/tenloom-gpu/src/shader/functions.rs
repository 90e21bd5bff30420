//! Each elementwise op as a WGSL expression.

use tenloom_ops::{BinaryOp, Comparison, Op, UnaryOp};
use tenloom_tensor::{DType, Kind};

use super::{Type, widened};

/// The dtype of an elementwise op's result, and its expression. `dtype` is that of the last operand.
pub(crate) fn expression(op: &Op, dtype: DType, x: &[String]) -> Option<(DType, String)> {
    let own = Type::of(dtype);
    let call = |x: &[String]| format!("{}_{own}({})", op.name(), x.join(", "));
    let (result, value) = match (op, x) {
        (Op::Unary(UnaryOp::IsFinite), _) => (DType::Bool, format!("u32({})", call(x))),
        (Op::Unary(UnaryOp::Abs | UnaryOp::Real | UnaryOp::Imag), _) => (dtype.real(), call(x)),
        (Op::Binary(BinaryOp::Complex), _) => {
            (DType::from_kind(Kind::Complex, 2 * dtype.size())?, call(x))
        }
        (Op::Binary(BinaryOp::And), [x, y]) => (dtype, format!("{x} & {y}")),
        (Op::Binary(BinaryOp::Or), [x, y]) => (dtype, format!("{x} | {y}")),
        (Op::Binary(BinaryOp::Xor), [x, y]) => (dtype, format!("{x} ^ {y}")),
        (Op::Binary(BinaryOp::ShiftRightLogical), [x, y]) => {
            (dtype, call(&[extended(x, dtype, Kind::Unsigned), y.clone()]))
        }
        (Op::Binary(BinaryOp::ShiftRightArithmetic), [x, y]) => {
            (dtype, call(&[extended(x, dtype, Kind::Signed), y.clone()]))
        }
        (Op::Unary(_) | Op::Binary(_), _) => (dtype, call(x)),
        (&Op::Compare(comparison), [x, y]) => {
            (DType::Bool, format!("u32({})", compare(comparison, own, x, y)?))
        }
        (Op::Clamp, [low, x, high]) => {
            return Some((dtype, format!("minimum_{own}(maximum_{own}({x}, {low}), {high})")));
        }
        (Op::Select, [mask, x, y]) if dtype.kind() == Kind::Custom => {
            return Some((dtype, format!("array({y}, {x})[{mask}]")));
        }
        (Op::Select, [mask, x, y]) => {
            return Some((dtype, format!("select({y}, {x}, {mask} != 0u)")));
        }
        (&Op::Convert { dtype: to }, [x]) => return Some((to, convert(x, dtype, to))),
        _ => return None,
    };
    Some((result, narrowed(&value, result)))
}

fn compare(comparison: Comparison, own: Type, x: &str, y: &str) -> Option<String> {
    let equal = format!("equal_{own}({x}, {y})");
    Some(match comparison {
        Comparison::Equal => equal,
        Comparison::NotEqual => format!("!{equal}"),
        Comparison::Less => format!("less_{own}({x}, {y})"),
        Comparison::Greater => format!("less_{own}({y}, {x})"),
        Comparison::LessEqual => format!("less_{own}({x}, {y}) | {equal}"),
        Comparison::GreaterEqual => format!("less_{own}({y}, {x}) | {equal}"),
        _ => return None,
    })
}

/// Wraps or rounds a value of the [wide](widened) dtype.
fn narrowed(x: &str, dtype: DType) -> String {
    match dtype.kind() {
        _ if widened(dtype) == dtype => x.into(),
        Kind::Float => format!("round_to_{dtype}({x})"),
        kind => extended(x, dtype, kind),
    }
}

/// An integer's own bits, with those above them filled as for this kind.
fn extended(x: &str, dtype: DType, kind: Kind) -> String {
    let (own, spare) = (Type::of(dtype), 8 * (widened(dtype).size() - dtype.size()));
    let filled = if kind == Kind::Signed { "i32" } else { "u32" };
    if spare == 0 { x.into() } else { format!("{own}(({filled}({x}) << {spare}u) >> {spare}u)") }
}

pub(crate) fn convert(x: &str, from: DType, to: DType) -> String {
    let (source, target) = (Type::of(from), Type::of(to));
    let part = |part: &str| convert(&format!("({x}).{part}"), from.real(), to.real());
    match (from.kind(), to.kind()) {
        _ if to == from || to == widened(from) => x.into(),
        (Kind::Float | Kind::Complex, Kind::Bool) => format!("u32(!is_zero_{source}({x}))"),
        (_, Kind::Bool) => format!("u32({x} != {source}())"),
        (Kind::Complex, Kind::Complex) => format!("{target}({}, {})", part("x"), part("y")),
        (Kind::Complex, _) => part("x"),
        (_, Kind::Complex) => format!("{target}({}, 0)", convert(x, from, to.real())),
        (Kind::Float, Kind::Float) if source == target => narrowed(x, to),
        (Kind::Bool, Kind::Float) => format!("opaque_{target}({target}({x}))"),
        (_, Kind::Float) if widened(to) != to => narrowed(&format!("odd_from_{source}({x})"), to),
        (_, Kind::Float) => format!("opaque_{target}({target}({x}))"),
        (Kind::Float, kind) if widened(to) != to => {
            let count = 1_i64 << (8 * to.size());
            let lowest = if kind == Kind::Signed { -count / 2 } else { 0 };
            format!("clamp({target}_from_{source}({x}), {lowest}, {})", lowest + count - 1)
        }
        (Kind::Float, _) => format!("{target}_from_{source}({x})"),
        // The sign is extended before it is given up.
        (Kind::Signed, _) if to.size() == 8 => format!("bitcast<{target}>(i64({x}))"),
        (_, _) if to.size() == 8 => format!("bitcast<{target}>(u64({x}))"),
        _ => narrowed(&format!("{target}({x})"), to),
    }
}

/// The bits of an element of at most a word, as a `u32`.
pub(crate) fn to_bits(x: &str, dtype: DType) -> String {
    match dtype {
        DType::F16 => format!("f16_to_bits({x})"),
        DType::BF16 => format!("bitcast<u32>({x}) >> 16u"),
        _ => format!("bitcast<u32>({})", extended(x, dtype, Kind::Unsigned)),
    }
}

/// The element whose bits are the lowest of a `u32`.
pub(crate) fn from_bits(x: &str, dtype: DType) -> String {
    match dtype {
        DType::F16 => format!("f16_from_bits({x} & 0xffffu)"),
        DType::BF16 => format!("bitcast<f32>({x} << 16u)"),
        _ => narrowed(&format!("bitcast<{}>({x})", Type::of(dtype)), dtype),
    }
}
