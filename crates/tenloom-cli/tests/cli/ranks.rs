//! Two ranks of Open MPI on this machine.

use std::process::{Command, Output};

use tenloom::{Array, DType, Format};

use crate::command::Folder;

/// `tenloom einsum`, with its own arguments on each rank.
fn launch<'a>(folder: &Folder, ranks: [&[&'a str]; 2]) -> Output {
    let command = |arguments: &[&'a str]| {
        [&["-n", "1", env!("CARGO_BIN_EXE_tenloom"), "einsum"], arguments].concat()
    };
    Command::new("mpirun")
        .args(["--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader"])
        .args(ranks.map(command).join(&":"))
        .current_dir(folder.0.path())
        .output()
        .expect("the feature `mpi` needs `mpirun`")
}

fn save(folder: &Folder, name: &str, tensor: &Array) {
    let named = ["arr_0", "arr_1", "arr_2", "arr_3"].map(|name| (name, tensor));
    tenloom::save_all(folder.0.path().join(name), &named, Format::Npz).unwrap();
}

#[test]
fn two_ranks_share_the_slices_and_one_gives_the_sum() {
    let folder = Folder::new();
    for (dtype, cap) in [(DType::I32, "50"), (DType::Complex32, "1000000")] {
        let draws = Array::normal([5; 3], DType::Complex64, 1).unwrap() * 2.0;
        let whole = Array::complex(
            &draws.real().unwrap().floor().unwrap(),
            draws.imag().unwrap().floor().unwrap(),
        )
        .unwrap();
        save(
            &folder,
            "x.npz",
            &if dtype == DType::Complex32 { whole } else { whole.real().unwrap() }
                .astype(dtype)
                .unwrap(),
        );
        let arguments = ["abc,ade,bdf,cef->a", "x.npz", "--max-size", cap];
        let output = launch(&folder, [&arguments; 2]);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        assert_eq!(
            String::from_utf8(output.stdout).unwrap(),
            folder.succeeds(&["einsum", arguments[0], "x.npz"])
        );
    }
}

#[test]
fn ranks_that_differ_fail_and_do_not_hang() {
    let folder = Folder::new();
    save(&folder, "x.npz", &Array::ones([2]).unwrap());
    save(&folder, "y.npz", &Array::ones([3]).unwrap());
    for (other, cause) in [("y.npz", "the ranks differ"), ("absent.npz", "absent.npz")] {
        let output = launch(&folder, [&["i,i,i,i->i", "x.npz"], &["i,i,i,i->i", other]]);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && message.contains(cause), "{message}");
    }
}

#[test]
fn a_rank_without_its_device_fails_all() {
    let folder = Folder::new();
    save(&folder, "x.npz", &Array::ones([2]).unwrap());
    let output =
        launch(&folder, [&["i,i,i,i->i", "x.npz"], &["i,i,i,i->i", "x.npz", "--device", "gpu"]]);
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && message.contains("rank 1: --device gpu"), "{message}");
}
