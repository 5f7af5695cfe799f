CREATE TABLE served_revisions (
    symbol VARCHAR NOT NULL,
    horizon VARCHAR NOT NULL,
    origin_ts TIMESTAMPTZ NOT NULL,
    target_ts TIMESTAMPTZ NOT NULL,
    last_close DOUBLE NOT NULL,
    p10 DOUBLE NOT NULL,
    p50 DOUBLE NOT NULL,
    p90 DOUBLE NOT NULL,
    model_name VARCHAR NOT NULL,  -- what served
    branch VARCHAR NOT NULL,      -- blend, widest, single or fallback
    reason VARCHAR NOT NULL,
    widening DOUBLE NOT NULL,     -- added to each end by calibration, as a share of the model's own band
    p_up DOUBLE,                  -- these four describe the stack, whether or not it served
    ensemble_branch VARCHAR,
    regime VARCHAR,
    disagreement DOUBLE,
    sigma DOUBLE NOT NULL,
    origin_kind VARCHAR NOT NULL,
    event_context JSON NOT NULL,
    mode VARCHAR NOT NULL,
    input_key UBIGINT NOT NULL,
    revision INTEGER NOT NULL,
    known_at TIMESTAMPTZ NOT NULL,
    created_at TIMESTAMPTZ NOT NULL
);

CREATE TABLE position_revisions (
    symbol VARCHAR NOT NULL,
    model_name VARCHAR NOT NULL,  -- a member, random-walk, ensemble or served
    horizon VARCHAR NOT NULL,
    origin_ts TIMESTAMPTZ NOT NULL,
    position DOUBLE NOT NULL,
    turnover DOUBLE NOT NULL,
    cost DOUBLE NOT NULL,
    revision INTEGER NOT NULL     -- of the served forecast that it was made with
);

-- The stacks that the ensemble is compared with. Quantiles are log returns in units of sigma.
CREATE TABLE variant_revisions (
    symbol VARCHAR NOT NULL,
    variant VARCHAR NOT NULL,
    horizon VARCHAR NOT NULL,
    origin_ts TIMESTAMPTZ NOT NULL,
    q10 DOUBLE NOT NULL,
    q50 DOUBLE NOT NULL,
    q90 DOUBLE NOT NULL,
    revision INTEGER NOT NULL  -- of the served forecast that it was made with
);

CREATE TABLE gate_revisions (
    asset_class VARCHAR NOT NULL,
    horizon VARCHAR NOT NULL,
    decided_at TIMESTAMPTZ NOT NULL,
    served VARCHAR NOT NULL,
    reason VARCHAR NOT NULL,
    days INTEGER NOT NULL,
    streak INTEGER NOT NULL,
    ensemble_sharpe DOUBLE,
    rival VARCHAR,        -- the member with the highest Sharpe ratio
    rival_sharpe DOUBLE,
    low DOUBLE,           -- the 95% interval of the ensemble's lead
    high DOUBLE,
    revision INTEGER NOT NULL,
    known_at TIMESTAMPTZ NOT NULL
);
