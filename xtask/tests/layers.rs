//! Modules import one way only, as `docs/architecture.md` lays out.

use regex_lite::Regex;
use std::fs;
use std::path::{Path, PathBuf};

fn in_workspace(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// The code of a module and of all the modules in it, without comments.
fn code_of(module: &Path) -> String {
    if module.is_dir() {
        return fs::read_dir(module).unwrap().map(|entry| code_of(&entry.unwrap().path())).collect();
    }
    let text = fs::read_to_string(module.with_extension("rs")).unwrap();
    text.lines().filter(|line| !line.trim_start().starts_with("//")).map(|line| format!("{line}\n")).collect()
}

/// The first names after `prefix::` in any path or list of imports.
fn names_after(prefix: &str, code: &str) -> Vec<String> {
    let paths = Regex::new(&format!(r"\b{prefix}::(\w+|\{{[^;]*\}};)")).unwrap();
    let name = Regex::new(r"(?:^|[{,])\s*(\w+)").unwrap();
    let names = |path: &str| name.captures_iter(path).map(|found| found[1].to_owned()).collect::<Vec<_>>();
    paths.captures_iter(code).flat_map(|path| names(&path[1])).collect()
}

/// Checks the modules of a crate, counting a name that its root exports as one of the module that defines it.
fn assert_layers(root: &str, layers: &[&str]) {
    let (root, exports) = (in_workspace(root), code_of(&in_workspace(root).join("lib")));
    for (index, layer) in layers.iter().enumerate() {
        let used = names_after("crate", &code_of(&root.join(layer)));
        for later in &layers[index + 1..] {
            let exported = names_after(&format!(r"pub use {later}(?:::[a-z_]+)*"), &exports);
            let wrong = used.iter().find(|name| name == later || exported.contains(name));
            assert_eq!(wrong, None, "`{layer}` imports from `{later}`");
        }
    }
}

#[test]
fn the_host_crate() {
    assert_layers(
        "host-crate/src",
        &["layout", "expr", "native", "plan", "device", "array", "ops", "solver"],
    );
}

#[test]
fn the_kernels() {
    assert_layers(
        "kernels-crate/src",
        &[
            "hw",
            "tile",
            "elementwise",
            "reduce",
            "closure",
            "rows",
            "sort",
            "indexing",
            "random",
            "gemm",
            "conv",
            "solver",
        ],
    );
}

/// These folders' `mod.rs` files declare their modules in the order of the imports.
#[test]
fn the_planner() {
    let declared = Regex::new(r"(?m)^(?:pub )?mod (\w+);").unwrap();
    for folder in ["plan", "plan::gemm", "plan::conv"] {
        let path = in_workspace("host-crate/src").join(folder.replace("::", "/"));
        let list = code_of(&path.join("mod"));
        let modules: Vec<String> = declared.captures_iter(&list).map(|found| found[1].to_owned()).collect();
        assert!(modules.len() > 5);
        for (index, module) in modules.iter().enumerate() {
            let (module_path, prefix) = (path.join(module), format!("crate::{folder}"));
            // In a folder of its own, `super` is mostly that folder.
            let prefix = if module_path.is_dir() { prefix } else { format!("(?:super|{prefix})") };
            let used = names_after(&prefix, &code_of(&module_path));
            let wrong = used.iter().find(|name| modules[index + 1..].contains(name));
            assert_eq!(wrong, None, "`{folder}::{module}` imports a later module");
        }
    }
}

#[test]
fn an_import_is_seen_in_each_of_its_forms() {
    let code = "use crate::ops::map;\nuse crate::{Device,\n    plan::Plan};\nlet x = crate::array::copy();";
    assert_eq!(names_after("crate", code), ["ops", "Device", "plan", "array"]);
}
