//! Tensors with conserved charges, which store only the blocks that their symmetry allows, and their files.

use std::collections::HashMap;
use std::path::Path;

use tenloom_array::{Error, Result};
use tenloom_io::Format;
pub use tenloom_symmetric::*;

/// What is added to a tensor's name for each of its [arrays](SymmetricTensor::to_arrays).
const SUFFIXES: [&str; 2] = [".legs", ".data"];

/// Writes named tensors to one `.npz` file. A failure leaves an older file as it was.
pub fn save_all(path: impl AsRef<Path>, tensors: &[(&str, &SymmetricTensor)]) -> Result<()> {
    let mut arrays = Vec::new();
    for (name, tensor) in tensors {
        arrays.extend(
            SUFFIXES.map(|suffix| format!("{name}{suffix}")).into_iter().zip(tensor.to_arrays()?),
        );
    }
    let named = Vec::from_iter(arrays.iter().map(|(name, array)| (&name[..], array)));
    crate::save_all(path, &named, Format::Npz)
}

/// Reads the tensors of [`save_all`], with their names and in its order. Any other array in the file is an error.
pub fn load_all(path: impl AsRef<Path>) -> Result<Vec<(String, SymmetricTensor)>> {
    let failure = |cause: String| Error::custom(format!("{}: {cause}", path.as_ref().display()));
    let stray =
        |name: &str| failure(format!("the array {name:?} is not part of a symmetric tensor"));
    let (legs, others): (Vec<_>, _) =
        crate::load_all(&path)?.into_iter().partition(|(name, _)| name.ends_with(SUFFIXES[0]));
    let (mut others, mut tensors) = (HashMap::<_, _>::from_iter(others), Vec::new());
    for (entry, legs) in legs {
        let name = &entry[..entry.len() - SUFFIXES[0].len()];
        let partner = format!("{name}{}", SUFFIXES[1]);
        let data = others
            .remove(&partner)
            .ok_or_else(|| failure(format!("the array {partner:?} is missing")))?;
        let tensor = SymmetricTensor::from_arrays([legs, data]);
        tensors.push((
            name.into(),
            tensor.map_err(|error| failure(format!("{entry:?} and {partner:?}: {error}")))?,
        ));
    }
    others.keys().min().map_or(Ok(tensors), |name| Err(stray(name)))
}

#[test]
fn a_file_of_other_arrays_is_refused_by_name() -> Result<()> {
    let (folder, leg) = (tempfile::tempdir()?, Leg::new(Direction::Out, [(U1(0), 2)])?);
    let (path, [legs, data]) =
        (folder.path().join("a.npz"), SymmetricTensor::eye(&leg)?.to_arrays()?);
    for (arrays, cause) in [
        (&[("a.legs", &legs)][..], r#""a.data" is missing"#),
        (&[("a.legs", &legs), ("a.data", &data), ("b", &data)], r#""b" is not part of"#),
        (&[("a.legs", &legs), ("a.data", &legs)], "must have the shape [4]"),
    ] {
        crate::save_all(&path, arrays, Format::Npz)?;
        let message = load_all(&path).unwrap_err().to_string();
        assert!(message.contains("a.npz") && message.contains(cause), "{message}");
    }
    Ok(())
}
