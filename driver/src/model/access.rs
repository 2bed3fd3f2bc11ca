//! How a pod wants a volume mounted.

use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, Default)]
pub struct Access {
    pub flags: MountFlags,
    /// No second mount may exist beside this one.
    pub exclusive: bool,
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
    /// `None` keeps the pool's setting.
    pub atime: Option<Atime>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atime {
    Never,
    Relative,
    Strict,
}

impl MountFlags {
    /// As with mount(8), an entry may be a comma-separated list, and the last word on a flag wins.
    pub fn parse(options: &[String]) -> Result<Self> {
        let mut flags = Self::default();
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
                _ => {
                    // The value may be a password meant for some other driver.
                    let name = option.split('=').next().unwrap_or(option);
                    return Err(Error::Invalid(format!(
                        "mount option {name:?} does not apply to a directory; allowed are ro, rw, nosuid, nodev, \
                         noexec, nosymfollow, noatime, nodiratime, relatime and strictatime"
                    )));
                }
            }
        }
        Ok(flags)
    }
}
