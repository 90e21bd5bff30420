//! NVIDIA's compiler for CUDA C++ at run time. It needs no driver.

use std::ffi::{CStr, CString};
use std::ptr::{null, null_mut};

use cudarc::nvrtc::sys::{self, nvrtcResult};

use super::need;
use crate::Error;
use crate::driver::Library;

/// Without contraction, each op of a formula is rounded as it is on the CPU. Products ask for `fma` by name.
const OPTIONS: [&CStr; 3] = [c"--std=c++17", c"--fmad=false", c"--ptxas-options=-v"];
/// The first with kernel parameters of more than 4 KiB.
const OLDEST: (i32, i32) = (12, 1);

/// The loaded library.
#[derive(Debug)]
pub struct Nvrtc {
    version: (i32, i32),
}

/// A compiled module.
#[derive(Debug)]
pub struct Compiled {
    /// The machine code.
    pub cubin: Vec<u8>,
    /// Any warnings, and what ptxas reports about each kernel's registers, spills and shared memory.
    pub log: String,
}

fn check(call: &'static str, result: nvrtcResult) -> Result<(), Error> {
    match result {
        nvrtcResult::NVRTC_SUCCESS => Ok(()),
        _ => Err(Error::Call { call, message: format!("{result:?}") }),
    }
}

struct Program(sys::nvrtcProgram);

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: it was created, and is not used again.
        unsafe { sys::nvrtcDestroyProgram(&mut self.0) };
    }
}

impl Nvrtc {
    /// Loads the library.
    pub fn open() -> Result<Self, Error> {
        need(Library::Nvrtc)?;
        let mut version = (0, 0);
        // SAFETY: the library is there, and the call writes to two locals.
        check("nvrtcVersion", unsafe { sys::nvrtcVersion(&mut version.0, &mut version.1) })?;
        let too_old = || Error::TooOld { library: Library::Nvrtc, need: "CUDA 12.1".into() };
        (version >= OLDEST).then_some(Self { version }).ok_or_else(too_old)
    }

    /// All that decides what it makes of a source for a device. Fails if that device and its driver could not run the result.
    pub(super) fn identity_for(
        &self,
        device: &str,
        architecture: u32,
        driver: i32,
    ) -> Result<String, Error> {
        let (mut count, (major, minor)) = (0, self.version);
        // SAFETY: the second call writes as many numbers as the first has counted.
        let known = unsafe {
            check("nvrtcGetNumSupportedArchs", sys::nvrtcGetNumSupportedArchs(&mut count))?;
            let mut known = vec![0; count as usize];
            check("nvrtcGetSupportedArchs", sys::nvrtcGetSupportedArchs(known.as_mut_ptr()))?;
            known
        };
        let reason = if major > driver {
            format!(
                "its driver is for CUDA {driver}, but NVRTC is {major}.{minor}; update the driver, or put NVRTC {driver} (`pip install nvidia-cuda-nvrtc-cu{driver}`) in the place of this one"
            )
        } else if !known.contains(&(architecture as i32)) {
            format!(
                "it is sm_{architecture}, but NVRTC {major}.{minor} compiles only for {known:?}; install one that knows this GPU"
            )
        } else {
            return Ok(format!("NVRTC {major}.{minor} sm_{architecture} {OPTIONS:?}"));
        };
        Err(Error::Unusable { device: device.into(), reason })
    }

    /// Compiles a module for an architecture, such as 90 for `sm_90`.
    pub fn compile(&self, source: &str, architecture: u32) -> Result<Compiled, Error> {
        let text = |text: String| {
            CString::new(text).map_err(|error| Error::Compilation { log: error.to_string() })
        };
        let (source, target) =
            (text(source.into())?, text(format!("--gpu-architecture=sm_{architecture}"))?);
        let options = Vec::from_iter(OPTIONS.into_iter().chain([&*target]).map(CStr::as_ptr));
        let (mut handle, mut size) = (null_mut(), 0);
        // SAFETY: the strings outlive the calls, and each buffer has the size that the call before has asked for.
        unsafe {
            check(
                "nvrtcCreateProgram",
                sys::nvrtcCreateProgram(
                    &mut handle,
                    source.as_ptr(),
                    c"kernel.cu".as_ptr(),
                    0,
                    null(),
                    null(),
                ),
            )?;
            let program = Program(handle);
            let outcome =
                sys::nvrtcCompileProgram(program.0, options.len() as i32, options.as_ptr());
            check("nvrtcGetProgramLogSize", sys::nvrtcGetProgramLogSize(program.0, &mut size))?;
            let mut log = vec![0_u8; size + 1];
            check(
                "nvrtcGetProgramLog",
                sys::nvrtcGetProgramLog(program.0, log.as_mut_ptr().cast()),
            )?;
            let log =
                CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy().into_owned();
            match outcome {
                nvrtcResult::NVRTC_SUCCESS => {}
                nvrtcResult::NVRTC_ERROR_COMPILATION => return Err(Error::Compilation { log }),
                _ => {
                    return Err(Error::Call {
                        call: "nvrtcCompileProgram",
                        message: format!("{outcome:?}: {log}"),
                    });
                }
            }
            check("nvrtcGetCUBINSize", sys::nvrtcGetCUBINSize(program.0, &mut size))?;
            let mut cubin = vec![0_u8; size];
            check("nvrtcGetCUBIN", sys::nvrtcGetCUBIN(program.0, cubin.as_mut_ptr().cast()))?;
            Ok(Compiled { cubin, log })
        }
    }
}
