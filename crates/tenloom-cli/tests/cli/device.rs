//! `--device gpu`.

use tenloom::Array;

use crate::command::Folder;

fn with_a_matrix() -> Folder {
    let (folder, matrix) =
        (Folder::new(), Array::from_vec([2, 2], vec![1.0_f32, 2.0, 3.0, 4.0]).unwrap());
    tenloom::save(folder.0.path().join("a.npy"), &matrix).unwrap();
    folder
}

#[test]
fn a_fallback_needs_a_gpu() {
    with_a_matrix().fails(&["einsum", "ii", "a.npy", "--host-fallback"], "needs --device gpu");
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
