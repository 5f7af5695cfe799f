CREATE TABLE model_versions (
    model_name VARCHAR NOT NULL,
    model_version VARCHAR NOT NULL,
    asset_class VARCHAR,          -- null where one model serves all classes
    trained_through TIMESTAMPTZ,  -- null where the model saw no market bars
    cause VARCHAR NOT NULL,       -- pretrained, schedule, canary or base
    promoted BOOLEAN NOT NULL,
    reason VARCHAR,
    metrics JSON,
    recipe VARCHAR NOT NULL,      -- key of the settings and code that made it
    checksum VARCHAR,             -- of its folder under models/; null where it has none
    created_at TIMESTAMPTZ NOT NULL,
    rolled_back_at TIMESTAMPTZ
);

CREATE TABLE prediction_revisions (
    symbol VARCHAR NOT NULL,
    model_name VARCHAR NOT NULL,
    model_version VARCHAR NOT NULL,
    horizon VARCHAR NOT NULL,
    origin_ts TIMESTAMPTZ NOT NULL,
    target_ts TIMESTAMPTZ NOT NULL,
    steps INTEGER NOT NULL,         -- scheduled bars from origin to target
    last_close DOUBLE NOT NULL,
    p10 DOUBLE NOT NULL,
    p50 DOUBLE NOT NULL,
    p90 DOUBLE NOT NULL,
    sigma DOUBLE NOT NULL,          -- trailing volatility of the log return over the horizon
    origin_kind VARCHAR NOT NULL,   -- grid, release or latest
    in_sample BOOLEAN NOT NULL,     -- the model was trained on data after this origin
    mode VARCHAR NOT NULL,          -- live or replay
    event_context JSON NOT NULL,    -- {"releases": [...]}: headline releases scheduled within the horizon
    meta_confidence DOUBLE,         -- the stack's rows only
    meta_weights JSON,
    input_key UBIGINT NOT NULL,     -- of the data, settings, model version and code behind the row
    revision INTEGER NOT NULL,
    known_at TIMESTAMPTZ NOT NULL,
    created_at TIMESTAMPTZ NOT NULL
);

CREATE TABLE label_revisions (
    symbol VARCHAR NOT NULL,
    horizon VARCHAR NOT NULL,
    origin_ts TIMESTAMPTZ NOT NULL,
    target_ts TIMESTAMPTZ NOT NULL,
    realized_return DOUBLE NOT NULL,  -- the target's close over the origin's close, less 1
    tradable_return DOUBLE NOT NULL,  -- the target's close over the first open after the origin, less 1
    revision INTEGER NOT NULL,
    known_at TIMESTAMPTZ NOT NULL
);
