//! Finds out from a crate's sources which of its modules use which.

use std::{fs, path::Path};

/// Checks that each module in `source` uses only the layers below its own. `layers` go from top to bottom, and modules
/// in one layer may not use each other.
pub fn check_layers(source: &str, layers: &[&[&str]]) {
    let layer_of = |module: &str| {
        layers.iter().position(|layer| layer.contains(&module)).unwrap_or_else(|| panic!("{module:?} is in no layer"))
    };
    for entry in fs::read_dir(source).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        if ["bin", "lib", "main"].contains(&module) {
            continue;
        }
        for_each_file(&path, 1, &|file, text, depth| {
            let code = text.split("#[cfg(test)]\nmod tests").next().unwrap();
            let used = [modules_after("crate::", text), modules_after(&"super::".repeat(depth), code)].concat();
            for other in used.into_iter().filter(|other| *other != module) {
                assert!(layer_of(other) > layer_of(module), "{} uses {other}, which is not below it", file.display());
            }
        });
    }
}

/// Calls `check` with the path, the text and the depth of each Rust file at or below `path`, which lies `depth` modules
/// deep.
pub fn for_each_file(path: &Path, depth: usize, check: &impl Fn(&Path, &str, usize)) {
    if path.is_dir() {
        for entry in fs::read_dir(path).unwrap().map(Result::unwrap) {
            for_each_file(&entry.path(), depth + usize::from(entry.file_name() != "mod.rs"), check);
        }
    } else if path.extension().is_some_and(|extension| extension == "rs") {
        check(path, &fs::read_to_string(path).unwrap(), depth);
    }
}

/// The modules that `text` names after `root`, either as `root::module` or in a group, `root::{one, two::Item}`.
pub fn modules_after<'a>(root: &str, text: &'a str) -> Vec<&'a str> {
    let first_word = |text: &'a str| text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next();
    let mut modules = Vec::new();
    for rest in text.split(root).skip(1) {
        modules.extend(first_word(rest));
        let mut depth = 0;
        for (position, character) in rest.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match (depth, character) {
                (0, _) => break,
                (1, '{' | ',') => modules.extend(first_word(&rest[position + 1..])),
                _ => {}
            }
        }
    }
    modules.retain(|module| !module.is_empty());
    modules
}

#[test]
fn modules_are_found_in_nested_groups() {
    let text = "use crate::{\n    one::{A, B},\n    two,\n};\nfn f() { crate::three::g(a, b) }";
    assert_eq!(modules_after("crate::", text), ["one", "two", "three"]);
}
