//! The pinned builds of the engine. Every hash is a SHA-256.

use anyhow::{Result, bail, ensure};

pub const VERSION: &str = "26.7.3";
pub(super) const NPM_VERSION: &str = "26.7.3-stable.1";

/// Fails on a system that the engine is not made for, whatever library is named.
pub fn ensure_supported() -> Result<()> {
    ensure!(
        !cfg!(windows),
        "this needs a ledger on this machine, and its engine does not run on Windows. Run \
         `tokenledger up` in WSL or on another machine, and `tokenledger machine invite` there. That \
         prints the `tokenledger login` to run here, after which this machine exports to that \
         ledger and shows its reports and dashboards"
    );
    Ok(())
}

pub(super) struct Build {
    /// Where this is not pinned, the release archive is kept, and vouches for the library.
    pub(super) library_sha256: Option<&'static str>,
    /// A package with no pinned hash could not be checked, so it is not listed.
    pub(super) npm: Option<Archive>,
    pub(super) release: Archive,
}

#[derive(Clone, Copy)]
pub(super) struct Archive {
    pub(super) platform: &'static str,
    pub(super) sha256: &'static str,
}

impl Build {
    pub(super) fn for_this_machine() -> Result<Self> {
        let glibc = cfg!(target_env = "gnu");
        Ok(match (std::env::consts::OS, std::env::consts::ARCH) {
            ("linux", "x86_64") if glibc => Self {
                library_sha256: Some(
                    "36ad4e999882821ef13cf2d0f52c93f48e6ee1b4498b35a201c23ce4b8d15bf5",
                ),
                npm: Some(Archive {
                    platform: "linux-x64-gnu",
                    sha256: "c0d32b129e988f2b9a9a31c9141aecf5e1e2453f9a079efc4d36ab8e3f92b2ad",
                }),
                release: Archive {
                    platform: "linux-x86_64",
                    sha256: "bc33260c32acf78eade2ac41a9115f38e00404651fa42e3bb4c419e4f011c031",
                },
            },
            ("linux", "aarch64") if glibc => Self::from_release(
                "linux-aarch64",
                "d153adad1ff39b2e3caf0417f09d8bd9edd41939c7c67a3c4978a61e73fb9227",
            ),
            ("macos", "x86_64") => Self::from_release(
                "macos-x86_64",
                "af5ded3ed3e84c31af1cd198dcf459f11d2b6aad4f6ddeccc04b8a519b0300fc",
            ),
            ("macos", "aarch64") => Self::from_release(
                "macos-arm64",
                "5640e50dccf711bf3dd5551333d08e43f433edf7bd94b2289f36c2539e627762",
            ),
            _ => bail!(
                "the embedded engine runs on Linux with glibc and on macOS. From here, run \
                 `tokenledger export --endpoint URL` against a receiver on such a machine"
            ),
        })
    }

    pub(super) fn from_release(platform: &'static str, sha256: &'static str) -> Self {
        Self { library_sha256: None, npm: None, release: Archive { platform, sha256 } }
    }

    /// The name under which the makers publish the release archive, and we keep it.
    pub(super) fn release_name(&self) -> String {
        format!("{}-libchdb.tar.gz", self.release.platform)
    }
}
