use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{AxisConvention, DType, Kind, Layout};

/// A dtype is written as its name, and a caller-defined one as `custom:` and its identity.
impl Serialize for DType {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let prefix = if self.kind() == Kind::Custom { "custom:" } else { "" };
        serializer.collect_str(&format_args!("{prefix}{self}"))
    }
}

/// Only built-in dtypes can be read back, because a name alone does not lead to a caller's type.
impl<'de> Deserialize<'de> for DType {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        DType::from_name(&name).ok_or_else(|| {
            de::Error::invalid_value(de::Unexpected::Str(&name), &"a built-in dtype")
        })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "Layout")]
struct Fields {
    shape: Vec<usize>,
    strides: Vec<isize>,
    offset: usize,
    #[serde(default)]
    convention: Option<AxisConvention>,
}

impl Serialize for Layout {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (shape, strides) = (self.shape().into(), self.strides().into());
        Fields { shape, strides, offset: self.offset(), convention: self.convention() }
            .serialize(serializer)
    }
}

/// The layout is checked as [`Layout::new`] checks it.
impl<'de> Deserialize<'de> for Layout {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Fields { shape, strides, offset, convention } = Fields::deserialize(deserializer)?;
        let layout = Layout::new(&shape, &strides, offset).map_err(de::Error::custom)?;
        match convention {
            Some(convention) => layout.with_convention(convention).map_err(de::Error::custom),
            None => Ok(layout),
        }
    }
}
