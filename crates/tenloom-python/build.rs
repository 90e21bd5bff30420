//! On macOS, lets the module link without libpython also when maturin does not build it.

fn main() {
    pyo3_build_config::add_extension_module_link_args();
}
