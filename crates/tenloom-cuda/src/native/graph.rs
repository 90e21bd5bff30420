//! Loaded kernels, and graphs of their launches.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::sys;

use super::context::{Context, check};
use crate::Error;
use crate::driver::{Function, Graph, Launch, THREADS};

pub(super) struct LoadedKernel {
    context: Arc<Context>,
    module: sys::CUmodule,
    function: sys::CUfunction,
}

// SAFETY: any threads may launch a kernel at once.
unsafe impl Send for LoadedKernel {}
// SAFETY: as above.
unsafe impl Sync for LoadedKernel {}

impl LoadedKernel {
    /// # Safety
    ///
    /// The image must be a whole cubin.
    pub(super) unsafe fn new(
        context: &Arc<Context>,
        image: &[u8],
        name: &CStr,
    ) -> Result<Self, Error> {
        let (_current, mut module) = (context.enter()?, null_mut());
        // SAFETY: the caller's promise, and the context is current. The driver copies the image.
        unsafe {
            check("cuModuleLoadData", sys::cuModuleLoadData(&mut module, image.as_ptr().cast()))?;
            let mut kernel = Self { context: context.clone(), module, function: null_mut() };
            check(
                "cuModuleGetFunction",
                sys::cuModuleGetFunction(&mut kernel.function, module, name.as_ptr()),
            )?;
            Ok(kernel)
        }
    }

    /// That of another driver's kernel is null, which every call refuses.
    pub(super) fn handle(function: &Function) -> sys::CUfunction {
        function.downcast_ref::<Self>().map_or(null_mut(), |kernel| kernel.function)
    }
}

impl Drop for LoadedKernel {
    fn drop(&mut self) {
        if let (Ok(_current), Ok(())) = (self.context.enter(), self.context.wait()) {
            // SAFETY: no launch of it is queued any more, and a graph would hold it.
            unsafe { sys::cuModuleUnload(self.module) };
        }
    }
}

pub(super) struct NativeGraph {
    context: Arc<Context>,
    /// An update names its node in the graph that the executable one was made from, so that must stay.
    graph: sys::CUgraph,
    executable: sys::CUgraphExec,
    nodes: Vec<(sys::CUgraphNode, Function)>,
}

// SAFETY: a graph may be used from any thread, by one at a time.
unsafe impl Send for NativeGraph {}

/// Calls `pass` with the description of a launch, whose parameter the driver copies.
fn describe<T>(launch: Launch<'_>, pass: impl FnOnce(&sys::CUDA_KERNEL_NODE_PARAMS) -> T) -> T {
    let mut parameters: [*mut c_void; 1] = [launch.parameter.as_ptr().cast_mut().cast()];
    pass(&sys::CUDA_KERNEL_NODE_PARAMS {
        func: LoadedKernel::handle(launch.function),
        gridDimX: launch.blocks,
        gridDimY: 1,
        gridDimZ: 1,
        blockDimX: THREADS as u32,
        blockDimY: 1,
        blockDimZ: 1,
        sharedMemBytes: 0,
        kernelParams: parameters.as_mut_ptr(),
        extra: null_mut(),
        kern: null_mut(),
        ctx: null_mut(),
    })
}

impl NativeGraph {
    /// # Safety
    ///
    /// Each parameter must have its kernel's type.
    pub(super) unsafe fn new(
        context: &Arc<Context>,
        launches: &[Launch<'_>],
    ) -> Result<Self, Error> {
        let (_current, mut graph) = (context.enter()?, null_mut());
        // SAFETY: the context is current, and the call writes to one local.
        check("cuGraphCreate", unsafe { sys::cuGraphCreate(&mut graph, 0) })?;
        let mut own =
            Self { context: context.clone(), graph, executable: null_mut(), nodes: Vec::new() };
        for &launch in launches {
            let (mut node, before) = (null_mut(), own.nodes.last().map(|(node, _)| node));
            let (list, count) =
                before.map_or((std::ptr::null(), 0), |node| (std::ptr::from_ref(node), 1));
            // SAFETY: the caller's promise, and the list has so many nodes of this graph.
            let add =
                |it: &_| unsafe { sys::cuGraphAddKernelNode_v2(&mut node, graph, list, count, it) };
            check("cuGraphAddKernelNode", describe(launch, add))?;
            own.nodes.push((node, launch.function.clone()));
        }
        // SAFETY: the graph is whole.
        check("cuGraphInstantiate", unsafe {
            sys::cuGraphInstantiateWithFlags(&mut own.executable, graph, 0)
        })?;
        Ok(own)
    }
}

impl Graph for NativeGraph {
    unsafe fn update(&mut self, number: usize, launch: Launch<'_>) -> Result<(), Error> {
        let (_current, node) = (self.context.enter()?, self.nodes[number].0);
        // SAFETY: the caller's promise. Runs that are queued already keep their parameters.
        let set =
            |it: &_| unsafe { sys::cuGraphExecKernelNodeSetParams_v2(self.executable, node, it) };
        check("cuGraphExecKernelNodeSetParams", describe(launch, set))
    }

    unsafe fn launch(&mut self) -> Result<(), Error> {
        let _current = self.context.enter()?;
        // SAFETY: the caller's promise.
        check("cuGraphLaunch", unsafe { sys::cuGraphLaunch(self.executable, self.context.stream) })
    }
}

impl Drop for NativeGraph {
    fn drop(&mut self) {
        let Ok(_current) = self.context.enter() else { return };
        // SAFETY: both are ours. The driver frees an executable graph only once its queued runs are done.
        unsafe {
            if !self.executable.is_null() {
                sys::cuGraphExecDestroy(self.executable);
            }
            sys::cuGraphDestroy(self.graph);
        }
    }
}
