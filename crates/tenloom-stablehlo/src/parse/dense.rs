//! The elements of constants: nested lists, one value for all, or bytes in hex.

use tenloom_program::Sizes;
use tenloom_tensor::{
    Buffer, Complex64, DType, Kind, Layout, Primitive, Scalar, Tensor, bf16, dispatch, f16,
};

use super::Cursor;
use crate::Problem;
use crate::error::{Failure, Outcome, ensure};
use crate::float8::Float8;

const MISFIT: &str = "the elements do not fit the constant's shape";

impl Cursor<'_> {
    /// `<elements> : type`
    pub(super) fn dense(&mut self) -> Outcome<Tensor> {
        // The type comes last, but is needed first.
        let (mut elements, at) = (self.clone(), self.offset());
        self.skip_group()?;
        self.expect(":")?;
        let (of, format) = self.tensor_type()?;
        let (dtype, shape) = (of.dtype(), Sizes::default().shape(&of)?);
        elements.expect("<")?;
        let tensor =
            match elements.peek() {
                Some('"') if let Some(format) = format => {
                    decoded(&from_hex(elements.string()?, DType::U8, &shape)?, format)
                }
                Some('"') => from_hex(elements.string()?, dtype, &shape),
                Some('[' | '>') => elements.nested_lists(dtype, format, &shape),
                _ => Ok(Tensor::from_scalar(dtype, elements.element(dtype, format)?)?
                    .broadcast(&shape)?),
            };
        let tensor = tensor.map_err(|failure: Failure| failure.at(at))?;
        elements.expect(">").map(|()| tensor)
    }

    fn nested_lists(
        &mut self,
        dtype: DType,
        format: Option<Float8>,
        shape: &[usize],
    ) -> Outcome<Tensor> {
        dispatch!(dtype, T => {
            let mut values = Vec::new();
            self.for_each_element(dtype, format, shape, &mut |value| values.push(T::from_scalar(value)))?;
            Ok(Tensor::from_vec(shape, values)?)
        }, _ => Err(tenloom_tensor::Error::NotPrimitive { dtype }.into()))
    }

    fn for_each_element(
        &mut self,
        dtype: DType,
        format: Option<Float8>,
        shape: &[usize],
        take: &mut dyn FnMut(Scalar),
    ) -> Outcome<()> {
        // How many items each open list has so far.
        let mut open = Vec::<usize>::new();
        while !open.is_empty() || self.peek() != Some('>') {
            if self.eat("[") {
                open.push(0);
                ensure(open.len() <= shape.len(), MISFIT)?;
                continue;
            }
            if !open.is_empty() && self.eat("]") {
                ensure(open.pop() == Some(shape[open.len()]), MISFIT)?;
            } else {
                ensure(open.len() == shape.len(), MISFIT)?;
                take(self.element(dtype, format)?);
            }
            let Some(count) = open.last_mut() else { break };
            *count += 1;
            if self.peek() != Some(']') {
                self.expect(",")?;
            }
        }
        Ok(())
    }

    fn element(&mut self, dtype: DType, format: Option<Float8>) -> Outcome<Scalar> {
        if dtype.kind() == Kind::Complex {
            return match self.list("(", ")", |cursor| cursor.element(dtype.real(), None))?[..] {
                [re, im] => Ok(Complex64::new(f64::from_scalar(re), f64::from_scalar(im)).into()),
                _ => Err(self.expected("two parts")),
            };
        }
        let before = self.clone();
        let text = self.literal()?;
        let bits = 8 * dtype.size() as u32;
        // Hex gives the bits, and a signless integer may be written either way.
        let whole = integer(text).filter(|value| (-(1 << (bits - 1))..1 << bits).contains(value));
        let value = match (dtype, whole.filter(|_| text.starts_with("0x"))) {
            (_, Some(bits)) if let Some(format) = format => {
                u8::try_from(bits).ok().map(|byte| format.decode(byte).into())
            }
            _ if let Some(format) = format => text.parse().ok().map(|x| format.nearest(x).into()),
            (DType::Bool, _) if let Ok(truth) = text.parse() => Some(Scalar::Bool(truth)),
            (DType::F16, Some(bits)) => Some(f16::from_bits(bits as u16).into()),
            (DType::BF16, Some(bits)) => Some(bf16::from_bits(bits as u16).into()),
            (DType::F32, Some(bits)) => Some(f32::from_bits(bits as u32).into()),
            (DType::F64, Some(bits)) => Some(f64::from_bits(bits as u64).into()),
            _ if dtype.kind() == Kind::Float => text.parse().ok().map(Scalar::Real),
            _ => whole.map(Scalar::Int),
        };
        value.ok_or_else(|| before.expected(&format!("a value of {dtype}")))
    }
}

pub(super) fn integer(text: &str) -> Option<i128> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    let (radix, digits) = digits.strip_prefix("0x").map_or((10, digits), |hex| (16, hex));
    Some(sign * i128::from(u64::from_str_radix(digits, radix).ok()?))
}

fn decoded(bytes: &Tensor, format: Float8) -> Outcome<Tensor> {
    // A splat has one byte, whatever its shape.
    let (layout, count) = (bytes.layout().clone(), bytes.layout().span());
    let stored = bytes.clone().with_layout(Layout::row_major(&[count])?)?.to_vec::<u8>()?;
    Ok(Tensor::from_parts(layout, stored.into_iter().map(|byte| format.decode(byte)).collect())?)
}

/// The bytes are little-endian.
fn from_hex(text: &str, dtype: DType, shape: &[usize]) -> Outcome<Tensor> {
    let bytes = text.strip_prefix("0x").and_then(|digits| hex::decode(digits).ok());
    let mut bytes = bytes
        .ok_or(Problem::Invalid("a string of elements must be `0x` and pairs of hex digits"))?;

    let count = Layout::row_major(shape)?.len();
    if dtype == DType::Bool {
        // Some versions of MLIR pack eight to a byte.
        let is_packed = bytes.len() != count && bytes.len() == count.div_ceil(8);
        let truth = |i: usize| {
            if is_packed { bytes[i / 8] >> (i % 8) & 1 } else { u8::from(bytes[i] != 0) }
        };
        bytes = (0..if is_packed { count } else { bytes.len() }).map(truth).collect();
    }
    if cfg!(target_endian = "big") {
        bytes.chunks_mut(dtype.real().size()).for_each(<[u8]>::reverse);
    }
    let layout = Layout::row_major(if bytes.len() == dtype.size() { &[] } else { shape })?;
    ensure(layout.byte_span(dtype)? == bytes.len(), MISFIT)?;
    let mut buffer = Buffer::zeroed(bytes.len())?;
    buffer.as_mut().copy_from_slice(&bytes);
    Ok(Tensor::from_bytes(dtype, layout, buffer)?.broadcast(shape)?)
}
