-- For each class and horizon, a key of all labelled forecasts known by each midnight.
WITH daily AS (
    SELECT
        asset_class, horizon,
        date_trunc('day', known_at - INTERVAL 1 MICROSECOND) + INTERVAL 1 DAY AS day,
        sum(hash(symbol, model_name, origin_ts, target_ts, event_context, sigma, q10, q50, q90, y, tradable_return)) AS part,
        date_trunc('day', min(origin_ts) FILTER (model_name <> $baseline)) AS first_origin
    FROM signal_evaluations JOIN classes USING (symbol)
    WHERE list_contains($models, model_name) AND origin_ts >= $start AND origin_kind <> 'latest' AND NOT in_sample
    GROUP BY ALL
)
SELECT * EXCLUDE (part), (sum(part) OVER (PARTITION BY asset_class, horizon ORDER BY day))::VARCHAR AS key
FROM daily
ORDER BY day
