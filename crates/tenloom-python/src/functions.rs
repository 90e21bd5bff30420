//! The functions of the array API standard, and NumPy's that other packages look for.

pub(crate) mod creation;
pub(crate) mod elementwise;
pub(crate) mod fft;
pub(crate) mod linalg;
pub(crate) mod manipulation;
pub(crate) mod reduction;
pub(crate) mod searching;

/// Defines Python functions, and one Rust function that adds them all to a module.
///
/// A row is a name, its Python signature, and a closure that runs without the GIL and gives a tree. An argument
/// after a semicolon takes the other keywords, if there are any. The functions in brackets are defined by hand.
macro_rules! functions {
    (
        $register:ident [$($other:path),* $(,)?]
        $(
            $(#[$($attribute:tt)+])+
            $name:ident $signature:tt |$($argument:ident: $Type:ty),* $(; $keywords:ident: $Keywords:ident)?| $body:expr;
        )*
    ) => {
        $(
            #[pyo3::pyfunction]
            $(#[$($attribute)+])+
            #[pyo3(signature = $signature)]
            #[allow(clippy::too_many_arguments)]
            pub(crate) fn $name(
                py: pyo3::Python<'_>,
                $($argument: $Type,)*
                $($keywords: Option<$Keywords>)?
            ) -> pyo3::PyResult<$crate::tree::Node> {
                $crate::compute::compute(py, move || tenloom::Result::map($body, Into::into))
            }
        )*

        pub(crate) fn $register(module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
            use pyo3::types::PyModuleMethods;

            $(module.add_function(pyo3::wrap_pyfunction!($name, module)?)?;)*
            $(module.add_function(pyo3::wrap_pyfunction!($other, module)?)?;)*
            Ok(())
        }
    };
}
pub(crate) use functions;
