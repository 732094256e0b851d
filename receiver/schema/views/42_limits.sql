-- How each limit stands: by the official meter where that is fresh, else by the value tracked.
--
-- The percentage is the official reading while less than a point has been tracked since. After
-- that it is the reading, if any, plus the points tracked since, and stops short of 100: only the
-- meter or a hit can say that nothing is left.
--
-- The five-hour pace is that of the last hour. The weekly pace is that of the week so far, since
-- nights and weekends belong to it.
CREATE OR REPLACE VIEW limit_status AS
WITH
  toInt64(now()) * 1000 AS now_ms,
  open.1 > 0 AS is_open,
  (now_ms - open.1) / 3600000 AS hours_used,
  ifNull(100 * open.8 / limit_usd, 0) AS unread_points
SELECT
  workspace,
  `window`,
  fromUnixTimestamp64Milli(nullIf(open.1, 0), 'UTC') AS window_start,
  fromUnixTimestamp64Milli(nullIf(open.2, 0), 'UTC') AS resets_at,
  multiIf(basis = 'none', NULL, basis = 'official', official_percent, least(99, ifNull(official_percent, 0) + unread_points)) AS used_percent,
  multiIf(NOT is_open, 'none', open.4 > 0 AND (unread_points < 1 OR open.3 = 100), 'official', limit_basis) AS basis,
  multiIf(basis = 'official', official_time, basis = 'none', NULL, limit_time) AS basis_time,
  if(open.4 > 0, toFloat64(open.3), NULL) AS official_percent,
  fromUnixTimestamp64Milli(nullIf(open.4, 0), 'UTC') AS official_time,
  if(is_open, open.6, NULL) AS tracked_usd,
  if(is_open, open.7, NULL) AS last_hour_usd,
  if(is_open, open.8, NULL) AS unread_usd,
  ifNull(calibrated_usd, nullIf(learned.1, 0)) AS limit_usd,
  multiIf(calibrated_usd IS NOT NULL, 'calibrated', learned.2 > 0, 'learned', 'none') AS limit_basis,
  if(calibrated_usd IS NULL, learned.2, calibration_samples) AS limit_samples,
  fromUnixTimestamp64Milli(nullIf(if(calibrated_usd IS NULL, learned.3, calibrated_ms), 0), 'UTC') AS limit_time,
  limit_usd * (100 - used_percent) / 100 AS left_usd,
  multiIf(
    basis = 'none', NULL,
    `window` = 'seven_day', used_percent / greatest(hours_used, 24),
    greatest(open.5 * 1. * (open.4 > 0), ifNull(100 * open.7 / limit_usd, 0)) / least(greatest(hours_used, 1 / 6), 1)) AS percent_per_hour,
  used_percent + percent_per_hour * (open.2 - now_ms) / 3600000 AS projected_percent,
  fromUnixTimestamp64Milli(if(used_percent < 100 AND projected_percent > 100,
    now_ms + 1000 * toInt64(3600 * (100 - used_percent) / greatest(percent_per_hour, 1e-6)), NULL), 'UTC') AS runs_out_at,
  calibration,
  calibration_samples,
  unseen_share,
  unseen_usd
FROM limit_evidence;
