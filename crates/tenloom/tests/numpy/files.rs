//! Array files that NumPy writes, and that it reads back.

use tenloom::io::{ArrayFile, Problem};
use tenloom::{Array, DType, Format, s};

use crate::python;

/// Every file holds 0, 1, 2, ... in row-major order, and is named after its shape.
const WRITE: &str = r#"
import zipfile
import numpy as np
from numpy.lib.format import write_array

for shape in (), (0, 3), (5,), (2, 3, 4):
    for code in "b1 i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split():
        for endian, order, version in ("<", "C", 1), (">", "F", 2), ("<", "F", 3):
            x = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(endian + code, order=order)
            with open(f"{list(shape)} {code} {version}.array", "wb") as file:
                write_array(file, x, (version, 0))

members = dict(
    z=np.arange(3), objects=np.array([{}]), strings=np.array(["a"]), dates=np.array([1], "M8[s]"),
    records=np.zeros(2, [("x", "f8"), ("y", [("z", "i2", 3)])]), a=np.ones((2, 2)).T,
)
np.savez("stored.npz", **members)
np.savez_compressed("deflated.npz", **members)
zipfile.ZIP64_LIMIT = zipfile.ZIP_FILECOUNT_LIMIT = 1
np.savez("zip64.npz", **members)
"#;

#[test]
fn what_numpy_writes_is_read() {
    let folder = tempfile::tempdir().unwrap();
    if !python::run("numpy", WRITE, folder.path()) {
        return;
    }
    let codes = "b1 i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split(' ');
    for (code, &dtype) in codes.zip(DType::PRIMITIVES.iter().filter(|&&dtype| dtype != DType::BF16))
    {
        for (shape, version) in [&[][..], &[0, 3], &[5], &[2, 3, 4]]
            .into_iter()
            .flat_map(|shape| [1, 2, 3].map(|version| (shape, version)))
        {
            let array =
                tenloom::load(folder.path().join(format!("{shape:?} {code} {version}.array")))
                    .unwrap();
            assert_eq!((array.dtype(), &array.shape().unwrap()[..]), (dtype, shape));
            let most = if dtype == DType::Bool { 1 } else { i64::MAX };
            let expected: Vec<_> =
                (0..shape.iter().product::<usize>() as i64).map(|i| i.min(most)).collect();
            assert_eq!(array.astype(DType::I64).unwrap().to_vec::<i64>().unwrap(), expected);
            let layout = array.to_tensor().unwrap().layout().clone();
            assert!(if version == 1 { layout.is_row_major() } else { layout.is_column_major() });
        }
    }
    for name in ["stored.npz", "deflated.npz", "zip64.npz"] {
        let mut file = ArrayFile::open(folder.path().join(name)).unwrap();
        assert_eq!(file.names(), ["z", "objects", "strings", "dates", "records", "a"]);
        for (member, named) in [
            ("objects", "object"),
            ("strings", "string"),
            ("dates", "date and time"),
            ("records", "structured"),
        ] {
            let problem = *file.read(member).unwrap_err().problem;
            assert!(
                matches!(problem, Problem::UnsupportedDType { kind, .. } if kind == named),
                "{problem}"
            );
        }
        assert_eq!(file.read("a").unwrap().to_vec::<f64>().unwrap(), [1.0; 4]);
        assert_eq!(file.read("z").unwrap().to_vec::<i64>().unwrap(), [0, 1, 2]);
    }
}

const READ: &str = r#"
import numpy as np

x = np.arange(24).reshape(2, 3, 4)
views = dict(whole=x, turned=x.T, strided=x[:, ::-1, 1::2], one=x[1, 1, 1], none=x[:0], wide=np.broadcast_to(x, (3000, 2, 3, 4)))
for number, code in enumerate("b1 i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()):
    for source in np.load(f"{number}.npz"), np.load(f"{number}.deflated"), {name: np.load(f"{number} {name}.npy") for name in views}:
        assert list(source) == list(views)
        for name, view in views.items():
            np.testing.assert_array_equal(source[name], view.astype(code), strict=True)
"#;

#[test]
fn numpy_reads_what_is_written() -> tenloom::Result<()> {
    let folder = tempfile::tempdir()?;
    let path = |name: String| folder.path().join(name);
    for (number, &dtype) in
        DType::PRIMITIVES.iter().filter(|&&dtype| dtype != DType::BF16).enumerate()
    {
        let x = Array::arange(24)?.reshape([2, 3, 4])?.astype(dtype)?;
        let views = [
            ("whole", &x),
            ("turned", &x.transpose(..)?),
            ("strided", &x.slice(s![.., ..;-1, 1..;2])?),
            ("one", &x.slice(s![1, 1, 1])?),
            ("none", &x.slice(s![..0])?),
            ("wide", &x.broadcast_to([3000, 2, 3, 4])?),
        ];
        tenloom::save_all(path(format!("{number}.npz")), &views, Format::Npz)?;
        tenloom::save_all(path(format!("{number}.deflated")), &views, Format::NpzCompressed)?;
        views.iter().try_for_each(|(name, view)| {
            tenloom::save(path(format!("{number} {name}.npy")), view)
        })?;
    }
    python::run("numpy", READ, folder.path());
    Ok(())
}

const SAFETENSORS: &str = r#"
import ml_dtypes, numpy as np
from safetensors.numpy import load_file, save_file

arrays = load_file("ours.safetensors")
assert len(arrays) == 14
for name, x in arrays.items():
    np.testing.assert_array_equal(x, np.arange(6).reshape(3, 2).T.astype(x.dtype), name)
assert arrays["bf16"].dtype == ml_dtypes.bfloat16
save_file(arrays, "theirs.safetensors", {"made by": "safetensors"})
"#;

#[test]
fn safetensors_go_both_ways() -> tenloom::Result<()> {
    let (folder, x) = (tempfile::tempdir()?, Array::arange(6)?.reshape([3, 2])?.transpose(..)?);
    let dtypes = DType::PRIMITIVES.iter().filter(|&&dtype| dtype != DType::Complex64);
    let arrays = dtypes.map(|&dtype| x.astype(dtype)).collect::<tenloom::Result<Vec<_>>>()?;
    let named: Vec<_> = arrays.iter().map(|array| (array.dtype().name(), array)).collect();
    tenloom::save_all(folder.path().join("ours.safetensors"), &named, Format::Safetensors)?;
    if python::run("ml_dtypes, safetensors", SAFETENSORS, folder.path()) {
        let theirs = tenloom::load_all(folder.path().join("theirs.safetensors"))?;
        assert_eq!(theirs.len(), arrays.len());
        for (name, array) in theirs {
            assert_eq!(array.dtype().name(), name);
            assert!(array.equal(x.astype(array.dtype())?)?.all(..)?.item::<bool>()?, "{name}");
        }
    }
    Ok(())
}
