-- Every model's and variant's labelled forecasts on the origins that were served, beside the random walk's loss.
WITH scored AS MATERIALIZED (
    SELECT symbol, horizon, origin_ts, model_name, y, q10, q50, q90, pinball FROM signal_evaluations
    WHERE list_contains($models, model_name) AND NOT in_sample AND origin_kind <> 'latest'
), served AS MATERIALIZED (
    FROM served_forecasts WHERE origin_ts >= $start
), forecasts AS (
    SELECT symbol, horizon, origin_ts, model_name AS model, q10, q50, q90 FROM scored
    UNION ALL
    SELECT symbol, horizon, origin_ts, variant, q10, q50, q90 FROM stack_variants
    UNION ALL
    SELECT symbol, horizon, origin_ts, 'served',
        ln(p10 / last_close) / sigma, ln(p50 / last_close) / sigma, ln(p90 / last_close) / sigma
    FROM served
)
SELECT
    asset_class, horizon, symbol, origin_ts, origin_ts::DATE AS date, model, regime, event_context,
    forecasts.q10, forecasts.q50, forecasts.q90, walk.y, walk.pinball AS walk_loss
FROM forecasts
JOIN served USING (symbol, horizon, origin_ts)
JOIN (FROM scored WHERE model_name = $baseline) walk USING (symbol, horizon, origin_ts)
JOIN classes USING (symbol)
