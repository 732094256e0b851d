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
  -- `size` is (value of 100%, samples, time of the newest).
  sized AS (
    SELECT
      workspace, `window`, open, fit,
      multiIf(fit.1 = 'calibrated', 'calibrated', learned.2 > 0, 'learned', 'none') AS limit_basis,
      if(fit.1 = 'calibrated', fit.2, learned) AS size,
      if(size.1 > 0, 100 / size.1, 0) AS points_per_usd
    FROM limit_evidence
  ),
  based AS (
    SELECT
      *,
      multiIf(open.1 = 0, 'none', open.4 > 0 AND (open.8 * points_per_usd < 1 OR open.3 = 100), 'official', limit_basis) AS basis,
      if(basis = 'official', toFloat64(open.3), least(99, open.3 + open.8 * points_per_usd)) AS used
    FROM sized
  ),
  paced AS (
    WITH (now_ms - open.1) / 3600000 AS hours_used
    SELECT
      * EXCEPT (used, points_per_usd),
      if(basis = 'none', NULL, used) AS used_percent,
      if(basis = 'none', NULL, if(`window` = 'seven_day', used / greatest(hours_used, 24),
        greatest(toFloat64(open.5), open.7 * points_per_usd) / clamp(hours_used, 1 / 6, 1))) AS percent_per_hour
    FROM based
  )
SELECT
  workspace,
  `window`,
  fromUnixTimestamp64Milli(nullIf(open.1, 0), 'UTC') AS window_start,
  fromUnixTimestamp64Milli(nullIf(open.2, 0), 'UTC') AS resets_at,
  used_percent,
  basis,
  multiIf(basis = 'official', official_time, basis = 'none', NULL, limit_time) AS basis_time,
  if(open.4 > 0, toFloat64(open.3), NULL) AS official_percent,
  fromUnixTimestamp64Milli(nullIf(open.4, 0), 'UTC') AS official_time,
  if(open.1 > 0, open.6, NULL) AS tracked_usd,
  if(open.1 > 0, open.7, NULL) AS last_hour_usd,
  if(open.1 > 0, open.8, NULL) AS unread_usd,
  nullIf(size.1, 0) AS limit_usd,
  limit_basis,
  size.2 AS limit_samples,
  fromUnixTimestamp64Milli(nullIf(size.3, 0), 'UTC') AS limit_time,
  limit_usd * (100 - used_percent) / 100 AS left_usd,
  percent_per_hour,
  used_percent + percent_per_hour * (open.2 - now_ms) / 3600000 AS projected_percent,
  fromUnixTimestamp64Milli(if(used_percent < 100 AND projected_percent > 100,
    now_ms + 1000 * toInt64(3600 * (100 - used_percent) / greatest(percent_per_hour, 1e-6)), NULL), 'UTC') AS runs_out_at,
  fit.1 AS calibration,
  fit.2.2 AS calibration_samples,
  if(limit_basis = 'calibrated', fit.4, NULL) AS unseen_share,
  if(limit_basis = 'calibrated', fit.3, NULL) AS unseen_usd
FROM paced;
