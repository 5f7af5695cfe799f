-- Pools saved by `foldcast pool`. Those in foldcast.toml are not here.
CREATE TABLE saved_pools (pool VARCHAR NOT NULL, settings JSON NOT NULL, created_at TIMESTAMPTZ NOT NULL);

CREATE TABLE pool_fit_records (
    pool VARCHAR NOT NULL,
    rule VARCHAR NOT NULL,
    train_start TIMESTAMPTZ NOT NULL,
    trained_through TIMESTAMPTZ NOT NULL,
    updates INTEGER NOT NULL,
    metric VARCHAR NOT NULL,
    score DOUBLE NOT NULL,     -- of the chosen parameters, on the validation part if there is one
    file VARCHAR NOT NULL      -- relative to the workspace
);

CREATE TABLE pool_weight_revisions (
    pool VARCHAR NOT NULL,
    symbol VARCHAR NOT NULL,
    ts TIMESTAMPTZ NOT NULL,         -- when the target was set
    weight DOUBLE NOT NULL,
    change DOUBLE NOT NULL,          -- from the target before
    member_spread DOUBLE NOT NULL,   -- the standard deviation of the members' outputs
    trained_through TIMESTAMPTZ NOT NULL,
    revision INTEGER NOT NULL,
    known_at TIMESTAMPTZ NOT NULL
);

CREATE TABLE pool_day_revisions (
    pool VARCHAR NOT NULL,
    day DATE NOT NULL,
    value DOUBLE NOT NULL,
    hold_value DOUBLE NOT NULL,      -- of the opening reserves, left alone
    net_return DOUBLE NOT NULL,
    hold_return DOUBLE NOT NULL,
    turnover DOUBLE NOT NULL,
    revision INTEGER NOT NULL,
    known_at TIMESTAMPTZ NOT NULL
);

CREATE TABLE pool_cycle_records (
    pool VARCHAR NOT NULL,
    trainer VARCHAR NOT NULL,
    cycle INTEGER NOT NULL,
    train_start TIMESTAMPTZ NOT NULL,
    test_start TIMESTAMPTZ NOT NULL,
    test_end TIMESTAMPTZ NOT NULL,
    train_sharpe DOUBLE NOT NULL,
    test_sharpe DOUBLE NOT NULL,
    hold_sharpe DOUBLE NOT NULL,
    efficiency DOUBLE,
    rademacher DOUBLE,
    adjusted_sharpe DOUBLE
);
