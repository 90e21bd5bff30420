//! A model's arrays, by name.

use std::collections::HashMap;
use std::path::Path;

use tenloom::{Array, Error, Result, load_all};

pub(crate) struct Weights(pub HashMap<String, Array>);

impl Weights {
    /// Reads the `model.safetensors` of a folder.
    pub(crate) fn load(folder: &Path) -> Result<Self> {
        Ok(Self(load_all(folder.join("model.safetensors"))?.into_iter().collect()))
    }

    /// Takes an array out, so that its memory can be freed with the caller's copy.
    pub(crate) fn take(&mut self, name: &str) -> Result<Array> {
        self.0.remove(name).ok_or_else(|| Error::custom(format!("the model has no array {name}")))
    }

    /// The `weight` and the `bias` of a layer.
    pub(crate) fn pair(&mut self, layer: &str) -> Result<[Array; 2]> {
        Ok([self.take(&format!("{layer}.weight"))?, self.take(&format!("{layer}.bias"))?])
    }

    pub(crate) fn has(&self, layer: &str) -> bool {
        self.0.contains_key(&format!("{layer}.weight"))
    }
}
