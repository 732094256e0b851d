//! Says what class a shell command is in, so that the command itself need not be kept.

use std::collections::BTreeSet;

use anyhow::ensure;
use regex::bytes::Regex;

use super::json::Raw;
use super::shell;
use tokenledger_proto::last_component;

/// Programs that exist to run tests.
const TEST_RUNNERS: &[&str] = &[
    "bats", "ctest", "jest", "mocha", "nox", "phpunit", "py.test", "pytest", "rspec", "tox",
    "unittest", "vitest",
];
/// Programs that run tests when their first argument says so.
const TEST_BY_COMMAND: &[&str] = &[
    "bazel",
    "bun",
    "cabal",
    "cargo",
    "cypress",
    "dart",
    "deno",
    "dotnet",
    "flutter",
    "go",
    "manage.py",
    "mix",
    "npm",
    "playwright",
    "pnpm",
    "rails",
    "stack",
    "swift",
    "yarn",
    "zig",
];
/// Programs that run tests when any of their targets says so.
const TEST_BY_TARGET: &[&str] =
    &["gradle", "gradlew", "just", "make", "mvn", "mvnw", "rake", "sbt"];
const TEST_SCRIPTS: &[&str] = &["test.sh", "tests.sh"];
/// Words that are followed by another command.
const WRAPPERS: &[&str] = &[
    "!", "{", "bash", "bunx", "do", "elif", "else", "env", "exec", "if", "nice", "nohup", "npx",
    "sh", "sudo", "then", "time", "timeout", "until", "uvx", "while", "xargs", "zsh",
];
/// Programs whose `run` or `exec` is followed by another command.
const LAUNCHERS: &[&str] =
    &["bun", "bundle", "coverage", "hatch", "npm", "pdm", "pipenv", "pnpm", "poetry", "uv", "yarn"];
/// Options of the programs above whose value is the next word.
const OPTIONS_WITH_VALUE: &[&str] = &[
    "-C",
    "-F",
    "--cwd",
    "--dir",
    "--directory",
    "--extra",
    "--filter",
    "--group",
    "--prefix",
    "--project",
    "--python",
    "--with",
    "--workspace",
];
const MAX_PROGRAMS: usize = 64;
/// How many shells may be started within one another.
const MAX_SHELLS: usize = 4;

/// Sorts commands into classes: test runs, and calls of the programs that the user named.
#[derive(Debug, Clone)]
pub struct Commands {
    programs: Vec<String>,
    /// One of these matches every command that can be in a class. Most are in none, and are never split.
    candidates: Vec<Regex>,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Class<'a> {
    pub(super) is_test: bool,
    pub(super) programs: BTreeSet<&'a str>,
}

impl Default for Commands {
    fn default() -> Self {
        Self::new(&[]).expect("no programs are valid programs")
    }
}

impl Commands {
    pub fn new(programs: &[String]) -> anyhow::Result<Self> {
        let programs: Vec<String> =
            programs.iter().map(|name| program(name.trim()).to_owned()).collect();
        ensure!(programs.len() <= MAX_PROGRAMS, "name at most {MAX_PROGRAMS} programs");
        for name in &programs {
            let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.+".contains(&byte);
            ensure!(
                (1..=64).contains(&name.len()) && name.bytes().all(allowed),
                "{name:?} is not the name of a program; give one word, such as \"gh\""
            );
        }
        // A search filters on as many bytes as its shortest word has, up to four. Two let too much
        // by, and so do three among many words.
        let others = ["--test", "go ", "go.", "go\"", "go'", "go\\"];
        let known = [TEST_RUNNERS, TEST_BY_COMMAND, TEST_BY_TARGET, TEST_SCRIPTS, &others];
        let known = known.into_iter().flatten().copied().filter(|word| *word != "go");
        let words = known.chain(programs.iter().map(String::as_str));
        let (short, long): (Vec<_>, Vec<_>) = words.partition(|word| word.len() < 4);
        let any_of = |words: Vec<&str>| {
            Regex::new(&words.into_iter().map(regex::escape).collect::<Vec<_>>().join("|"))
        };
        Ok(Self { candidates: vec![any_of(short)?, any_of(long)?], programs })
    }

    /// `command` is a script, or a list of words.
    pub(super) fn classify(&self, command: Raw<'_>) -> Class<'_> {
        let mut class = Class::default();
        if self.candidates.iter().any(|words| words.is_match(command.bytes())) {
            let words: Vec<String> = command.items().iter().map(|w| w.text().into()).collect();
            self.command(&words, 0, &mut class);
            self.script(&command.text(), 0, &mut class);
        }
        class
    }

    fn script<'a>(&'a self, script: &str, shells: usize, class: &mut Class<'a>) {
        shell::for_each_command(script, &mut |words| self.command(words, shells, class));
    }

    fn command<'a>(&'a self, mut words: &[String], shells: usize, class: &mut Class<'a>) {
        while let [first, arguments @ ..] = without_options(words) {
            let name = program(first);
            let named = self.programs.iter().find(|program| *program == name);
            class.programs.extend(named.map(String::as_str));
            class.is_test |= is_test(name, arguments);
            words = match (name, arguments, without_options(arguments)) {
                ("bash" | "sh" | "zsh", [option, script, ..], _)
                    if option.starts_with('-') && option.ends_with('c') && shells < MAX_SHELLS =>
                {
                    return self.script(script, shells + 1, class);
                }
                (.., [verb, rest @ ..])
                    if LAUNCHERS.contains(&name) && matches!(&**verb, "run" | "exec") =>
                {
                    rest
                }
                (.., rest) if WRAPPERS.contains(&name) || name.starts_with("python") => rest,
                ("pnpm" | "yarn", _, rest) => rest,
                _ => return,
            };
        }
    }
}

fn program(word: &str) -> &str {
    let name = last_component(word);
    name.strip_suffix(".exe").unwrap_or(name)
}

/// Drops the options, variables, toolchain and numbers that come before the next name.
fn without_options(mut words: &[String]) -> &[String] {
    while let [word, rest @ ..] = words {
        let is_number = word.trim_end_matches(['s', 'm', 'h']).parse::<f32>().is_ok();
        words = match rest {
            [_, rest @ ..] if OPTIONS_WITH_VALUE.contains(&word.as_str()) => rest,
            _ if word.starts_with(['-', '+']) || word.contains('=') || is_number => rest,
            _ => break,
        };
    }
    words
}

fn is_test(name: &str, arguments: &[String]) -> bool {
    let names_tests = |word: &String| {
        word.split([':', '-', '_']).any(|part| matches!(part, "test" | "tests" | "nextest"))
            && !word.starts_with('-')
    };
    // The bound keeps a long chain of wrappers linear.
    let arguments = &arguments[..arguments.len().min(32)];
    let only_asks = arguments.iter().any(|word| matches!(&**word, "--help" | "--version"));
    let runs_tests = match without_options(arguments) {
        _ if TEST_RUNNERS.contains(&name) => true,
        _ if TEST_SCRIPTS.iter().any(|script| name.ends_with(script)) => true,
        _ if name == "node" => arguments.iter().any(|word| word == "--test"),
        _ if TEST_BY_TARGET.contains(&name) => arguments.iter().any(names_tests),
        [verb, ..] if name == "cypress" => verb == "run",
        [verb, rest @ ..] if verb == "run" && LAUNCHERS.contains(&name) => {
            TEST_BY_COMMAND.contains(&name)
                && without_options(rest).first().is_some_and(names_tests)
        }
        [verb, ..] => TEST_BY_COMMAND.contains(&name) && names_tests(verb),
        [] => false,
    };
    runs_tests && !only_asks
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sources::json::Scanner;

    fn class(command: impl serde::Serialize) -> (bool, String) {
        let commands = Commands::new(&["gh".into(), " /opt/bin/bd".into()]).unwrap();
        let json = serde_json::to_vec(&command).unwrap();
        let class = commands.classify(Scanner::new(&json, 0).value().unwrap());
        (class.is_test, Vec::from_iter(class.programs).join(","))
    }

    #[test]
    fn a_test_run_is_a_command_and_not_a_mention() {
        let runs = [
            "python3 -u -m unittest -q # why",
            "cd api && RUST_LOG=debug timeout 60s cargo +nightly test 2>&1 | tail -5",
            "uv run --with x pytest",
            "(cd web; npm run test:unit)",
            "pnpm --filter web test",
            "yarn jest",
            "npx playwright test",
            "./gradlew clean :app:test",
            "cat > a.py <<'EOF'\nit's\nEOF\n.venv/bin/pytest",
            "bash -lc 'go test ./...'",
            "for i in 1 2; do \\\n node --test; done",
            "sh scripts/run_tests.sh",
            "python manage.py test",
        ];
        let mentions = [
            "echo 'cargo test'",
            "ls # pytest",
            "grep -r jest . && test -f Cargo.toml",
            "git commit -m \"$(cat <<'EOF'\nsay \"so\"\npytest\nEOF\n)\"",
            "npm install jest",
            "cargo build --tests",
            "make > test",
            "pytest --version",
            "uv run test -f x",
        ];
        runs.iter().for_each(|command| assert!(class(command).0, "{command}"));
        mentions.iter().for_each(|command| assert!(!class(command).0, "{command}"));
        assert!(class(["bash", "-lc", "mvn -q test"]).0);
    }

    #[test]
    fn named_programs_are_found_wherever_they_run() {
        assert_eq!(class("x=\"$(gh pr list)\"; sudo /usr/bin/bd ready | gh x").1, "bd,gh");
        assert_eq!(class("echo gh; ghc Main.hs").1, "");
        assert!(Commands::new(&["gh pr".into()]).is_err());
    }

    #[test]
    fn any_script_is_read_to_its_end() {
        let mut random = fastrand::Rng::with_seed(8);
        let pieces = ["$(", ")", "\"", "'", "\\", "<<", "\n", "#", "sh -c ", "gh ", "é", "npm "];
        for _ in 0..2000 {
            let script: String = (0..30).map(|_| random.choice(pieces).unwrap()).collect();
            assert_eq!(class(format!("bd\n{script}")).1[..2], *"bd");
        }
        assert_eq!(class("$(gh ".repeat(50_000)).1, "gh");
    }
}
