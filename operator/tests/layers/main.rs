//! Checks from the sources that each module of the operator uses only the layers below it.

mod sources;

use std::{fs, path::Path};

use sources::{check_layers, for_each_file, modules_after};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src");

/// The layers from top to bottom, as `lib.rs` draws them. Modules in one layer may not use each other.
const LAYERS: &[&[&str]] = &[
    &["serve", "manifests"],
    &["kinds"],
    &["settings"],
    &["routing", "install"],
    &["clients", "keyring"],
    &["runtime"],
];

#[test]
fn each_module_uses_only_the_layers_below_it() {
    check_layers(SOURCE, LAYERS);
}

#[test]
fn no_kind_uses_the_folder_of_another() {
    let folder = Path::new(SOURCE).join("kinds");
    for kind in kinds().iter().map(String::as_str).chain(["shared"]) {
        for_each_file(&folder.join(kind), 1, &|file, text, depth| {
            // Only the operator's own modules count here, not those of the same names in `homelab_api`.
            let statements = text.split(';').filter(|statement| !statement.contains("homelab_api::"));
            let roots = ["kinds::".to_owned(), "super::".repeat(depth)];
            for used in statements.flat_map(|it| roots.iter().flat_map(move |root| modules_after(root, it))) {
                assert!(used == kind || !kinds().iter().any(|other| other == used), "{} uses {used}", file.display());
            }
        });
    }
}

#[test]
fn the_runtime_knows_no_kind_and_no_flag() {
    for_each_file(&Path::new(SOURCE).join("runtime"), 1, &|file, text, _| {
        let named = modules_after("kinds::", text);
        assert!(!kinds().iter().any(|kind| named.contains(&&**kind)), "{} names a kind", file.display());
        assert!(!text.contains("clap::"), "{} has flags", file.display());
    });
}

#[test]
fn only_the_program_uses_the_command_line_crate() {
    for module in LAYERS.concat() {
        for path in [module.to_owned(), format!("{module}.rs")].map(|name| Path::new(SOURCE).join(name)) {
            if path.exists() {
                for_each_file(&path, 1, &|file, text, _| assert!(!text.contains("homelab_cli"), "{}", file.display()));
            }
        }
    }
}

/// The names of the kinds' folders.
fn kinds() -> Vec<String> {
    let entries = fs::read_dir(Path::new(SOURCE).join("kinds")).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| !["mod.rs", "shared"].contains(&&**name)).collect()
}
