//! Nested tuples, lists and dicts of arrays, as tenloom's trees.

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyList, PyString, PyTuple, PyType};
use pyo3::{IntoPyObjectExt, intern};
use tenloom::symmetric::SymmetricTensor;
use tenloom::{Array, ErrorKind, Flattened, Operand, Rebuilder, Result, Tree};

use crate::arguments::{Term, deeper, number, to_array};
use crate::array::PyArray;
use crate::key::Key;
use crate::symmetric::PyTensor;

/// A tree. All but the values of its arrays is structure, for which `jit` traces again.
#[derive(Clone)]
pub(crate) enum Node {
    Array(Array),
    /// An array that stands for one of Python's numbers.
    Weak(Array),
    Symmetric(SymmetricTensor),
    None,
    Text(String),
    Tuple(Vec<Node>),
    List(Vec<Node>),
    /// Sorted by key, so that the order of insertion does not matter.
    Dict(Vec<(Key, Node)>),
    OrderedDict(Vec<(Key, Node)>),
    /// A named tuple, with the position of its class in [`classes`].
    Named(usize, Vec<Node>),
}

/// A tree whose numbers stay weakly typed.
pub(crate) struct WeakTree(pub Node);

/// What Python's numbers become in a tree.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Numbers {
    Weak,
    /// Arrays of 64 bits. Two trees that must correspond, as a loop's states do, can then mix numbers and arrays.
    Strong,
}

/// The classes of the named tuples that have been met.
fn classes() -> MutexGuard<'static, Vec<Py<PyType>>> {
    static CLASSES: Mutex<Vec<Py<PyType>>> = Mutex::new(Vec::new());
    CLASSES.lock().unwrap_or_else(PoisonError::into_inner)
}

fn ordered_dict(py: Python<'_>) -> PyResult<&Bound<'_, PyAny>> {
    static CLASS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    CLASS.import(py, "collections", "OrderedDict")
}

fn class_number(class: Bound<'_, PyType>) -> usize {
    let mut classes = classes();
    classes.iter().position(|known| known.is(&class)).unwrap_or_else(|| {
        classes.push(class.unbind());
        classes.len() - 1
    })
}

impl Node {
    pub(crate) fn new(object: &Bound<'_, PyAny>, numbers: Numbers) -> PyResult<Self> {
        Self::at_depth(object, numbers, 0)
    }

    fn at_depth(object: &Bound<'_, PyAny>, numbers: Numbers, depth: usize) -> PyResult<Self> {
        let (py, child) = (object.py(), |child: Bound<'_, PyAny>| {
            Self::at_depth(&child, numbers, deeper(depth)?)
        });
        let leaf = |array, is_weak| {
            if is_weak && numbers == Numbers::Weak { Self::Weak(array) } else { Self::Array(array) }
        };
        Ok(if let Ok(own) = object.cast_exact::<PyArray>() {
            let own = own.try_borrow()?;
            leaf(own.array.clone(), own.is_weak)
        } else if let Ok(tuple) = object.cast::<PyTuple>() {
            let items = tuple.iter().map(child).collect::<PyResult<_>>()?;
            let is_named = !object.is_exact_instance_of::<PyTuple>()
                && object.hasattr(intern!(py, "_fields"))?;
            if is_named {
                Self::Named(class_number(object.get_type()), items)
            } else {
                Self::Tuple(items)
            }
        } else if let Ok(list) = object.cast::<PyList>() {
            Self::List(list.iter().map(child).collect::<PyResult<_>>()?)
        } else if let Ok(dict) = object.cast::<PyDict>() {
            let entry = |(key, value)| Ok((Key::new(&key, depth)?, child(value)?));
            if !object.is_exact_instance_of::<PyDict>() && object.is_instance(ordered_dict(py)?)? {
                let items = object.call_method0(intern!(py, "items"))?.try_iter()?;
                Self::OrderedDict(
                    items.map(|item| entry(item?.extract()?)).collect::<PyResult<_>>()?,
                )
            } else {
                let mut entries = dict.iter().map(entry).collect::<PyResult<Vec<_>>>()?;
                entries.sort_by(|(x, _), (y, _)| x.cmp(y));
                Self::Dict(entries)
            }
        } else if let Some(number) = number(object)? {
            leaf(Term::of_number(py, number)?, true)
        } else if let Ok(tensor) = object.cast_exact::<PyTensor>() {
            Self::Symmetric(tensor.get().0.clone())
        } else if object.is_none() {
            Self::None
        } else if object.is_instance_of::<PyString>() {
            Self::Text(object.extract()?)
        } else if object.is_instance_of::<numpy::PyUntypedArray>()
            || object.hasattr(intern!(py, "__array__"))?
        {
            Self::Array(to_array(object, None)?)
        } else {
            return Err(PyTypeError::new_err(format!(
                "a tree holds arrays, numbers, strings and None in tuples, lists and dicts, but no object of type {}",
                object.get_type().name()?
            )));
        })
    }

    fn children(&self) -> Vec<&Self> {
        match self {
            Self::Tuple(items) | Self::List(items) | Self::Named(_, items) => {
                items.iter().collect()
            }
            Self::Dict(entries) | Self::OrderedDict(entries) => {
                entries.iter().map(|(_, value)| value).collect()
            }
            _ => Vec::new(),
        }
    }

    fn children_mut(&mut self) -> Vec<&mut Self> {
        match self {
            Self::Tuple(items) | Self::List(items) | Self::Named(_, items) => {
                items.iter_mut().collect()
            }
            Self::Dict(entries) | Self::OrderedDict(entries) => {
                entries.iter_mut().map(|(_, value)| value).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Whether any leaf stands for one of Python's numbers.
    pub(crate) fn has_numbers(&self) -> bool {
        matches!(self, Self::Weak(_)) || self.children().into_iter().any(Self::has_numbers)
    }

    /// Makes each number an array, of the dtype in which it meets its counterpart in another tree.
    pub(crate) fn typed_like(mut self, other: &Self) -> Result<Self> {
        match (&self, other) {
            (Self::Weak(number), Self::Array(array)) => {
                return Term::Weak(Operand::weak(number.clone()))
                    .beside(&Term::Strong(array.clone()))
                    .map(Self::Array);
            }
            (Self::Weak(number), _) => return Ok(Self::Array(number.clone())),
            _ => {}
        }
        let counterparts = other.children().into_iter().chain(std::iter::repeat(&Self::None));
        for (child, counterpart) in self.children_mut().into_iter().zip(counterparts) {
            *child = std::mem::replace(child, Self::None).typed_like(counterpart)?;
        }
        Ok(self)
    }

    /// Puts a tree in the place of each array, in order.
    pub(crate) fn with_leaves(mut self, leaves: &mut impl Iterator<Item = Self>) -> Self {
        if matches!(self, Self::Array(_) | Self::Weak(_) | Self::Symmetric(_)) {
            return leaves.next().unwrap_or(Self::None);
        }
        for child in self.children_mut() {
            *child = std::mem::replace(child, Self::None).with_leaves(leaves);
        }
        self
    }

    /// The array that a function must have returned.
    pub(crate) fn into_array(self) -> Result<Array> {
        match self {
            Self::Array(array) | Self::Weak(array) => Ok(array),
            Self::Symmetric(scalar) if scalar.rank() == 0 => scalar.to_dense(),
            _ => Err(wrong_result("one array")),
        }
    }

    /// The pair that a function must have returned.
    pub(crate) fn into_pair(self) -> Result<(Self, Self)> {
        let (Self::Tuple(items) | Self::List(items) | Self::Named(_, items)) = self else {
            return Err(wrong_result("a pair"));
        };
        <[_; 2]>::try_from(items).map(Into::into).map_err(|_| wrong_result("a pair"))
    }
}

fn wrong_result(needed: &str) -> tenloom::Error {
    tenloom::Error::custom(PyTypeError::new_err(format!("the function must return {needed}")))
}

impl FromPyObject<'_, '_> for Node {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Self::new(&object, Numbers::Strong)
    }
}

impl FromPyObject<'_, '_> for WeakTree {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Node::new(&object, Numbers::Weak).map(Self)
    }
}

impl<'py> IntoPyObject<'py> for Node {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        match self {
            Self::Array(array) => PyArray::owning(py, array)?.into_bound_py_any(py),
            Self::Weak(array) => {
                PyArray { is_weak: true, ..PyArray::owning(py, array)? }.into_bound_py_any(py)
            }
            Self::Symmetric(tensor) => PyTensor::owning(py, tensor)?.into_bound_py_any(py),
            Self::None => Ok(py.None().into_bound(py)),
            Self::Text(text) => text.into_bound_py_any(py),
            Self::Tuple(items) => PyTuple::new(py, items).map(Bound::into_any),
            Self::List(items) => PyList::new(py, items).map(Bound::into_any),
            Self::Dict(entries) => {
                pyo3::types::IntoPyDict::into_py_dict(entries, py).map(Bound::into_any)
            }
            Self::OrderedDict(entries) => ordered_dict(py)?.call1((entries,)),
            Self::Named(class, items) => {
                let class = classes()[class].bind(py).clone();
                class.call_method1(intern!(py, "_make"), (items,))
            }
        }
    }
}

/// Each node is one list of numbers, which starts with its variant, and then its children.
impl Tree for Node {
    fn flatten(&self, into: &mut Flattened) {
        let mut children = |header: &[i64], items: &[Node]| {
            into.push_numbers(&[header, &[items.len() as i64]].concat());
            items.iter().for_each(|item| item.flatten(into));
        };
        match self {
            Self::Array(array) | Self::Weak(array) => {
                into.push_numbers(&[i64::from(matches!(self, Self::Weak(_)))]);
                array.flatten(into);
            }
            Self::Symmetric(tensor) => {
                into.push_numbers(&[2]);
                tensor.flatten(into);
            }
            Self::None => into.push_numbers(&[3]),
            Self::Text(text) => into
                .push_numbers(&Vec::from_iter([4].into_iter().chain(text.bytes().map(i64::from)))),
            Self::Tuple(items) => children(&[5], items),
            Self::List(items) => children(&[6], items),
            Self::Named(class, items) => children(&[7, *class as i64], items),
            Self::Dict(entries) | Self::OrderedDict(entries) => {
                let mut header = vec![8 + i64::from(matches!(self, Self::OrderedDict(_)))];
                entries.iter().for_each(|(key, _)| key.write(&mut header));
                into.push_numbers(&header);
                for (_, value) in entries {
                    value.flatten(into);
                }
            }
        }
    }

    fn rebuild(from: &mut Rebuilder<'_>) -> Result<Self> {
        let unknown = || ErrorKind::Argument("the structure is not that of a Python tree").into();
        let text = |bytes: &[i64]| {
            String::from_utf8(bytes.iter().map(|&byte| byte as u8).collect()).map_err(|_| unknown())
        };
        let children = |count: i64, from: &mut Rebuilder<'_>| {
            (0..count).map(|_| Self::rebuild(from)).collect::<Result<_>>()
        };
        let entries = |keys: &[i64], from: &mut Rebuilder<'_>| {
            let mut keys = keys.iter();
            std::iter::from_fn(|| Key::read(&mut keys))
                .map(|key| Ok((key, Self::rebuild(from)?)))
                .collect::<Result<_>>()
        };
        match *from.numbers()? {
            [0] => Array::rebuild(from).map(Self::Array),
            [1] => Array::rebuild(from).map(Self::Weak),
            [2] => SymmetricTensor::rebuild(from).map(Self::Symmetric),
            [3] => Ok(Self::None),
            [4, ref bytes @ ..] => text(bytes).map(Self::Text),
            [5, count] => children(count, from).map(Self::Tuple),
            [6, count] => children(count, from).map(Self::List),
            [7, class, count] => {
                children(count, from).map(|items| Self::Named(class as usize, items))
            }
            [8, ref keys @ ..] => entries(keys, from).map(Self::Dict),
            [9, ref keys @ ..] => entries(keys, from).map(Self::OrderedDict),
            _ => Err(unknown()),
        }
    }
}

impl From<Array> for Node {
    fn from(array: Array) -> Self {
        Self::Array(array)
    }
}

impl From<SymmetricTensor> for Node {
    fn from(tensor: SymmetricTensor) -> Self {
        Self::Symmetric(tensor)
    }
}

impl<T: Into<Node>> From<Vec<T>> for Node {
    fn from(items: Vec<T>) -> Self {
        Self::Tuple(items.into_iter().map(Into::into).collect())
    }
}

impl<A: Into<Node>, B: Into<Node>> From<(A, B)> for Node {
    fn from((first, second): (A, B)) -> Self {
        Self::Tuple(vec![first.into(), second.into()])
    }
}

/// One of the named tuples of `tenloom._results`, with these fields.
macro_rules! record {
    ($Class:ident($($field:expr),+ $(,)?)) => {
        $crate::tree::named(stringify!($Class), vec![$($field.into()),+])
    };
}
pub(crate) use record;

pub(crate) fn named(class: &str, fields: Vec<Node>) -> Result<Node> {
    let find = |py: Python<'_>| {
        Ok(class_number(py.import("tenloom._results")?.getattr(class)?.cast_into()?))
    };
    Ok(Node::Named(crate::compute::call_back(find)?, fields))
}
