//! The real `homelab-csi`, started on a scratch folder and called over its socket.

use std::{
    fs,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    os::unix::{fs::PermissionsExt, net::UnixStream},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
};

use homelab_proto::csi::{
    controller_client::ControllerClient,
    node_client::NodeClient,
    volume_capability::{AccessMode, AccessType, MountVolume, access_mode::Mode},
    *,
};
use nix::{
    mount::{MntFlags, umount2},
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tempfile::TempDir;
use tonic::{
    Code, Status,
    transport::{Channel, Endpoint},
};

use crate::{
    assert_has, attempt,
    disk::{self, Disk, Format},
    eventually, program, run, stop,
};

pub const MIB: i64 = 1 << 20;
pub const GIB: i64 = 1 << 30;

pub struct Driver {
    pub pool: PathBuf,
    /// For the next start.
    pub extra_args: Vec<String>,
    process: Option<Child>,
    folder: TempDir,
}

impl Driver {
    /// Not yet started.
    pub fn prepare() -> Self {
        let folder = TempDir::new().unwrap();
        // Tests of who may enter a volume must not pass because of this folder.
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
        let pool = folder.path().join("pool");
        fs::create_dir(&pool).unwrap();
        let extra_args = vec![format!("--state-dir={}", folder.path().join("state").display())];
        Self { pool, extra_args, process: None, folder }
    }

    /// Needs no root, and cannot mount.
    pub fn plain() -> Self {
        let mut driver = Self::prepare();
        driver.start();
        driver
    }

    /// With its pool on a loop filesystem, in a private mount namespace.
    pub fn on_disk() -> (Self, Disk) {
        Self::on(Format::Ext4, 256, &[])
    }

    pub fn on(format: Format, mebibytes: u64, args: &[&str]) -> (Self, Disk) {
        disk::enter_private_namespace();
        let mut driver = Self::prepare();
        driver.extra_args.extend(args.iter().map(|&arg| arg.into()));
        let disk = Disk::new(driver.path("disk.img"), format, mebibytes);
        disk.mount(&driver.pool);
        driver.start();
        (driver, disk)
    }

    /// A path beside the pool.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn endpoint(&self) -> String {
        format!("unix://{}", self.path("csi.sock").display())
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(program("homelab-csi"));
        command.args(["serve", "--node-id=node1", "--endpoint", &self.endpoint(), "--pool"]).arg(&self.pool);
        command.args(&self.extra_args);
        command
    }

    /// A command for this pool, given as words with spaces between them. It knows of no cluster.
    pub fn cli(&self, words: &str) -> Command {
        let mut command = Command::new(program("homelab-csi"));
        command.args(words.split(' ')).env_clear().env("HOMELAB_POOLS", &self.pool);
        command
    }

    pub fn ask(&self, words: &str) -> Result<String, String> {
        attempt(&mut self.cli(words), "")
    }

    /// What a command lists.
    pub fn rows(&self, words: &str) -> Vec<serde_json::Value> {
        serde_json::from_str(&run(self.cli(words).arg("--json"))).unwrap()
    }

    pub fn export(&self, source: &str) -> Result<Vec<u8>, String> {
        pipe(&mut self.cli(&format!("export {source}")), b"")
    }

    pub fn import(&self, claim: &str, archive: &[u8]) -> Result<(), String> {
        pipe(&mut self.cli(&format!("import --claim {claim}")), archive).map(drop)
    }

    pub fn start(&mut self) {
        self.start_as(&mut self.command());
    }

    pub fn start_as(&mut self, command: &mut Command) {
        let log = fs::File::options().create(true).append(true).open(self.path("log")).unwrap();
        self.process = Some(command.stderr(log).spawn().unwrap());
        eventually(|| {
            assert!(self.process.as_mut().unwrap().try_wait().unwrap().is_none(), "the driver exited");
            UnixStream::connect(self.path("csi.sock"))
        });
    }

    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        stop(&mut self.process.take().unwrap(), signal)
    }

    /// Does not wait.
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid().parse().unwrap()), signal).unwrap();
    }

    /// Undoes every mount and loop device that leads into the pool, as a reboot would.
    pub fn release_pool(&self) {
        for point in disk::mount_points_below(self.folder.path()).iter().rev().filter(|point| **point != self.pool) {
            let _ = umount2(point, MntFlags::MNT_DETACH);
        }
        // Raw volumes' devices stay until told otherwise. The others go by themselves, and are then someone else's.
        for device in disk::loop_devices_below(&self.pool) {
            if fs::read(format!("/sys/block/{device}/loop/autoclear")).is_ok_and(|flag| flag == b"0\n") {
                let _ = Command::new("losetup").arg("-d").arg(format!("/dev/{device}")).status();
            }
        }
    }

    pub fn pid(&self) -> String {
        self.process.as_ref().unwrap().id().to_string()
    }

    pub fn crash_and_restart(&mut self) {
        self.stop(Signal::SIGKILL);
        self.start();
    }

    /// From the next start, on a free port.
    pub fn serve_http(&mut self) {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        self.extra_args.push(format!("--health-address={address}"));
    }

    /// The whole reply, with its headers.
    pub fn get(&self, path: &str) -> String {
        let address = self.extra_args.iter().find_map(|arg| arg.strip_prefix("--health-address=")).unwrap();
        let (mut stream, mut reply) = (eventually(|| TcpStream::connect(address)), String::new());
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut reply).unwrap();
        reply
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    fn channel(&self) -> Channel {
        Endpoint::from_shared(self.endpoint()).unwrap().connect_lazy()
    }

    pub fn controller(&self) -> ControllerClient<Channel> {
        ControllerClient::new(self.channel())
    }

    pub fn node(&self) -> NodeClient<Channel> {
        NodeClient::new(self.channel())
    }

    pub async fn create(&self, request: Claim) -> Result<Volume, Status> {
        Ok(self.controller().create_volume(request.0).await?.into_inner().volume.unwrap())
    }

    pub async fn delete(&self, volume: &Volume) -> Result<(), Status> {
        self.controller().delete_volume(DeleteVolumeRequest { volume_id: volume.volume_id.clone() }).await.map(drop)
    }

    pub async fn list(&self, max_entries: i32, token: &str) -> Result<(Vec<String>, String), Status> {
        let request = ListVolumesRequest { max_entries, starting_token: token.into() };
        let page = self.controller().list_volumes(request).await?.into_inner();
        Ok((page.entries.into_iter().map(|entry| entry.volume.unwrap().volume_id).collect(), page.next_token))
    }

    pub async fn condition(&self, volume: &Volume) -> Result<VolumeCondition, Status> {
        let request = ControllerGetVolumeRequest { volume_id: volume.volume_id.clone() };
        Ok(self
            .controller()
            .controller_get_volume(request)
            .await?
            .into_inner()
            .status
            .unwrap()
            .volume_condition
            .unwrap())
    }

    pub async fn snapshot(&self, name: &str, volume: &Volume) -> Result<Snapshot, Status> {
        self.snapshot_with(name, volume, "auto").await
    }

    pub async fn snapshot_with(&self, name: &str, volume: &Volume, atomic: &str) -> Result<Snapshot, Status> {
        let parameters = [("atomic".into(), atomic.into())].into();
        let request =
            CreateSnapshotRequest { name: name.into(), source_volume_id: volume.volume_id.clone(), parameters };
        Ok(self.controller().create_snapshot(request).await?.into_inner().snapshot.unwrap())
    }

    pub async fn delete_snapshot(&self, snapshot: &Snapshot) -> Result<(), Status> {
        self.controller()
            .delete_snapshot(DeleteSnapshotRequest { snapshot_id: snapshot.snapshot_id.clone() })
            .await
            .map(drop)
    }

    pub async fn snapshots(&self) -> Vec<Snapshot> {
        let entries =
            self.controller().list_snapshots(ListSnapshotsRequest::default()).await.unwrap().into_inner().entries;
        entries.into_iter().filter_map(|entry| entry.snapshot).collect()
    }

    pub async fn stats(&self, volume: &Volume, target: &str) -> NodeGetVolumeStatsResponse {
        let request = NodeGetVolumeStatsRequest {
            volume_id: volume.volume_id.clone(),
            volume_path: self.path(target).display().to_string(),
        };
        self.node().node_get_volume_stats(request).await.unwrap().into_inner()
    }

    pub async fn expand(&self, volume: &Volume, target: &str, required_bytes: i64) -> Result<i64, Status> {
        let request = NodeExpandVolumeRequest {
            volume_id: volume.volume_id.clone(),
            volume_path: self.path(target).display().to_string(),
            capacity_range: Some(CapacityRange { required_bytes, limit_bytes: 0 }),
        };
        Ok(self.node().node_expand_volume(request).await?.into_inner().capacity_bytes)
    }

    pub async fn capacity(&self) -> i64 {
        self.controller().get_capacity(GetCapacityRequest::default()).await.unwrap().into_inner().available_capacity
    }

    /// Publishes as ReadWriteOnce at `target`, beside the pool, and returns that path.
    pub async fn publish(&self, volume: &Volume, target: &str) -> Result<PathBuf, Status> {
        self.publish_as(volume, target, capability(Mode::SingleNodeMultiWriter, &[]), false).await
    }

    pub async fn publish_as(
        &self,
        volume: &Volume,
        target: &str,
        capability: VolumeCapability,
        readonly: bool,
    ) -> Result<PathBuf, Status> {
        let request = NodePublishVolumeRequest {
            volume_id: volume.volume_id.clone(),
            target_path: self.path(target).display().to_string(),
            volume_capability: Some(capability),
            readonly,
        };
        self.node().node_publish_volume(request).await.map(|_| self.path(target))
    }

    pub async fn unpublish(&self, volume: &Volume, target: &str) -> Result<(), Status> {
        let target_path = self.path(target).display().to_string();
        let request = NodeUnpublishVolumeRequest { volume_id: volume.volume_id.clone(), target_path };
        self.node().node_unpublish_volume(request).await.map(drop)
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if self.process.is_some() {
            self.stop(Signal::SIGKILL);
        }
        if std::thread::panicking() {
            let log = self.log();
            eprintln!(
                "---- the end of the driver's log ----\n{}",
                &log[log.floor_char_boundary(log.len().saturating_sub(16_000))..]
            );
        }
        self.release_pool();
        while umount2(&self.pool, MntFlags::MNT_DETACH).is_ok() {}
    }
}

/// Like [`attempt`], for bytes. Only one of the input and the output may be large.
pub fn pipe(command: &mut Command, input: &[u8]) -> Result<Vec<u8>, String> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let _ = child.stdin.take().unwrap().write_all(input);
    let output = child.wait_with_output().unwrap();
    if output.status.success() { Ok(output.stdout) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
}

pub fn capability(mode: Mode, flags: &[&str]) -> VolumeCapability {
    let mount = MountVolume { fs_type: String::new(), mount_flags: flags.iter().map(|&flag| flag.into()).collect() };
    VolumeCapability {
        access_type: Some(AccessType::Mount(mount)),
        access_mode: Some(AccessMode { mode: mode.into() }),
    }
}

pub fn block() -> VolumeCapability {
    VolumeCapability {
        access_type: Some(AccessType::Block(Default::default())),
        ..capability(Mode::SingleNodeMultiWriter, &[])
    }
}

/// A CreateVolume request as csi-provisioner sends it.
#[derive(Clone)]
pub struct Claim(pub CreateVolumeRequest);

/// `claim` is `namespace/name`.
pub fn claim(request: &str, claim: &str) -> Claim {
    let (namespace, name) = claim.split_once('/').unwrap();
    let request = CreateVolumeRequest {
        name: request.into(),
        volume_capabilities: vec![capability(Mode::SingleNodeMultiWriter, &[])],
        ..CreateVolumeRequest::default()
    };
    Claim(request)
        .bytes(GIB)
        .with("csi.storage.k8s.io/pvc/namespace", namespace)
        .with("csi.storage.k8s.io/pvc/name", name)
}

impl Claim {
    pub fn with(mut self, key: &str, value: &str) -> Self {
        self.0.parameters.insert(key.into(), value.into());
        self
    }

    pub fn at(self, location: &Path) -> Self {
        self.with("storageLocation", location.to_str().unwrap())
    }

    /// `fs_type` is `ext4`, `xfs` or `raw`.
    pub fn image(mut self, fs_type: &str) -> Self {
        let capability = &mut self.0.volume_capabilities[0];
        match &mut capability.access_type {
            Some(AccessType::Mount(mount)) if fs_type != "raw" => mount.fs_type = fs_type.into(),
            _ => *capability = block(),
        }
        self.with("backend", "image")
    }

    pub fn restoring(self, snapshot: &Snapshot) -> Self {
        self.from(volume_content_source::Type::Snapshot(volume_content_source::SnapshotSource {
            snapshot_id: snapshot.snapshot_id.clone(),
        }))
    }

    pub fn cloning(self, volume: &Volume) -> Self {
        self.from(volume_content_source::Type::Volume(volume_content_source::VolumeSource {
            volume_id: volume.volume_id.clone(),
        }))
    }

    fn from(mut self, source: volume_content_source::Type) -> Self {
        self.0.volume_content_source = Some(VolumeContentSource { r#type: Some(source) });
        self
    }

    pub fn bytes(mut self, required_bytes: i64) -> Self {
        self.0.capacity_range = Some(CapacityRange { required_bytes, limit_bytes: 0 });
        self
    }
}

/// Where the driver says that the volume's data is.
pub fn data(volume: &Volume) -> PathBuf {
    volume.volume_context["path"].clone().into()
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(result: Result<T, Status>, code: Code, cause: &str) {
    let status = result.unwrap_err();
    assert_eq!(status.code(), code, "{}", status.message());
    assert_has(status.message(), cause);
}

/// The sorted names in a directory.
pub fn entries(path: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(path).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}
