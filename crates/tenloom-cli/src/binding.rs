//! Which array goes to which input.
//!
//! Names decide first, and the order of the command line fills the inputs that are left. The order of
//! the arrays within a file never decides, since writers choose it: safetensors sorts by dtype and name.

mod error;
mod signature;

use std::collections::BTreeMap;

use tenloom::io::ArrayFile;
use tenloom::{Array, DType, Format};

use crate::argument::FileArgument;
use crate::error::Result;
pub(crate) use error::Error;
use signature::number_of;
pub(crate) use signature::{Language, Signature};

/// One array for each input, with defaults for those that `arguments` leave out.
pub(crate) fn bind(signature: Signature<'_>, arguments: &[FileArgument]) -> Result<Vec<Array>> {
    let (chosen, named, waiting, unused) = Default::default();
    let mut binder = Binder { signature, chosen, named, waiting, unused };
    arguments.iter().try_for_each(|argument| binder.read(argument))?;
    binder.finish()
}

/// An array with the argument that would choose it.
struct Given {
    array: Array,
    argument: FileArgument,
}

impl Given {
    /// Floats are rounded, but an integer must fit.
    fn converted(self, dtype: DType) -> Result<Array> {
        let Self { array, argument } = self;
        let converted = array.astype(dtype)?;
        if dtype.is_inexact() || dtype == array.dtype() {
            return Ok(converted);
        }
        let lost = array.extract(&converted.not_equal(&array)?)?;
        let first = match lost.dtype() {
            DType::U64 => lost.to_vec::<u64>()?.first().map(|&value| value.into()),
            _ => lost.to_vec::<i64>()?.first().map(|&value| value.into()),
        };
        first
            .map_or(Ok(converted), |value| Err(Error::DoesNotFit { argument, dtype, value }.into()))
    }
}

/// Arrays that take the next free inputs.
enum Waiting {
    InOrder(Vec<Given>),
    /// The arrays of one file, which only their types can tell apart.
    Unordered(Vec<Given>),
}

struct Binder<'p> {
    signature: Signature<'p>,
    /// Bound by `INPUT=FILE`, and keyed by the input's number. These override `named`.
    chosen: BTreeMap<usize, Given>,
    /// Bound by their own names.
    named: BTreeMap<usize, Given>,
    waiting: Vec<Waiting>,
    /// An array that was passed over, in a file whose other arrays are named after inputs.
    unused: Option<FileArgument>,
}

impl Binder<'_> {
    fn read(&mut self, argument: &FileArgument) -> Result<()> {
        let mut file = ArrayFile::open(&argument.path)?;
        if self.signature.takes_bf16() {
            file = file.with_raw_bf16();
        }
        let (names, format) = (file.names().to_vec(), file.format());
        let mut given = |name: &str| -> Result<Given> {
            let argument =
                if names.len() == 1 { argument.clone() } else { argument.choosing(None, name) };
            Ok(Given { array: file.read(name)?.into(), argument })
        };
        if let Some(input) = &argument.input {
            let number = self.signature.find(input)?;
            let name = match (&argument.array, &names[..]) {
                (Some(name), _) | (None, [name]) => name,
                _ if names.contains(input) => input,
                _ => return Err(Error::SeveralArrays { argument: argument.clone(), names }.into()),
            };
            return insert(&mut self.chosen, number, given(name)?, self.signature);
        }
        if let Some(name) = &argument.array {
            let array = given(name)?;
            match self.signature.labelled(name) {
                Some(number) => insert(&mut self.named, number, array, self.signature)?,
                None => self.waiting.push(Waiting::InOrder(vec![array])),
            }
            return Ok(());
        }

        // A whole run from `arr_0` on is a list, which may follow other files. So is a `.npy`.
        let mut numbers: Vec<_> = names.iter().filter_map(|name| number_of(name)).collect();
        numbers.sort_unstable();
        let is_labelled =
            |name: &String| format != Format::Npy && self.signature.labelled(name).is_some();
        if numbers.into_iter().eq(0..names.len()) && !names.iter().any(is_labelled) {
            let list = (0..names.len()).map(|number| given(&format!("arr_{number}")));
            self.waiting.push(Waiting::InOrder(list.collect::<Result<_>>()?));
            return Ok(());
        }

        let input_of = |name: &str| self.signature.labelled(name).or_else(|| number_of(name));
        let inputs: Vec<_> = names.iter().map(|name| input_of(name)).collect();
        // An einsum takes any number of operands, so one that went unused would not be missed.
        let may_pass_over = self.signature.count().is_some();
        if inputs.iter().all(Option::is_some) || may_pass_over && inputs.iter().any(Option::is_some)
        {
            for (name, input) in names.iter().zip(inputs) {
                match input {
                    Some(number) => insert(&mut self.named, number, given(name)?, self.signature)?,
                    None => _ = self.unused.get_or_insert_with(|| argument.choosing(None, name)),
                }
            }
        } else if let [only] = &names[..] {
            self.waiting.push(Waiting::InOrder(vec![given(only)?]));
        } else if self.signature.count().is_some_and(|count| names.len() <= count) {
            let arrays = names.iter().map(|name| given(name));
            self.waiting.push(Waiting::Unordered(arrays.collect::<Result<_>>()?));
        } else {
            // No types could tell these apart, so they need not be read.
            let arrays = names.iter().map(|name| argument.choosing(None, name));
            return Err(self.signature.unordered(arrays.collect(), 0..).into());
        }
        Ok(())
    }

    fn finish(self) -> Result<Vec<Array>> {
        let Self { signature, chosen, named: mut bound, waiting, unused } = self;
        bound.extend(chosen);
        let mut next = 0;
        for arrays in waiting {
            let (Waiting::InOrder(given) | Waiting::Unordered(given)) = &arrays;
            let free = (next..).filter(|number| !bound.contains_key(number));
            let free: Vec<_> = free.take(given.len()).collect();
            next = free.last().map_or(next, |last| last + 1);
            match arrays {
                Waiting::InOrder(given) => bound.extend(free.into_iter().zip(given)),
                Waiting::Unordered(given) => {
                    bound.extend(by_type(signature, &given, &free)?.into_iter().zip(given))
                }
            }
        }

        let (given, mut arrays) = (bound.len(), Vec::new());
        let count = signature.count().unwrap_or(given);
        for number in 0..count {
            arrays.push(match (bound.remove(&number), signature.default(number), &unused) {
                (Some(given), ..) => {
                    let dtype = signature.narrowed(number, given.array.dtype());
                    given.converted(dtype)?
                }
                // Beside an unused array, a default would hide a misspelt name.
                (None, Some(default), None) => default.clone().into(),
                _ => return Err(signature.missing(number, given, unused).into()),
            });
        }
        match bound.into_values().next() {
            Some(Given { argument, .. }) => {
                Err(Error::Surplus { argument, count, why: signature.why_missing() }.into())
            }
            None => Ok(arrays),
        }
    }
}

fn insert(
    bound: &mut BTreeMap<usize, Given>,
    number: usize,
    given: Given,
    signature: Signature<'_>,
) -> Result<()> {
    let second = given.argument.clone();
    let Some(first) = bound.insert(number, given) else { return Ok(()) };
    let arguments = Box::new([first.argument, second]);
    Err(Error::Twice { input: signature.name(number), arguments }.into())
}

/// The input of each array, if each fits just one of the `free` inputs and no two fit the same.
fn by_type(signature: Signature<'_>, arrays: &[Given], free: &[usize]) -> Result<Vec<usize>> {
    let mut inputs = Vec::new();
    for Given { array, .. } in arrays {
        let (dtype, shape) = (array.dtype(), array.shape()?);
        let mut fitting =
            free.iter().filter(|&&number| signature.accepts_unnamed(number, dtype, &shape));
        match (fitting.next(), fitting.next()) {
            (Some(&number), None) if !inputs.contains(&number) => inputs.push(number),
            _ => {
                let arguments = arrays.iter().map(|given| given.argument.clone()).collect();
                return Err(signature.unordered(arguments, free.iter().copied()).into());
            }
        }
    }
    Ok(inputs)
}
