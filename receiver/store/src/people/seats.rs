//! What each kind of seat costs. A new price leaves earlier days as they were.

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::roster::{NO_SEAT, OPEN_START};
use crate::{Query, Store};

/// A row of the view `seat_prices`.
#[derive(Serialize, Deserialize)]
pub struct SeatPrice {
    pub workspace: String,
    pub seat: String,
    pub since: Option<Date>,
    /// For a month.
    pub price_usd: f64,
}

#[derive(Serialize, Deserialize)]
struct History {
    seat: String,
    prices: Vec<Price>,
}

#[derive(Serialize, Deserialize)]
struct Price {
    first_day: Date,
    price_usd: f64,
}

impl Store {
    pub async fn seat_prices(&self) -> Result<Vec<SeatPrice>> {
        self.rows("SELECT * FROM seat_prices ORDER BY workspace, seat, since NULLS FIRST").await
    }

    /// The price holds from `since` until the next that was given. Without that day it is the only
    /// one. A seat's first price also stands for all the time before it.
    pub async fn set_seat_price(&self, price: &SeatPrice) -> Result<()> {
        let SeatPrice { workspace, seat, since, price_usd } = price;
        let _alone = self.people_lock.lock().await;
        let select = Query::new(
            "SELECT prices FROM seat_histories FINAL WHERE workspace = {workspace:String} AND seat = {seat:String}",
        );
        let select = select.bind("workspace", workspace).bind("seat", seat);
        let mut prices: Vec<Price> = self.column(select).await?.pop().unwrap_or_default();
        prices.retain(|old| since.is_some_and(|day| day != old.first_day));
        let first_day = since.filter(|_| !prices.is_empty()).unwrap_or(OPEN_START);
        prices.push(Price { first_day, price_usd: *price_usd });
        prices.sort_by_key(|price| price.first_day);
        let history = History { seat: seat.clone(), prices };
        self.write_revision("seat_histories", workspace, &[history]).await
    }

    pub(super) async fn unpriced_among(
        &self,
        workspace: &str,
        mut seats: BTreeSet<&str>,
    ) -> Result<Vec<String>> {
        let prices = self.seat_prices().await?;
        let priced = prices.iter().filter(|it| it.workspace == workspace).map(|it| &*it.seat);
        priced.chain(["", NO_SEAT]).for_each(|seat| _ = seats.remove(seat));
        Ok(seats.into_iter().map(str::to_owned).collect())
    }
}
