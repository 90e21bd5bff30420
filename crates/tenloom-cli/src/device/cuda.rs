//! `--device cuda`.

use std::path::{Path, PathBuf};

use tenloom::cuda::{CudaBackend, CudaOptions, Emitter};
use tenloom::{Device, Explanation, Runtime, default_device};

use super::{Choice, failure};
use crate::error::{Result, invalid};

impl Choice {
    /// Past the last GPU, the turns go round to the first.
    pub(super) fn cuda(&self, turn: usize) -> Result<Device> {
        let open =
            |count: usize| CudaBackend::with_options(self.cuda_options().device(turn % count));
        let backend = CudaBackend::device_count().and_then(open);
        Ok(Runtime::new(backend.map_err(|error| failure("cuda", error))?).device())
    }

    /// Writes the kernels of what `explain` prepares on a device, and gives their files.
    pub(crate) fn emit(
        &self,
        folder: &Path,
        explain: impl FnOnce(&Device) -> Result<Explanation>,
    ) -> Result<Vec<PathBuf>> {
        let emitter = Emitter::new(self.cuda_options(), default_device().runtime());
        let explanation = explain(&Runtime::new(emitter.clone()).device())?;
        if explanation.unplanned_ops > 0 {
            let count = explanation.unplanned_ops;
            eprintln!(
                "note: {count} op(s) depend on sizes that are found as the program runs, so they have no kernels yet"
            );
        }
        std::fs::create_dir_all(folder)
            .map_err(|error| invalid(folder, format!("cannot make this folder: {error}")))?;
        let write = |file: tenloom::cuda::SourceFile| {
            let path = folder.join(file.name);
            Ok(tenloom::io::save_text(&path, &file.source).map(|()| path)?)
        };
        emitter.files().into_iter().map(write).collect()
    }

    fn cuda_options(&self) -> CudaOptions {
        let options =
            if self.tf32 { CudaOptions::default().tf32() } else { CudaOptions::default() };
        if self.host_fallback { options.host_fallback(default_device().runtime()) } else { options }
    }
}
