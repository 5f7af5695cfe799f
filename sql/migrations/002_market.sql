CREATE TABLE instrument_list (
    symbol VARCHAR NOT NULL,
    asset_class VARCHAR NOT NULL,
    calendar VARCHAR NOT NULL,
    timeframe VARCHAR NOT NULL,  -- the one that is forecast
    leader VARCHAR,
    forecast BOOLEAN NOT NULL DEFAULT true,
    retired BOOLEAN NOT NULL DEFAULT false
);

-- A version of a bar holds from known_at until superseded_at. No version is deleted.
CREATE TABLE bar_revisions (
    symbol VARCHAR NOT NULL,
    timeframe VARCHAR NOT NULL,
    ts TIMESTAMPTZ NOT NULL,
    closed_at TIMESTAMPTZ NOT NULL,
    open DOUBLE NOT NULL,
    high DOUBLE NOT NULL,
    low DOUBLE NOT NULL,
    close DOUBLE NOT NULL,
    volume DOUBLE,
    known_at TIMESTAMPTZ NOT NULL,
    superseded_at TIMESTAMPTZ
);

-- Where each series stands, so that a run with nothing new reads no bars and no calendar.
CREATE TABLE series (
    symbol VARCHAR NOT NULL,
    timeframe VARCHAR NOT NULL,
    built_from VARCHAR,                 -- the finer timeframe it is made of
    recipe VARCHAR NOT NULL,            -- key of the settings it was read with
    read_through TIMESTAMPTZ NOT NULL,
    last_closed_at TIMESTAMPTZ NOT NULL,
    overdue_at TIMESTAMPTZ,             -- the scheduled close whose absence makes it stale
    on_schedule DOUBLE NOT NULL         -- the share of its newest bars that the calendar expects
);

CREATE TABLE bar_files (
    symbol VARCHAR NOT NULL,
    file VARCHAR NOT NULL,       -- relative to the folder of bars
    stat VARCHAR NOT NULL,       -- size and times of change
    next_close TIMESTAMPTZ       -- of its first bar that had not closed when it was read
);

CREATE TABLE rejected_rows (
    symbol VARCHAR NOT NULL,
    timeframe VARCHAR NOT NULL,
    source VARCHAR NOT NULL,
    line BIGINT,
    ts TIMESTAMPTZ,
    reason VARCHAR NOT NULL,
    content VARCHAR,
    known_at TIMESTAMPTZ NOT NULL
);

CREATE TABLE gap_list (
    symbol VARCHAR NOT NULL,
    timeframe VARCHAR NOT NULL,
    first_ts TIMESTAMPTZ NOT NULL,
    last_ts TIMESTAMPTZ NOT NULL,
    bars BIGINT NOT NULL,
    known_at TIMESTAMPTZ NOT NULL
);

-- A stock that opens at a simple fraction or multiple of its last close.
CREATE TABLE suspected_split_list (
    symbol VARCHAR NOT NULL,
    timeframe VARCHAR NOT NULL,
    ts TIMESTAMPTZ NOT NULL,
    ratio DOUBLE NOT NULL,
    known_at TIMESTAMPTZ NOT NULL
);

CREATE TABLE restatement_list (
    symbol VARCHAR NOT NULL,
    timeframe VARCHAR NOT NULL,
    kind VARCHAR NOT NULL,  -- split or correction
    factor DOUBLE,          -- new prices over old, for a split
    first_ts TIMESTAMPTZ NOT NULL,
    last_ts TIMESTAMPTZ NOT NULL,
    bars BIGINT NOT NULL,
    known_at TIMESTAMPTZ NOT NULL
);

CREATE TABLE release_revisions (
    ts TIMESTAMPTZ NOT NULL,
    event_type VARCHAR NOT NULL,
    event VARCHAR NOT NULL,
    headline BOOLEAN NOT NULL,
    impact VARCHAR,
    scheduled BOOLEAN NOT NULL,
    symbol VARCHAR,
    actual DOUBLE,
    forecast DOUBLE,
    previous DOUBLE,
    builtin BOOLEAN NOT NULL DEFAULT false,
    known_at TIMESTAMPTZ NOT NULL DEFAULT '1900-01-01 00:00:00+00',  -- the first calendar loaded holds for all replays
    superseded_at TIMESTAMPTZ
);
