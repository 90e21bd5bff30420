//! Names for a program's values, and what is recorded of each.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tenloom_ops::ValueType;

/// Tells one program or sub-program from every other in the process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ScopeId(u64);

impl ScopeId {
    pub(crate) fn fresh() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// A value of one program. Every other program refuses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value {
    pub(crate) scope: ScopeId,
    pub(crate) index: u32,
}

impl Value {
    /// A number below [`Program::value_count`](crate::Program::value_count), for side tables.
    #[inline]
    pub fn index(self) -> usize {
        self.index as usize
    }
}

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Definition {
    /// This entry of [`Program::inputs`](crate::Program::inputs).
    Input(usize),
    /// This entry of [`Program::captures`](crate::Program::captures).
    Capture(usize),
    /// One of the results of an instruction.
    Result { instruction: usize, position: usize },
}

/// A line of a source file, in any language.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SourceLine {
    /// The file's path.
    pub file: &'static str,
    /// Counted from 1.
    pub line: u32,
}

/// The source line that made something, and the label that the user gave it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Provenance {
    location: Option<SourceLine>,
    function: Option<&'static str>,
    pub(crate) label: Option<Arc<str>>,
}

impl Provenance {
    /// The caller's line.
    #[track_caller]
    pub fn here() -> Self {
        Location::caller().into()
    }

    /// The source line. A program that was read from text has none.
    pub fn location(&self) -> Option<SourceLine> {
        self.location
    }

    /// The same line, where it calls the library function of this name.
    pub fn calling(self, function: &'static str) -> Self {
        Self { function: Some(function), ..self }
    }

    /// The library function that the line called, if that is known.
    pub fn function(&self) -> Option<&'static str> {
        self.function
    }

    /// The label, if one was given.
    pub fn label(&self) -> Option<&str> {
        self.label.as_deref()
    }
}

impl From<&'static Location<'static>> for Provenance {
    fn from(location: &'static Location<'static>) -> Self {
        SourceLine { file: location.file(), line: location.line() }.into()
    }
}

impl From<SourceLine> for Provenance {
    fn from(line: SourceLine) -> Self {
        Self { location: Some(line), ..Self::default() }
    }
}

/// Prints as the end of a message: nothing, or ` (traced at file:line)`.
impl fmt::Display for Provenance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.location.map_or(Ok(()), |at| write!(f, " (traced at {}:{})", at.file, at.line))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ValueInfo {
    pub value_type: ValueType,
    pub definition: Definition,
    pub provenance: Provenance,
}
