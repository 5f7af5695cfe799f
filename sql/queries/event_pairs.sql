-- An event member's scored forecasts beside its base's, where neither had been trained on the origin.
WITH scored AS (
    SELECT * FROM signal_evaluations
    WHERE model_name IN ($event, $base) AND origin_kind <> 'latest' AND NOT in_sample
)
SELECT
    asset_class, symbol, horizon, horizon = timeframe AS next_bar, origin_ts, e.target_ts, e.origin_kind, e.known_at,
    (e.event_context -> 'releases')::VARCHAR[] AS releases,
    e.sigma, e.y, e.tradable_return,
    e.q10, e.q50, e.q90, e.covered,
    b.q10 AS base_q10, b.q50 AS base_q50, b.q90 AS base_q90, b.covered AS base_covered
FROM (FROM scored WHERE model_name = $event) e
JOIN (FROM scored WHERE model_name = $base) b USING (symbol, horizon, origin_ts)
JOIN instruments USING (symbol)
ORDER BY symbol, origin_ts, horizon
