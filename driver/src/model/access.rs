//! How a pod wants a volume mounted.

#[derive(Clone, Debug)]
pub struct Access {
    pub shape: Shape,
    pub flags: MountFlags,
    /// Whether this must be the volume's only mount.
    pub exclusive: bool,
}

#[derive(Clone, Debug)]
pub enum Shape {
    Block,
    Files {
        /// The filesystem type that is asked for, or empty if any will do.
        fs_type: String,
        /// The mount options that are not [`MountFlags`]. They are passed on to an image's filesystem.
        options: Vec<String>,
    },
}

/// The options that belong to a mount rather than to its filesystem.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MountFlags {
    pub read_only: bool,
    pub no_suid: bool,
    pub no_dev: bool,
    pub no_exec: bool,
    pub no_dir_atime: bool,
    pub no_symlinks: bool,
    /// How access times are updated. `None` keeps the pool's setting.
    pub atime: Option<Atime>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atime {
    Never,
    Relative,
    Strict,
}

impl MountFlags {
    /// Splits mount options into the flags and all the others. As with mount(8), an entry may be a comma-separated
    /// list, and a later option overrides an earlier one.
    pub fn parse(options: &[String]) -> (Self, Vec<String>) {
        let (mut flags, mut others) = (Self::default(), Vec::new());
        for option in options.iter().flat_map(|list| list.split(',')).map(str::trim) {
            match option {
                "ro" | "rw" => flags.read_only = option == "ro",
                "nosuid" | "suid" => flags.no_suid = option == "nosuid",
                "nodev" | "dev" => flags.no_dev = option == "nodev",
                "noexec" | "exec" => flags.no_exec = option == "noexec",
                "nodiratime" | "diratime" => flags.no_dir_atime = option == "nodiratime",
                "nosymfollow" => flags.no_symlinks = true,
                "noatime" => flags.atime = Some(Atime::Never),
                "relatime" | "atime" => flags.atime = Some(Atime::Relative),
                "strictatime" => flags.atime = Some(Atime::Strict),
                "" | "defaults" | "bind" => {}
                other => others.push(other.into()),
            }
        }
        (flags, others)
    }
}
