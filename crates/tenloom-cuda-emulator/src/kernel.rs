//! Compiling a kernel to a shared library, and loading that.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::Mutex;

use tenloom::cuda::Error;

use crate::fibres::{RunThread, run_block};
use crate::{Model, failure};

const SHIM: &str = include_str!("shim.h");
const OPTIONS: &str = "-std=c++17 -shared -fPIC -pipe -s -nostdlib -fno-exceptions -fno-rtti -fno-asynchronous-unwind-tables \
    -fmax-errors=3 -fvisibility=hidden -ffp-contract=off -fno-strict-aliasing -fsanitize-undefined-trap-on-error \
    -fsanitize=alignment,bounds,shift,signed-integer-overflow,integer-divide-by-zero,return";

pub(crate) fn compiler_identity(
    Model { architecture, fault, .. }: &Model,
) -> Result<String, Error> {
    let version =
        Command::new("g++").arg("--version").output().map_err(|error| failure("g++", error))?;
    Ok(format!(
        "{} {OPTIONS} {architecture} {fault:?} {SHIM}",
        String::from_utf8_lossy(&version.stdout)
    ))
}

pub(crate) fn compile(source: &str, model: &Model) -> Result<Vec<u8>, Error> {
    let name = source.lines().next_back().and_then(|definition| definition.split('(').next());
    let mut whole =
        format!("{SHIM}\n#line 1\n{source}\nENTRY_POINTS({})\n", name.unwrap_or_default());
    if let Some([right, wrong]) = model.fault {
        whole = whole.replace(right, wrong);
    }
    let run = || -> std::io::Result<_> {
        let library = tempfile::NamedTempFile::new()?;
        let mut command = Command::new("g++");
        command
            .args(OPTIONS.split_whitespace())
            .arg(format!("-D__CUDA_ARCH__={}0", model.architecture));
        command.args(["-x", "c++", "-", "-lgcc", "-o"]).arg(library.path());
        let mut compiler = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        compiler.stdin.take().expect("it is piped").write_all(whole.as_bytes())?;
        let outcome = compiler.wait_with_output()?;
        Ok(if outcome.status.success() {
            Ok(std::fs::read(library.path())?)
        } else {
            Err(outcome.stderr)
        })
    };
    run()
        .map_err(|error| failure("g++", error))?
        .map_err(|log| Error::Compilation { log: String::from_utf8_lossy(&log).into() })
}

pub(crate) struct Kernel {
    /// Shared memory is the library's static storage, so it runs one block at a time.
    library: Mutex<libloading::Library>,
    start_block: unsafe extern "C" fn(),
    run_thread: RunThread,
    parameter_bytes: usize,
}

impl Kernel {
    /// # Safety
    ///
    /// The image must come from [`compile`].
    pub(crate) unsafe fn load(image: &[u8]) -> Result<Self, Error> {
        let load = || -> Result<Self, Box<dyn std::error::Error>> {
            let mut file = tempfile::NamedTempFile::new()?;
            file.write_all(image)?;
            // SAFETY: the library has no initialisers, and the shim defines these functions with these types.
            unsafe {
                let library = libloading::Library::new(file.path())?;
                let parameter_bytes =
                    library.get::<unsafe extern "C" fn() -> usize>("parameter_bytes")?();
                let (start_block, run_thread) =
                    (*library.get("start_block")?, *library.get("run_thread")?);
                Ok(Self { library: library.into(), start_block, run_thread, parameter_bytes })
            }
        };
        load().map_err(|error| failure("loading a kernel", error))
    }

    /// The last block goes first, so that no kernel gets by on their order.
    ///
    /// # Safety
    ///
    /// The parameter must keep the kernel within allocations.
    pub(crate) unsafe fn run(&self, blocks: u32, parameter: &[u8]) -> Result<(), Error> {
        if parameter.len() != self.parameter_bytes || blocks == 0 {
            return Err(failure(
                "a launch",
                "there is no block, or the parameter has the wrong size",
            ));
        }
        let _library = self.library.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        // SAFETY: the caller's promise, and the lock keeps other blocks out.
        (0..blocks).rev().try_for_each(|block| unsafe {
            (self.start_block)();
            run_block(self.run_thread, block, parameter)
                .map_err(|message| failure("a kernel", message))
        })
    }
}
