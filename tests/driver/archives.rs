//! `export` and `import`.

use std::{
    collections::BTreeMap,
    io::{Read, Write},
    os::unix::fs::FileExt,
    process::Stdio,
};

use tar::{EntryType, Header};

use crate::prelude::*;

const WORK_FOLDERS: [&str; 3] = ["staging", "waiting", "deleting"];

async fn planted(driver: &Driver) -> Volume {
    let volume = driver.create(claim("planted", "a/b")).await.unwrap();
    tree::plant(&data(&volume));
    let deep = data(&volume).join(["a-long-name-"; 20].concat()).join(["é"; 100].concat());
    fs::create_dir_all(&deep).unwrap();
    symlink(&deep, deep.join("long-link")).unwrap();
    std::os::unix::fs::lchown(&deep, Some(3_000_000_000), Some(3_000_000_001)).unwrap();
    volume
}

async fn imported(driver: &Driver, request: Claim, archive: &[u8]) -> Volume {
    let name = |key: &str| request.0.parameters[&format!("csi.storage.k8s.io/pvc/{key}")].clone();
    driver.import(&format!("{}/{}", name("namespace"), name("name")), archive).unwrap();
    driver.create(request).await.unwrap()
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn a_directory_moves_to_another_node_with_all_its_metadata() {
    let (here, there) = (Driver::on_disk(), Driver::on(Format::Xfs, 320, &[]));
    let (here, there, volume) = (&here.0, &there.0, planted(&here.0).await);
    here.snapshot("s", &volume).await.unwrap();
    let by_path = format!("--path {}", data(&volume).display());
    for (number, source) in ["--claim a/b", "--snapshot a/b", &by_path].into_iter().enumerate() {
        let (archive, name) = (here.export(source).unwrap(), format!("a/v{number}"));
        assert!(archive.len() < 1 << 20, "holes take no room");
        let copy = imported(there, claim(&name, &name), &archive).await;
        assert_eq!(tree::describe(&data(&copy)), tree::describe(&data(&volume)));
    }
    let progress = here.cli("export --claim a/b").output().unwrap().stderr;
    assert_has(&String::from_utf8_lossy(&progress), "exported ");
    assert_has(&here.export("--claim a/other").unwrap_err(), "there is no volume of a/other");
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn an_image_moves_whole_and_only_while_it_is_still() {
    let (driver, _disk) = Driver::on(Format::Ext4, 1024, &[]);
    for fs_type in ["ext4", "xfs"] {
        let request = |name: &str| claim(&format!("{fs_type}-{name}"), &format!("{fs_type}/{name}")).image(fs_type);
        let (volume, source) = (driver.create(request("from")).await.unwrap(), format!("--claim {fs_type}/from"));
        let path = driver.publish(&volume, "from").await.unwrap();
        tree::plant(&path);
        let original = tree::describe(&path);
        assert_has(&driver.export(&source).unwrap_err(), "stop its pods");
        driver.unpublish(&volume, "from").await.unwrap();
        let copy = imported(&driver, request("to"), &eventually(|| driver.export(&source))).await;
        assert_eq!(tree::describe(&driver.publish(&copy, fs_type).await.unwrap()), original);
    }

    // What a pod wrote as blocks stays blocks, however much it looks like a filesystem.
    let raw = driver.create(claim("raw", "raw/from").image("raw").bytes(16 * MIB)).await.unwrap();
    run(Command::new("mkfs.ext4").arg("-q").arg(data(&raw)));
    driver.import("raw/to", &driver.export("--claim raw/from").unwrap()).unwrap();
    assert_fails(driver.create(claim("to", "raw/to").image("ext4")).await, Code::FailedPrecondition, "raw block");
    let copy = driver.create(claim("to", "raw/to").image("raw").bytes(16 * MIB)).await.unwrap();
    assert!(fs::read(data(&copy)).unwrap() == fs::read(data(&raw)).unwrap());
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn gnu_tar_reads_our_archives_and_we_read_its() {
    let (driver, _disk) = Driver::on_disk();
    let (volume, unpacked) = (planted(&driver).await, driver.path("unpacked"));
    // tar knows no sockets.
    fs::remove_file(data(&volume).join("socket")).unwrap();
    let original = tree::describe(&data(&volume));
    let tar = |flags: &str, at: &Path, input: &[u8]| {
        pipe(Command::new("tar").args(flags.split(' ')).arg("--numeric-owner").arg("-C").arg(at).arg("."), input)
            .unwrap()
    };
    fs::create_dir(&unpacked).unwrap();
    tar("-xpf - --xattrs --xattrs-include=*", &unpacked, &driver.export("--claim a/b").unwrap());
    assert_eq!(tree::describe(&unpacked), original);

    let archive = tar("-cf - --format=posix --sparse --xattrs --pax-option=comment=any", &data(&volume), b"");
    assert_eq!(tree::describe(&data(&imported(&driver, claim("posix", "a/posix"), &archive).await)), original);
    let old_holes = tar("-cf - --format=posix --sparse-version=0.1", &data(&volume), b"");
    assert_has(&driver.import("a/old", &old_holes).unwrap_err(), "without --sparse-version");

    // Its default format has neither attributes nor fractions of a second.
    let plain = imported(&driver, claim("gnu", "a/gnu"), &tar("-cf - --exclude=sparse", &data(&volume), b"")).await;
    let outline = |lines: BTreeMap<_, String>| {
        let lines = lines.into_iter().filter(|(path, _)| path != Path::new("sparse"));
        lines.map(|(path, line)| (path, line.split('.').next().unwrap().to_owned())).collect::<Vec<_>>()
    };
    assert_eq!(outline(tree::describe(&data(&plain))), outline(original));
}

/// Made by hand, since no tar program writes most of these. `text` is the content, or a link's target.
fn member(kind: EntryType, path: &str, text: &str) -> Vec<u8> {
    let (mut header, is_link) = (Header::new_ustar(), kind.is_symlink() || kind.is_hard_link());
    header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
    let (target, content) = if is_link { (text, "") } else { ("", text) };
    header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
    header.set_entry_type(kind);
    header.set_size(content.len() as u64);
    header.set_mode(0o755);
    header.set_uid(nix::unistd::getuid().as_raw().into());
    header.set_gid(nix::unistd::getgid().as_raw().into());
    header.set_cksum();
    let mut bytes = [header.as_bytes(), content.as_bytes()].concat();
    bytes.resize(bytes.len().next_multiple_of(512), 0);
    bytes
}

fn extension(records: &[&str]) -> Vec<u8> {
    let lines: String = records.iter().map(|record| format!("{:03} {record}\n", record.len() + 5)).collect();
    member(EntryType::XHeader, "extension", &lines)
}

#[tokio::test]
async fn a_hostile_archive_is_refused_and_leaves_nothing_behind() {
    let driver = Driver::plain();
    let victim = data(&with_note(&driver, claim("victim", "a/victim")).await);
    let (outside, note) = (victim.to_str().unwrap(), victim.join("note").display().to_string());
    let file = |path: &str| member(EntryType::Regular, path, "evil");
    let (symlink, link) = (|to| member(EntryType::Symlink, "link", to), |to| member(EntryType::Link, "hard", to));
    let sparse = |size: &str, map: &str| {
        let records = extension(&["GNU.sparse.major=1", &format!("GNU.sparse.realsize={size}")]);
        vec![records, member(EntryType::Regular, "sparse", &format!("{map:\0<512}data"))]
    };
    let image = |kind: &str| extension(&[&format!("comment=homelab-csi image {kind}")]);
    let before = tree::describe(&victim);
    for (members, cause) in [
        (vec![file("../../../../a/victim/note")], "holds \"..\""),
        (vec![file(&note)], "is absolute"),
        (vec![extension(&["path=x/../../y"]), file("harmless")], "holds \"..\""),
        (vec![extension(&["path=a\0b"]), file("harmless")], "a NUL"),
        (vec![symlink(outside), file("link/note")], "through a symlink"),
        (vec![symlink(outside), member(EntryType::Directory, "link", "")], "through a symlink"),
        (vec![symlink(&note), file("link")], "is in it twice"),
        (vec![link(&note)], "is absolute"),
        (vec![link("../../../../a/victim/note")], "holds \"..\""),
        (vec![symlink(outside), link("link/note")], "through a symlink"),
        (vec![link("later"), file("later")], "no earlier file"),
        (vec![file("file"), file("file/below")], "or a file"),
        (vec![member(EntryType::Symlink, ".", outside)], "has no name"),
        (vec![member(EntryType::Directory, "folder", "content")], "is not a file"),
        (vec![member(EntryType::new(b'M'), "continued", "")], "a type that no file has"),
        (vec![extension(&["size=18446744073709551615"]), file("endless")], "cut off"),
        (vec![extension(&["uid=4294967295"]), file("nobody's")], "a bad owner"),
        (vec![extension(&["mtime=soon"]), file("file")], "a bad time"),
        (vec![member(EntryType::XHeader, "extension", "99 path=x\n"), file("file")], "is damaged"),
        (vec![member(EntryType::XGlobalHeader, "global", "8 uid=1\n"), file("file")], "for all members"),
        (sparse("10", "1\n8\n4\n"), "a bad map"),
        (sparse("10", "2\n4\n2\n0\n2\n"), "a bad map"),
        (sparse("10", "99999999999\n"), "a bad map"),
        (sparse("10", "1\n18446744073709551615\n4\n"), "a bad map"),
        (sparse("18446744073709551615", "1\n0\n4\n"), "cannot write"),
        (vec![image("ext4"), file("volume.img")], "should hold an ext4 image"),
        (vec![image("zfs"), file("volume.img")], "unknown kind"),
        (vec![image("raw"), symlink(&note)], "is not a file"),
        (vec![image("raw"), file("volume.img"), file("more")], "follows an image"),
        (vec![file("one"), vec![0; 1024], file("hidden")], "data after its end"),
        (vec![vec![0x1f; 512]], "not an uncompressed tar"),
        (vec![], "it is empty"),
    ] {
        assert_has(&driver.import("a/b", &[members.concat(), vec![0; 1024]].concat()).unwrap_err(), cause);
        assert_eq!(leftovers(&driver, &WORK_FOLDERS), [""; 0], "{cause}");
    }
    assert_eq!(tree::describe(&victim), before);
    // The builders above do make an archive that is accepted.
    let sound = [file("file"), link("file"), sparse("10", "1\n6\n4\n").concat(), vec![0; 1024]].concat();
    let volume = imported(&driver, claim("r", "a/b"), &sound).await;
    assert_eq!(fs::read(data(&volume).join("sparse")).unwrap(), b"\0\0\0\0\0\0data");
}

#[tokio::test]
async fn an_archive_that_is_cut_off_anywhere_is_refused() {
    let driver = Driver::plain();
    let volume = with_note(&driver, claim("r", "a/b")).await;
    fs::File::create(data(&volume).join("zeros")).unwrap().write_all_at(&[0; 4096], 1 << 20).unwrap();
    let archive = driver.export("--claim a/b").unwrap();
    for length in (0..archive.len()).step_by(256).chain([archive.len() - 1]) {
        assert_has(&driver.import("a/c", &archive[..length]).unwrap_err(), "cut off");
        assert_eq!(leftovers(&driver, &WORK_FOLDERS), [""; 0]);
    }
    assert_note(&data(&imported(&driver, claim("whole", "a/c"), &archive).await));
}

#[tokio::test]
async fn an_import_outlives_a_restart_of_the_driver_and_one_that_is_killed_is_cleared_away() {
    let mut driver = Driver::plain();
    fs::write(data(&with_note(&driver, claim("r", "a/b")).await).join("bulk"), vec![1; 4 << 20]).unwrap();
    let archive = driver.export("--claim a/b").unwrap();
    let (start, rest) = archive.split_at(2 << 20);
    let [mut living, mut killed] = ["a/living", "a/killed"].map(|name| {
        let mut command = driver.cli(&format!("import --claim {name}"));
        let child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        child.stdin.as_ref().unwrap().write_all(start).unwrap();
        child
    });
    assert_eq!(leftovers(&driver, &WORK_FOLDERS).len(), 2);
    stop(&mut killed, Signal::SIGKILL);
    driver.crash_and_restart();
    becomes(1, || leftovers(&driver, &WORK_FOLDERS).len());
    living.stdin.take().unwrap().write_all(rest).unwrap();
    assert!(living.wait().unwrap().success());
    assert_note(&data(&driver.create(claim("living", "a/living")).await.unwrap()));
    assert_eq!(leftovers(&driver, &WORK_FOLDERS), [""; 0]);
}

#[tokio::test]
async fn an_export_holds_its_snapshot_and_fails_if_its_volume_goes() {
    let driver = Driver::plain();
    let volume = with_note(&driver, claim("r", "a/b")).await;
    fs::write(data(&volume).join("bulk"), vec![1; 4 << 20]).unwrap();
    let snapshot = driver.snapshot("s", &volume).await.unwrap();
    // Each stops at a full pipe.
    let [of_volume, of_snapshot] = ["--claim", "--snapshot"].map(|flag| {
        let mut command = driver.cli(&format!("export {flag} a/b"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut start = vec![0; 512];
        child.stdout.as_mut().unwrap().read_exact(&mut start).unwrap();
        move || child.wait_with_output().map(|output| ([start, output.stdout].concat(), output.status)).unwrap()
    });
    assert_fails(driver.delete_snapshot(&snapshot).await, Code::Aborted, "a copy of it is being made");
    assert_has(&driver.ask("snapshots delete a/b").unwrap_err(), "a copy of it is being made");
    driver.delete(&volume).await.unwrap();

    let (archive, status) = of_volume();
    assert!(!status.success());
    assert_has(&driver.import("a/c", &archive).unwrap_err(), "cut off");
    assert_note(&data(&imported(&driver, claim("whole", "a/c"), &of_snapshot().0).await));
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn an_archive_that_does_not_fit_gives_its_space_back() {
    let (driver, _disk) = Driver::on_disk();
    fs::write(data(&with_note(&driver, claim("r", "a/b")).await).join("bulk"), vec![1; 40 << 20]).unwrap();
    disk::take_all_but(&driver.pool, 30 * MIB);
    assert_has(&driver.import("a/c", &driver.export("--claim a/b").unwrap()).unwrap_err(), "No space left");
    assert_eq!(leftovers(&driver, &WORK_FOLDERS), [""; 0]);
    becomes(true, || disk::available(&driver.pool) > 29 * MIB);
}
