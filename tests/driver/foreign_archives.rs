//! `import` of the archives that other programs make, and `take-in` of other programs' folders.

use std::{collections::BTreeMap, os::unix::fs::FileExt, path::PathBuf};

use crate::prelude::*;

/// Runs a shell command in `folder`, and returns its output.
fn shell(folder: &Path, script: &str) -> Vec<u8> {
    pipe(Command::new("sh").args(["-ec", script]).current_dir(folder), b"").unwrap()
}

/// Imports an archive, and returns the folder of the claim that adopts it.
async fn imported(driver: &Driver, name: &str, archive: &[u8]) -> PathBuf {
    driver.import(&format!("a/{name}"), archive).unwrap_or_else(|error| panic!("{name}: {error}"));
    data(&driver.create(claim(name, &format!("a/{name}"))).await.unwrap())
}

/// A folder with links, and a file with more holes than one header can list.
fn plant(driver: &Driver) -> PathBuf {
    let source = driver.path("source");
    fs::create_dir_all(source.join("folder/inner")).unwrap();
    let sparse = fs::File::create(source.join("sparse")).unwrap();
    (0..40).for_each(|number| sparse.write_all_at(b"island", number << 17).unwrap());
    sparse.set_len(6 << 20).unwrap();
    // The first file's name is also how bzip2's output starts.
    shell(&source, "echo 1 >BZh; echo 2 >folder/inner/file; ln BZh folder/linked; ln -s BZh link; chmod 750 folder");
    shell(&source, "find . -exec touch -h -d @1000000000 {} +");
    source
}

fn without_holes(lines: BTreeMap<PathBuf, String>) -> BTreeMap<PathBuf, String> {
    lines.into_iter().map(|(path, line)| (path, line.replace("holes true", "holes false"))).collect()
}

#[tokio::test]
async fn what_gnu_tar_makes_with_its_everyday_options_is_imported() {
    let driver = Driver::plain();
    let source = plant(&driver);
    let original = tree::describe(&source);
    let scripts = [
        "find . | tar -cf - -T -",
        "find . -depth | tar -cf - --no-recursion -T -",
        "tar -cf - BZh .",
        "tar -cf - --format=v7 .",
        "tar -cf - --format=ustar .",
        "tar -cf - --format=oldgnu .",
        "tar -cf - --label=mine .",
        "tar -cf - --format=posix --label=mine --acls --selinux .",
        "tar -cf - --listed-incremental=../list .",
        "tar -cf - --blocking-factor=1 .",
    ];
    for (number, script) in scripts.into_iter().enumerate() {
        let copy = imported(&driver, &format!("v{number}"), &shell(&source, script)).await;
        assert_eq!(without_holes(tree::describe(&copy)), without_holes(original.clone()), "{script}");
    }
    assert_eq!(tree::describe(&imported(&driver, "sparse", &shell(&source, "tar -Scf - .")).await), original);

    let changes = shell(&source, "tar -cf - --listed-incremental=../list .");
    assert_has(&driver.import("a/changes", &changes).unwrap_err(), "not an incremental one");
    let append = "tar -cf ../tar .; echo new >folder/inner/file; touch -d @-9 folder/inner/file; chmod 700 folder";
    let appended =
        shell(&source, &format!("{append}; tar -rf ../tar ./folder/inner/file --no-recursion folder; cat ../tar"));
    assert_eq!(
        without_holes(tree::describe(&imported(&driver, "appended", &appended).await)),
        without_holes(tree::describe(&source))
    );
}

#[test]
#[ignore = "needs the tools: make test"]
fn a_compressed_archive_is_named_with_the_command_that_makes_it_importable() {
    let driver = Driver::plain();
    let source = plant(&driver);
    shell(&source, "head -c 4096 /dev/urandom >noise");
    for program in ["gzip", "zstd", "xz"] {
        // The first is shorter than one block of tar.
        for (number, what) in ["link", "noise"].into_iter().enumerate() {
            let (name, archive) =
                (format!("a/{program}{number}"), format!("tar -cf - {what} | {program} | tee ../FILE"));
            let refusal = driver.import(&name, &shell(&source, &archive)).unwrap_err();
            assert_has(&refusal, &format!("compressed with {program}"));
            let cure = refusal.trim().rsplit(": ").next().unwrap();
            driver.import(&name, &shell(&driver.path(""), cure)).unwrap();
        }
    }
}

#[tokio::test]
async fn attributes_of_macos_are_left_out_and_acls_as_text_are_kept() {
    let driver = Driver::plain();
    let source = plant(&driver);
    let with = |records: &[(&str, &str)]| {
        let mut builder = tar::Builder::new(Vec::new());
        builder.append_pax_extensions(records.iter().map(|(key, value)| (*key, value.as_bytes()))).unwrap();
        builder.append_path_with_name(source.join("BZh"), "file").unwrap();
        builder.into_inner().unwrap()
    };
    let apple = with(&[
        ("LIBARCHIVE.xattr.com.apple.provenance", "AQIA"),
        ("SCHILY.xattr.com.apple.provenance", "\x01\x02\0"),
        ("SCHILY.xattr.user.mine", "kept"),
    ]);
    fs::write(driver.path("apple.tar"), apple).unwrap();
    let said = driver.cli("import --claim a/b").stdin(fs::File::open(driver.path("apple.tar")).unwrap()).output();
    assert_has(&String::from_utf8_lossy(&said.unwrap().stderr), "leaving out the attribute com.apple.provenance");
    let copy = data(&driver.create(claim("r", "a/b")).await.unwrap());
    assert_has(&tree::describe(&copy)[Path::new("file")], " user.mine=kept");

    let acl =
        |user: &str| with(&[("SCHILY.acl.access", &format!("user::rw-\n{user}\ngroup::r--\nmask::r--\nother::r--\n"))]);
    for (name, user) in [("gnu", "user:1234:r--"), ("bsd", "user:bob:r--:1234")] {
        let copy = imported(&driver, name, &acl(user)).await;
        assert_has(&tree::describe(&copy)[Path::new("file")], r"\x02\x00\x04\x00\xd2\x04\x00\x00");
    }
    assert_has(&driver.import("a/named", &acl("user:bob:r--")).unwrap_err(), "tar --xattrs");
}

#[tokio::test]
async fn a_folder_in_the_second_pool_is_taken_in_there() {
    let mut driver = Driver::prepare();
    let second = driver.path("second");
    driver.extra_args.push(format!("--pool={}", second.display()));
    driver.start();
    fs::create_dir(second.join("old")).unwrap();
    fs::write(second.join("old/note"), "precious").unwrap();
    let words =
        format!("take-in --pool {0} --pool {1} --from {1}/old --claim a/b", driver.pool.display(), second.display());
    assert_has(&driver.ask(&words).unwrap(), &format!("waits in pool {}", second.display()));
    assert_has(&driver.ask(&words).unwrap(), "already taken in");
    assert_note(&data(&driver.create(claim("r", "a/b").at(&second)).await.unwrap()));
}
