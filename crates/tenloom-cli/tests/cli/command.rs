//! Running the built command in a folder of its own.

use std::process::Command;

pub(crate) const TENLOOM: &str = env!("CARGO_BIN_EXE_tenloom");

pub(crate) struct Folder(pub tempfile::TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.0.path().join(name), contents).unwrap();
    }

    /// The exit status, standard output and standard error.
    pub(crate) fn run(&self, arguments: &[&str]) -> (i32, String, String) {
        self.outcome(Command::new(TENLOOM).args(arguments))
    }

    pub(crate) fn outcome(&self, command: &mut Command) -> (i32, String, String) {
        let output = command
            .current_dir(self.0.path())
            // Without it, Mesa complains on standard error.
            .env("XDG_RUNTIME_DIR", self.0.path())
            .output()
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
    }

    #[track_caller]
    pub(crate) fn succeeds(&self, arguments: &[&str]) -> String {
        let (status, out, error) = self.run(arguments);
        assert_eq!((status, &error[..]), (0, ""), "{arguments:?}");
        out
    }

    /// There must be one line of error, with `cause` in it.
    #[track_caller]
    pub(crate) fn fails(&self, arguments: &[&str], cause: &str) {
        let (status, out, error) = self.run(arguments);
        assert_eq!((status, &out[..], error.lines().count()), (1, "", 1), "{error}");
        assert!(error.contains(cause), "{error}");
    }
}
