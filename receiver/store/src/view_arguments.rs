//! Keeps the time zone of a view's `since` and `until`. ClickHouse hands a view each argument as
//! text, in the argument's own zone and without saying which, so it is converted to UTC first.

use std::sync::LazyLock;

use regex::Regex;

const BEFORE: &str = " if(toTypeName((";

/// A number stays as it is, since the view tells seconds from milliseconds by its length.
fn after(nth: usize) -> String {
    let name = format!("_time_{nth}");
    format!(
        ") AS {name}) LIKE '%DateTime%', toString(toDateTime64({name}, 3, 'UTC')), toString({name}))"
    )
}

pub(super) fn in_utc(statement: &str) -> String {
    // Comments and quoted text are matched only to be passed over.
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(concat!(
            r#"(?s)--[^\n]*|#[ !][^\n]*|/\*.*?\*/|\$\w*\$.*?\$\w*\$|'(?:[^'\\]|\\.)*'"#,
            r#"|(?<call>[`"]?\w+_between[`"]?\s*\()|`(?:[^`\\]|\\.)*`|"(?:[^"\\]|\\.)*""#,
            r"|(?<time>\b(?:since|until)\s*==?)|[()\[\]{},]",
        ))
        .expect("a valid pattern")
    });
    if !statement.contains("_between") {
        return statement.to_owned();
    }
    // For each open bracket: whether it is a view's call, and whether a time is being converted in it.
    let (mut open, mut count) = (Vec::<(bool, bool)>::new(), 0);
    let convert = |found: &regex::Captures<'_>| match (&found[0], open.last_mut()) {
        (token, Some((true, converts @ false))) if found.name("time").is_some() => {
            *converts = true;
            format!("{token}{BEFORE}")
        }
        (token @ ("," | ")" | "]" | "}"), innermost) => {
            let converted = innermost.is_some_and(|(_, converts)| std::mem::take(converts));
            open.pop_if(|_| token != ",");
            count += usize::from(converted);
            if converted { after(count) + token } else { token.to_owned() }
        }
        (token, _) => {
            let is_call = found.name("call").is_some();
            open.extend((is_call || matches!(token, "(" | "[" | "{")).then_some((is_call, false)));
            token.to_owned()
        }
    };
    TOKEN.replace_all(statement, convert).into_owned()
}

#[cfg(test)]
mod tests {
    use super::in_utc;

    #[test]
    fn only_a_views_times_are_converted() {
        assert_eq!(
            in_utc(
                "FROM l.a_between(since = f(1, ')'), x = [1, 2], until={t:DateTime64(3, 'UTC')}) WHERE since = 1",
            ),
            "FROM l.a_between(since = if(toTypeName(( f(1, ')')) AS _time_1) LIKE '%DateTime%', \
             toString(toDateTime64(_time_1, 3, 'UTC')), toString(_time_1)), x = [1, 2], \
             until= if(toTypeName(({t:DateTime64(3, 'UTC')}) AS _time_2) LIKE '%DateTime%', \
             toString(toDateTime64(_time_2, 3, 'UTC')), toString(_time_2))) WHERE since = 1"
        );
        for untouched in [
            "SELECT 'a_between(since = 1)', f(since = 1) -- a_between(since = 1)",
            "SELECT * FROM a_between(filters = (SELECT since = 1), /* until = */ x = 'it\\'s since = 1')",
        ] {
            assert_eq!(in_utc(untouched), untouched);
        }
    }
}
