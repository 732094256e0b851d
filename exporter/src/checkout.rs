//! The repository that a directory belongs to. It reads git's files, and starts no process.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use tokenledger_files::read_text;
use tokenledger_proto::repository::{MAX_REMOTES, remote_address, remote_id};
use tokenledger_proto::{MachineId, last_component};

const HOME: &str = "(home)";
const CLAUDES_WORKTREES: &str = "/.claude/worktrees/";

/// A transcript can come from another system, or from another user's home.
static USUAL_HOMES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?i)^(/root|(/var|/usr)?/home/[^/]+|([a-z]:)?/users/[^/]+|//wsl[^/]*/[^/]+/home/[^/]+)$",
    )
    .expect("the pattern is valid")
});

/// A repository's main work tree, or a directory that is in none.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Checkout {
    pub name: String,
    /// See [`MachineId::checkout_id`].
    pub id: String,
    pub(crate) is_repository: bool,
    /// Their addresses, `origin` first.
    pub(crate) remotes: Vec<String>,
}

impl Checkout {
    /// `dir` is absolute, and need not exist any more.
    pub fn of(dir: &Path, machine: &MachineId) -> Self {
        Self::below_home(dir, machine, &std::env::home_dir().unwrap_or_default())
    }

    fn below_home(dir: &Path, machine: &MachineId, home: &Path) -> Self {
        let homes = [home.to_owned(), resolved(home)].map(|home| comparable(&spelt(&home)));
        let is_home = |path: &str| USUAL_HOMES.is_match(path) || homes.contains(&comparable(path));
        let on_disk = resolved(dir);
        // A repository of dotfiles does not own all that is below the home.
        let mut above = on_disk.ancestors().take_while(|dir| !is_home(&spelt(dir)));
        let repository = above.find_map(|dir| repository_at(dir).filter(|_| dir.is_absolute()));
        let root = spelt(repository.as_ref().map_or(&on_disk, |(root, _)| root));
        let root = match root.to_ascii_lowercase().find(CLAUDES_WORKTREES) {
            Some(end) if repository.is_none() => &root[..end],
            _ => &root,
        };
        Self {
            name: if is_home(root) { HOME } else { last_component(root) }.to_owned(),
            id: machine.checkout_id(&if is_home(root) { HOME.into() } else { comparable(root) }),
            remotes: repository.as_ref().map(|(_, git)| remotes(git)).unwrap_or_default(),
            is_repository: repository.is_some(),
        }
    }

    /// As they are sent, before strict privacy.
    pub fn remote_ids(&self) -> Vec<String> {
        self.remotes.iter().map(|address| remote_id(address)).collect()
    }

    pub(crate) fn is_named_as_remote(&self) -> bool {
        let origin = self.remotes.first();
        origin.is_some_and(|address| last_component(address) == self.name.to_lowercase())
    }
}

/// With links followed, as far as it still exists.
fn resolved(path: &Path) -> PathBuf {
    let through =
        |above: &Path| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?));
    let found = path.ancestors().filter(|above| above.is_absolute()).find_map(through);
    found.unwrap_or_else(|| path.to_owned()).components().collect()
}

/// With forward slashes, and a Windows drive as `c:` however a launcher spells it.
fn spelt(path: &Path) -> String {
    let path = path.to_string_lossy().replace('\\', "/").replacen("//?/UNC/", "//", 1);
    let path = path.trim_start_matches("//?/").trim_end_matches('/');
    let mounted = ["/mnt/", "/cygdrive/", "/"].iter().find_map(|above| path.strip_prefix(above));
    match mounted.map(str::as_bytes) {
        Some([drive] | [drive, b'/', ..]) if drive.is_ascii_alphabetic() => {
            format!("{}:{}", char::from(*drive), &mounted.unwrap_or_default()[1..])
        }
        _ => path.to_owned(),
    }
}

/// Windows ignores case.
fn comparable(spelt: &str) -> String {
    let is_windows = spelt.starts_with("//") || spelt.as_bytes().get(1) == Some(&b':');
    if is_windows { spelt.to_lowercase() } else { spelt.to_owned() }
}

/// If `dir` is the top of a work tree: the repository's main work tree, and its git directory.
fn repository_at(dir: &Path) -> Option<(PathBuf, PathBuf)> {
    let git = dir.join(".git");
    if fs::metadata(&git).ok()?.is_dir() {
        return Some((dir.to_owned(), git));
    }
    let git = resolved(&dir.join(text_of(&git)?.strip_prefix("gitdir:")?.trim()));
    let common = match text_of(&git.join("commondir")) {
        Some(common) => resolved(&git.join(common.trim())),
        // The worktree was pruned, or its repository is not mounted here.
        None if git.parent()?.ends_with("worktrees") => git.parent()?.parent()?.to_owned(),
        // A submodule is a repository of its own.
        None => return Some((dir.to_owned(), git)),
    };
    // A bare repository is `shop/.bare` or `shop.git`.
    let root = match common.file_name()?.to_string_lossy() {
        name if name.starts_with('.') => common.parent()?.to_owned(),
        name => common.with_file_name(name.trim_end_matches(".git")),
    };
    Some((root, common))
}

fn remotes(git: &Path) -> Vec<String> {
    let (config, mut section, mut found) = (text_of(&git.join("config")), "", Vec::new());
    for line in config.iter().flat_map(|text| text.lines()).map(str::trim) {
        if line.starts_with('[') {
            section = line;
        } else if let Some((key, url)) = line.split_once('=')
            && key.trim().eq_ignore_ascii_case("url")
            && section.to_ascii_lowercase().starts_with("[remote ")
        {
            let address = remote_address(url.trim().trim_matches('"'));
            found.extend(address.map(|address| (!section.contains("\"origin\""), address)));
        }
    }
    found.sort_by_key(|(is_other, _)| *is_other);
    found.into_iter().map(|(_, address)| address).take(MAX_REMOTES).collect()
}

fn text_of(file: &Path) -> Option<String> {
    // Opening a pipe would wait for ever.
    file.is_file().then(|| read_text(file).ok()?)?
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(dir: impl AsRef<Path>, home: &Path) -> Checkout {
        Checkout::below_home(dir.as_ref(), &MachineId::new("one"), home)
    }

    #[test]
    fn worktrees_and_subdirectories_are_their_repository() {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path();
        let config = "[remote \"up\"]\r\n\turl = h.example:a/b\r\n[remote \"origin\"]\r\n\tURL = \"h.example:c/Shop.git\"";
        for (path, text) in [
            (".git/config", ""),
            ("shop/.git/config", config),
            ("shop/.git/worktrees/fix/commondir", "../..\n"),
            ("fix/.git", "gitdir: ../shop/.git/worktrees/fix\r\n"),
            ("pruned/.git", "gitdir: ../shop/.git/worktrees/pruned\n"),
            ("shop/lib/.git", "gitdir: ../.git/modules/lib\n"),
            ("mill.git/worktrees/main/commondir", "../..\n"),
            ("main/.git", "gitdir: ../mill.git/worktrees/main\n"),
        ] {
            fs::create_dir_all(home.join(path).parent().unwrap()).unwrap();
            fs::write(home.join(path), text).unwrap();
        }
        let shop = of(home.join("shop"), home);
        assert_eq!(shop.remotes, ["h.example/c/shop", "h.example/a/b"]);
        assert!(shop.is_named_as_remote());
        for dir in ["shop/", "shop/gone/api", "fix/src", "pruned", "shop/.claude/worktrees/otter"] {
            assert_eq!(of(home.join(dir), home), shop, "{dir}");
        }
        let names = ["shop/lib", "main", "notes", ""].map(|dir| of(home.join(dir), home).name);
        assert_eq!(names, ["lib", "mill", "notes", "(home)"]);
    }

    #[test]
    fn a_path_from_elsewhere_is_read_by_its_spelling() {
        let of = |dir| of(dir, Path::new("/nowhere"));
        let spellings =
            ["c:/src/petshop/", "/mnt/c/Src/PetShop", r"C:\src\PetShop\.claude\worktrees\a\b"];
        assert_eq!(spellings.map(|dir| of(dir).id), [(); 3].map(|()| of(r"C:\SRC\PetShop").id));
        assert_ne!(of("/nowhere/api").id, of("/nowhere/API").id);
        let in_wsl = r"\\?\UNC\wsl.localhost\Debian\home\CANARY";
        assert_eq!(spelt(Path::new(in_wsl)), "//wsl.localhost/Debian/home/CANARY");
        for home in ["/home/CANARY", "/Users/CANARY/", r"C:\Users\CANARY", "/mnt/c/Users/CANARY"] {
            assert_eq!((&*of(home).name, of(home).id), ("(home)", of("/root").id), "{home}");
        }
    }
}
