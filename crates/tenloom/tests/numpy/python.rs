//! Running Python, for the tests whose expected values come from it.

use std::path::Path;
use std::process::Command;

/// Runs a script in `folder`, and says whether it could.
///
/// `TENLOOM_PYTHON` names an interpreter that must have the `modules`. Without that variable, a
/// test is skipped if `python3` lacks them.
pub(crate) fn run(modules: &str, script: &str, folder: &Path) -> bool {
    let chosen = std::env::var_os("TENLOOM_PYTHON");
    let execute = |code: &str| {
        let program = chosen.clone().unwrap_or_else(|| "python3".into());
        Command::new(program).args(["-c", code]).current_dir(folder).output()
    };
    if chosen.is_none()
        && !execute(&format!("import {modules}")).is_ok_and(|output| output.status.success())
    {
        eprintln!("skipped: set TENLOOM_PYTHON to a Python that has {modules}");
        return false;
    }
    let output = execute(script).expect("TENLOOM_PYTHON must name a program");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    true
}
