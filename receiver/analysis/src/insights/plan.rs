//! How the limits press, whether the plan suits the use, and what else uses it.

use super::{Account, Evidence, Found, NOTICE, WARNING, sum, utc};
use crate::{DAY, Millis};

pub(super) fn find(found: &mut Found, evidence: &Evidence, now: Millis) {
    let is_in_use = |it: &&Account| {
        !it.forecasts.is_empty()
            || evidence.usage.iter().any(|usage| usage.is_on_plan && usage.account == it.account)
    };
    let are_several = claudes(evidence).filter(is_in_use).count() > 1;
    for account in &evidence.accounts {
        let first = found.insights.len();
        // A team has no plan, but its seats do.
        if !evidence.background.is_team || !account.account.is_empty() {
            fit(found, evidence, account, now);
        }
        unseen(found, account);
        for insight in &mut found.insights[first..] {
            insight.account.clone_from(&account.account);
            if (are_several || account.is_codex) && !account.account.is_empty() {
                insight.evidence = format!("{}: {}", account.account, insight.evidence);
            }
        }
    }
}

fn claudes(evidence: &Evidence) -> impl Iterator<Item = &Account> {
    evidence.accounts.iter().filter(|it| !it.is_codex)
}

fn unseen(found: &mut Found, account: &Account) {
    found.topic = "hit";
    for (time, tracked, ceiling) in &account.early_hits {
        let time = utc(*time, "%F at %R");
        found.add(
            ("unseen_usage", "early hit", WARNING),
            format!("The five-hour limit was hit on {time} UTC with only ${tracked:.0} tracked; earlier hits seldom came below ${ceiling:.0}."),
            ceiling - tracked,
            "Something else used that window: chat, cloud sessions or a machine that is not enrolled.",
        );
    }

    // The weekly meter also sees the five-hour windows in which Claude Code never ran, so it is preferred.
    found.topic = "unseen";
    let unseen = account.forecasts.iter().rev().find_map(|it| it.unseen_share.zip(it.unseen_usd));
    if let Some((share @ 0.15.., usd)) = unseen {
        found.add(
            ("unseen_usage", "meter", WARNING),
            format!("Tracked requests do not explain about {:.0}% of the official meter's rise in the last four weeks.", 100.0 * share),
            usd,
            "Enrol every machine on this account. What remains is chat or cloud sessions.",
        );
    }
}

/// A plan is judged on 30 days, once the ledger has 28 of them.
fn fit(found: &mut Found, evidence: &Evidence, account: &Account, now: Millis) {
    found.topic = "plan";
    let month = evidence.usage.iter().filter(|it| it.is_on_plan && it.account == account.account);
    let hits = &account.hits;
    let [usd, usd_before] =
        [0, 1].map(|week| sum(month.clone().filter(|it| it.week == week), |it| it.usd));
    let [hit, hit_before] =
        [0, 1].map(|week| hits.iter().filter(|time| (now - *time) / (7 * DAY) == week).count());
    let is_only = !account.is_codex && claudes(evidence).count() == 1;
    let times = month
        .clone()
        .map(|it| it.first)
        .chain(hits.iter().copied())
        // Of several accounts, one may be new.
        .chain(evidence.background.oldest_session.filter(|_| is_only));
    let days = times.min().map_or(0, |oldest| (now - oldest) / DAY);

    if days >= 13 && usd_before >= 10.0 && (usd >= 1.3 * usd_before || hit > hit_before.max(1)) {
        found.add(
            ("limit_pressure", "", WARNING),
            format!("${usd:.0} counted toward the limits, against ${usd_before:.0} the week before. Limits hit: {hit}, against {hit_before}."),
            (usd - usd_before).max(0.0),
            "See what is using it with tokenledger report limits, and spread heavy work over more blocks.",
        );
    }
    let (usd, price) = (sum(month.clone(), |it| it.usd), account.plan_price_usd.unwrap_or(0.0));
    if hits.len() >= 8 {
        found.add(
            ("plan_fit", "", NOTICE),
            format!("A limit was hit {} times in 30 days, on usage worth ${usd:.0}.", hits.len()),
            0.0,
            "A larger plan, or extra usage, would stop the waiting.",
        );
    }
    if days >= 28
        && hits.is_empty()
        && usd < 0.8 * price
        && month.clone().all(|it| it.unpriced_calls == 0)
    {
        found.add(
            ("plan_fit", "", NOTICE),
            format!("The last 30 days were worth ${usd:.0} at API prices, and the plan costs ${price}. No limit was hit."),
            price - usd,
            "Unless much of your use is in chat, a smaller plan or an API key would cost less.",
        );
    }
}
