use serde_json::json;

use super::catalogue::Catalogue;
use super::*;

const RATES: &str =
    "rates = { input = 9, output = 1, cache_read = 1, cache_write_5m = 1, cache_write_1h = 1 }";

fn overridden(text: &str) -> PriceBook {
    PriceBook::built_in().overridden_by(text).unwrap()
}

fn each<T>(book: &PriceBook, model: &str, part: impl Fn(&Price) -> T) -> Vec<(String, T)> {
    book.models[model].iter().map(|(start, price)| (start.to_string(), part(price))).collect()
}

fn on<T>(start: &str, value: T) -> (String, T) {
    (start.into(), value)
}

#[test]
fn the_built_in_ids_are_canonical_and_have_sources() {
    for (model, periods) in &PriceBook::built_in().models {
        assert_eq!(&canonical_model(model), model);
        assert!(periods.values().all(|price| !price.source.is_empty()), "{model}");
    }
}

#[test]
fn a_users_entry_holds_from_its_first_day() {
    let inputs = |from: &str| {
        let text =
            format!("\u{feff}[[model]]\r\nids = ['Claude-Sonnet-5.5']\r\n{from}\r\n{RATES}\r\n");
        each(&overridden(&text), "claude-sonnet-5-5", |price| price.rates[0])
    };
    assert_eq!(inputs(""), [on("1970-01-01", 9.0), on("2026-10-07", 9.0)]);
    for from in ["from = 2026-09-01", "from = '2026-09-01'", "from = '2026/9/1'"] {
        let expected = [on("1970-01-01", 2.0), on("2026-09-01", 9.0), on("2026-10-07", 9.0)];
        assert_eq!(inputs(from), expected);
    }
}

#[test]
fn an_entry_inherits_what_held_on_each_day() {
    let book = overridden(
        "[[model]]\nids = ['claude-opus-4-6', 'claude-sonnet-5-5']\nrates = { input = 4, output = 20 }
        [[model]]\nids = ['claude-haiku-5-5']\nlong_prompt_above = 0
        [[model]]\nids = ['own']\nfrom = 2026-02-01\nrates = { output = 3 }
        [[model]]\nids = ['own']\nrates = { input = 1, output = 2 }\nfast_factor = 3",
    );
    assert_eq!(
        each(&book, "claude-opus-4-6", |it| (it.terms["fast_factor"], it.tiers.clone())),
        [
            on("1970-01-01", (6.0, vec![(200_000, [8.0, 30.0, 1.0, 12.5, 20.0])])),
            on("2026-03-13", (6.0, vec![]))
        ]
    );
    assert_eq!(
        each(&book, "claude-sonnet-5-5", |it| it.rates),
        [
            on("1970-01-01", [4.0, 20.0, 0.2, 2.5, 4.0]),
            on("2026-10-07", [4.0, 20.0, 0.1, 2.5, 4.0])
        ]
    );
    assert!(book.models["claude-haiku-5-5"][&ALWAYS].tiers.is_empty());
    assert_eq!(
        each(&book, "own", |it| (it.rates, it.terms["fast_factor"])),
        [
            on("1970-01-01", ([1.0, 2.0, 1.0, 1.0, 1.0], 3.0)),
            on("2026-02-01", ([1.0, 3.0, 1.0, 1.0, 1.0], 3.0))
        ]
    );
}

#[test]
fn entries_for_other_spellings_leave_the_models_own_rates_alone() {
    let book = overridden(
        "[[model]]\nids = ['claude-opus-5-fast']\nrates = { input = 12, output = 60 }
        [[model]]\nids = ['claude-opus-5']\nrates = { input = 4 }
        [[model]]\nids = ['claude-5-opus']\nrates = { input = 7 }",
    );
    let figures =
        each(&book, "claude-opus-5", |it| (it.rates[0], it.rates[1], it.terms["fast_factor"]));
    assert_eq!(figures, [on("1970-01-01", (4.0, 25.0, 3.0))]);
}

#[test]
fn only_a_new_threshold_peak_or_discount_has_calls_resolved_again() {
    let rules = |more: &str| {
        overridden(&format!("[[model]]\nids = ['new']\nfrom = 2026-01-01\n{RATES}\n{more}"))
            .class_rules()
    };
    assert_eq!(rules("fast_factor = 3"), PriceBook::built_in().class_rules());
    assert_ne!(rules("off_peak_factor = 0.5"), rules(""));
    assert_ne!(rules(&format!("long_prompt_above = 9\nlong_prompt_{RATES}")), rules(""));
    assert_ne!(rules("[[discount]]\npercent = 1"), rules(""));
}

#[test]
fn a_wrong_entry_is_named() {
    for (line, message) in [
        ("from = '01/02/2026'", "write it as 2026-10-07"),
        ("fast_factor = -1", "fast_factor must be"),
        ("long_prompt_above = 5", "go together"),
        ("inptu = 5", "inptu"),
        ("[[model]]\nids = ['M']", "two entries"),
        ("[[model]]\nids = ['n']\nrates = { input = 1 }", "need input and output"),
        (
            "[[model]]\nids = ['claude-opus-9']\nrates = { input = 1, output = 1 }",
            "need cache_read",
        ),
        ("[[discount]]\npercent = 120", "discount 1: percent must be"),
        ("[[discount]]\npercent = 1\nfrom = 2026-02-01\nuntil = 2026-01-01", "before from"),
        ("[[discount]]\npercent = 1\n[[discount]]\npercent = 2", "the same calls"),
    ] {
        let text = format!("[[model]]\nids = ['m']\n{RATES}\n{line}");
        let error = format!("{:#}", PriceBook::built_in().overridden_by(&text).unwrap_err());
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn each_change_in_a_catalogue_has_its_day() {
    let mut catalogue = Catalogue::default();
    let mut take_in = |day: &str, input: f64| {
        let listed = json!({
            "new-1": {"litellm_provider": "openai", "input_cost_per_token": input / 1e6, "output_cost_per_token": 1e-6},
            // The built-in book knows that this rises with the new year.
            "gemini/gemini-3.8-flash": {"litellm_provider": "gemini", "input_cost_per_token": 0.75e-6, "output_cost_per_token": 3.75e-6},
        });
        let now = format!("{day}T12:00:00Z").parse().unwrap();
        catalogue
            .take_in(listed.to_string().as_bytes(), "list", now, &PriceBook::built_in())
            .unwrap();
    };
    for (day, input) in
        [("01-05", 1.0), ("01-06", 1.0), ("02-01", 7.0), ("02-01", 2.0), ("03-01", 1.0)]
    {
        take_in(&format!("2027-{day}"), input);
    }
    let book = catalogue.over(PriceBook::built_in()).unwrap();
    let inputs = |model| each(&book, model, |price| price.rates[0]);
    assert_eq!(
        inputs("new-1"),
        [on("1970-01-01", 1.0), on("2027-02-01", 2.0), on("2027-03-01", 1.0)]
    );
    assert_eq!(inputs("gemini-3.8-flash"), [on("1970-01-01", 0.75), on("2027-01-01", 1.5)]);
    assert_eq!(book.models["new-1"][&ALWAYS].source, "list, read on 2027-01-05");
}
