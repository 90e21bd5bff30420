//! `--device gpu` and `--device cuda`.

use tenloom::Array;

use crate::command::Folder;

fn with_a_matrix() -> Folder {
    let (folder, matrix) =
        (Folder::new(), Array::from_vec([2, 2], vec![1.0_f32, 2.0, 3.0, 4.0]).unwrap());
    tenloom::save(folder.0.path().join("a.npy"), &matrix).unwrap();
    folder
}

#[test]
fn an_option_of_a_gpu_needs_that_gpu() {
    let folder = with_a_matrix();
    folder.fails(&["einsum", "ii", "a.npy", "--host-fallback"], "needs --device gpu");
    folder.fails(&["einsum", "ii", "a.npy", "--tf32", "--device", "gpu"], "needs --device cuda");
    folder.fails(&["einsum", "ii", "a.npy", "--emit", "out"], "needs --device cuda");
}

#[cfg(feature = "cuda")]
#[test]
fn cuda_computes_or_says_what_to_install() {
    let (folder, arguments) = (with_a_matrix(), ["einsum", "ii", "a.npy", "--device", "cuda"]);
    match tenloom::cuda::CudaBackend::new() {
        Ok(_) => assert_eq!(folder.succeeds(&arguments), folder.succeeds(&arguments[..3])),
        Err(error) => folder.fails(&arguments, &error.to_string()),
    }
}

#[cfg(feature = "cuda")]
#[test]
fn emitting_writes_each_kernel_and_nothing_else() {
    let folder = with_a_matrix();
    folder.write("p.tenloom", "tenloom 1  input %x: f32[2, 2]  %e: f32[2, 2] = exp(%x)  %y: f32[2, 2] = cumsum(%e, axis=0)  return %y");
    let listed = folder.succeeds(&[
        "run",
        "p.tenloom",
        "a.npy",
        "-o",
        "y.npy",
        "--device",
        "cuda",
        "--emit",
        "new/out",
    ]);
    let sources = Vec::from_iter(
        listed.lines().map(|file| std::fs::read_to_string(folder.0.path().join(file)).unwrap()),
    );
    assert_eq!(
        (sources.len(), std::fs::read_dir(folder.0.path().join("new/out")).unwrap().count()),
        (2, 2)
    );
    assert!(sources[0].contains("op::exp(v.v0)") && sources[1].contains("tenloom_scan("));
    assert!(!sources.concat().contains("#include") && !folder.0.path().join("y.npy").exists());
    folder.fails(&["einsum", "ii", "a.npy", "--device", "cuda", "--emit", "a.npy"], "a.npy: ");
}

#[cfg(not(feature = "gpu"))]
#[test]
fn a_build_without_the_backend_says_how_to_get_it() {
    with_a_matrix().fails(&["einsum", "ii", "a.npy", "--device", "gpu"], "--features gpu");
}

#[cfg(all(feature = "gpu", feature = "linalg"))]
#[test]
fn both_commands_run_on_the_gpu() -> tenloom::Result<()> {
    let folder = with_a_matrix();
    if let Err(error) = tenloom::gpu::GpuBackend::new() {
        assert!(std::env::var_os("TENLOOM_GPU").is_none(), "{error}");
        folder.fails(&["einsum", "ii", "a.npy", "--device", "gpu"], "no GPU was found");
        return Ok(());
    }
    let timings = folder.succeeds(&[
        "einsum",
        "ij,jk->ki",
        "a.npy",
        "a.npy",
        "-o",
        "b.npy",
        "--device",
        "gpu",
        "--repeat",
        "2",
    ]);
    assert!(timings.starts_with(r#"{"prepare_seconds""#), "{timings}");
    assert_eq!(
        tenloom::load(folder.0.path().join("b.npy"))?.to_vec::<f32>()?,
        [7.0, 15.0, 10.0, 22.0]
    );

    let matrix = tenloom::Input::fixed(tenloom::DType::F32, [2, 2]);
    folder.write(
        "det.tenloom",
        tenloom::trace([matrix], |a: Array| tenloom::linalg::det(&a))?.to_text()?,
    );
    folder.fails(&["run", "det.tenloom", "a.npy", "--device", "gpu"], "does not run on a GPU");
    folder.succeeds(&[
        "run",
        "det.tenloom",
        "a.npy",
        "-o",
        "b.npy",
        "--device",
        "gpu",
        "--host-fallback",
    ]);
    assert!((tenloom::load(folder.0.path().join("b.npy"))?.item::<f32>()? + 2.0).abs() < 1e-6);
    Ok(())
}
