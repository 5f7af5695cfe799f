-- The first live forecast if there is one, else the newest replay.
CREATE OR REPLACE VIEW served_forecasts AS
SELECT * FROM served_revisions
WHERE known_at <= as_of()
QUALIFY row_number() OVER (
    PARTITION BY symbol, horizon, origin_ts ORDER BY mode = 'live' DESC, if(mode = 'live', revision, -revision)
) = 1;

-- Returns and known_at are null until the target has closed.
CREATE OR REPLACE VIEW positions AS
SELECT
    symbol, held.model_name, horizon, origin_ts, target_ts, origin_kind, mode, position, turnover, cost,
    position * tradable_return AS gross_return,
    gross_return - cost AS net_return,
    labels.known_at
FROM position_revisions held
JOIN served_forecasts USING (symbol, horizon, origin_ts, revision)
LEFT JOIN labels USING (symbol, horizon, origin_ts, target_ts);

CREATE OR REPLACE VIEW stack_variants AS
SELECT symbol, variant, horizon, origin_ts, q10, q50, q90
FROM variant_revisions JOIN served_forecasts USING (symbol, horizon, origin_ts, revision);

CREATE OR REPLACE VIEW gate_decisions AS
SELECT * FROM gate_revisions
WHERE known_at <= as_of()
QUALIFY row_number() OVER (PARTITION BY asset_class, horizon, decided_at ORDER BY revision DESC) = 1;

-- Each symbol's newest forecasts. One is expired when its target had closed by the time of the last run.
CREATE OR REPLACE VIEW latest_forecasts AS
SELECT
    symbol, horizon, origin_ts, target_ts, last_close, p10, p50, p90, position, newest.model_name, reason, newest.mode,
    target_ts <= least(as_of(), coalesce((SELECT max(runs.as_of) FROM runs), now())) AS expired
FROM (FROM served_forecasts QUALIFY origin_ts = max(origin_ts) OVER (PARTITION BY symbol)) newest
JOIN (FROM positions WHERE model_name = 'served') USING (symbol, horizon, origin_ts, target_ts);
