CREATE TABLE format (version INTEGER NOT NULL, views VARCHAR NOT NULL);

CREATE TABLE runs (
    run_id VARCHAR NOT NULL,
    as_of TIMESTAMPTZ NOT NULL,
    started_at TIMESTAMPTZ NOT NULL,
    finished_at TIMESTAMPTZ,
    outcome VARCHAR NOT NULL,  -- running, ok, stale, failed or interrupted
    message VARCHAR
);

CREATE TABLE stage_runs (
    run_id VARCHAR NOT NULL,
    stage VARCHAR NOT NULL,
    finished_at TIMESTAMPTZ NOT NULL,
    seconds DOUBLE NOT NULL,
    computed INTEGER NOT NULL,  -- tasks that ran
    cached INTEGER NOT NULL,    -- tasks found in the cache
    input_key VARCHAR           -- what the stage read, where it finished without a failure
);

-- What each stage had to say the last time it did any work.
CREATE TABLE notices (
    stage VARCHAR NOT NULL,
    level VARCHAR NOT NULL,  -- info, missing, stale or failed
    subject VARCHAR NOT NULL,
    message VARCHAR NOT NULL
);
