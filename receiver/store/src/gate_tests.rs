use fastrand::Rng;

use super::*;

/// On an engine with one function more than was reviewed.
fn check_words(statement: &str) -> Result<(&str, Option<&str>), StoreError> {
    static REFUSED: LazyLock<HashSet<String>> =
        LazyLock::new(|| reader_functions::refused_among("sum\nfile\nreadSecret\n"));
    super::check_words(statement, &REFUSED)
}

#[test]
fn a_function_that_nobody_has_reviewed_is_refused() {
    assert!(check_words("SELECT sum(a), readers FROM t").is_ok());
    assert!(check_words("SELECT READSECRET('x')").is_err());
    assert!(check_words("SELECT * APPLY readSecret FROM t").is_err());
}

#[test]
fn words_inside_strings_are_only_text() {
    let statement = r"SELECT 'file(\'x\') SETTINGS', `a FORMAT` FROM system.settings";
    assert_eq!(check_words(statement).unwrap(), (statement, None));
    assert!(check_words(r"SELECT '\\', file('x')").is_err());
    assert!(check_words("SELECT `FILE`('x')").is_err());
}

#[test]
fn a_format_clause_is_split_off() {
    assert_eq!(check_words("SELECT 1 FORMAT JSON").unwrap(), ("SELECT 1", Some("JSON")));
}

const FORBIDDEN: [&str; 5] =
    ["file('x')", "`file`('x')", "1 SETTINGS a = 1", "{t:Identifier}", "`system`.processes"];
const MARKS: [&str; 8] = ["'", "`", "\"", "\\", " ", "(", "é", "FORMAT"];

/// A string or a name, quoted and escaped as the engine does it.
fn quoted(random: &mut Rng) -> String {
    let quote = random.choice(["'", "`"]).unwrap();
    let pieces = [&FORBIDDEN[..], &MARKS].concat();
    let text: String = (0..random.usize(..6)).map(|_| *random.choice(&pieces).unwrap()).collect();
    format!("{quote}x{}{quote}", text.replace('\\', r"\\").replace(quote, &format!(r"\{quote}")))
}

/// `TOKENLEDGER_FUZZ_ROUNDS` makes it longer.
#[test]
fn a_word_is_refused_exactly_when_it_is_outside_quotes() {
    let rounds =
        std::env::var("TOKENLEDGER_FUZZ_ROUNDS").map_or(2000, |rounds| rounds.parse().unwrap());
    let mut random = Rng::with_seed(1);
    for _ in 0..rounds {
        let mut items: Vec<String> = (0..random.usize(1..5)).map(|_| quoted(&mut random)).collect();
        let harmless = format!("SELECT {}", items.join(", "));
        assert_eq!(check_words(&harmless).unwrap(), (harmless.as_str(), None));

        items.insert(random.usize(..=items.len()), random.choice(FORBIDDEN).unwrap().into());
        let forbidden = format!("SELECT {}", items.join(", "));
        assert!(check_words(&forbidden).is_err(), "{forbidden}");

        let damaged: String = forbidden.chars().filter(|_| random.u8(..8) > 0).collect();
        let _ = check_words(&damaged);
        assert!(check_tree(&damaged).is_err());
    }
}
