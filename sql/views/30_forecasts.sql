CREATE OR REPLACE VIEW models AS
SELECT * FROM model_versions WHERE cause = 'pretrained' OR trained_through <= as_of();

-- The first live forecast if there is one, else the newest replay.
CREATE OR REPLACE VIEW ml_predictions AS
SELECT * FROM prediction_revisions
WHERE known_at <= as_of()
QUALIFY row_number() OVER (
    PARTITION BY symbol, model_name, horizon, origin_ts
    ORDER BY mode = 'live' DESC, if(mode = 'live', revision, -revision)
) = 1;

-- A label is known when its target closes. A restated one replaces it from `revised_at` on.
CREATE OR REPLACE VIEW labels AS
SELECT * REPLACE (target_ts AS known_at), known_at AS revised_at FROM label_revisions
WHERE label_revisions.known_at <= as_of()
QUALIFY row_number() OVER (PARTITION BY symbol, horizon, origin_ts, target_ts ORDER BY revision DESC) = 1;

-- Forecasts beside their outcomes. y and q10 to q90 are log returns in units of sigma.
CREATE OR REPLACE VIEW signal_evaluations AS
SELECT
    symbol, model_name, model_version, horizon, origin_ts, target_ts, origin_kind, in_sample, mode, event_context,
    sigma, realized_return, tradable_return, labels.known_at,
    ln(1 + realized_return) / sigma AS y,
    ln(p10 / last_close) / sigma AS q10,
    ln(p50 / last_close) / sigma AS q50,
    ln(p90 / last_close) / sigma AS q90,
    y BETWEEN q10 AND q90 AS covered,
    (greatest(0.1 * (y - q10), 0.9 * (q10 - y)) + 0.5 * abs(y - q50) + greatest(0.9 * (y - q90), 0.1 * (q90 - y))) / 3
        AS pinball
FROM ml_predictions JOIN labels USING (symbol, horizon, origin_ts, target_ts);
