-- Times are microseconds since 1970.

-- +goose Up
CREATE TABLE job_runs (
    id          TEXT PRIMARY KEY,
    job         TEXT NOT NULL,
    workflow    TEXT NOT NULL,
    origin      TEXT NOT NULL,
    request     TEXT NOT NULL,
    pool        INTEGER NOT NULL,
    timeout     INTEGER NOT NULL,
    shared      INTEGER NOT NULL,
    notes       TEXT NOT NULL,
    status      TEXT NOT NULL,
    error       TEXT,
    created_at  INTEGER NOT NULL,
    started_at  INTEGER,
    finished_at INTEGER,
    answered_at INTEGER -- when a run ended that the job's workflow has not yet seen
);
CREATE INDEX job_runs_open ON job_runs (id) WHERE finished_at IS NULL;
CREATE INDEX job_runs_answered ON job_runs (answered_at) WHERE answered_at IS NOT NULL;
CREATE INDEX job_runs_by_job ON job_runs (job, created_at);
CREATE INDEX job_runs_by_origin ON job_runs (origin, created_at);
CREATE INDEX job_runs_by_end ON job_runs (finished_at);

CREATE TABLE steps (
    id       TEXT PRIMARY KEY,
    job_id   TEXT NOT NULL,
    position INTEGER NOT NULL,
    dataset  TEXT NOT NULL,
    tier     TEXT NOT NULL,
    work     TEXT NOT NULL,
    retry    TEXT NOT NULL,
    waits    INTEGER NOT NULL, -- inputs that have not yet succeeded
    state    TEXT NOT NULL,    -- waiting, asked, withdrawn, or the final status of its run
    run_id   TEXT
);
CREATE INDEX steps_by_job ON steps (job_id, state, waits, position);
CREATE INDEX steps_by_run ON steps (run_id, state) WHERE run_id IS NOT NULL;

CREATE TABLE step_inputs (
    input TEXT NOT NULL,
    step  TEXT NOT NULL,
    PRIMARY KEY (input, step)
) WITHOUT ROWID;

CREATE TABLE runs (
    seq           INTEGER PRIMARY KEY,
    id            TEXT NOT NULL UNIQUE,
    dataset       TEXT NOT NULL,
    operation     TEXT NOT NULL,
    job           TEXT NOT NULL,
    work          TEXT NOT NULL,
    retry         TEXT NOT NULL,
    status        TEXT NOT NULL,
    turn          INTEGER NOT NULL,         -- orders the waiting runs of a cache
    owner         TEXT NOT NULL DEFAULT '', -- the execution of the cache workflow that started it
    stopping      TEXT NOT NULL DEFAULT '', -- why it was asked to stop
    tier          TEXT NOT NULL,
    rows_read     INTEGER NOT NULL DEFAULT 0,
    rows_expected INTEGER NOT NULL DEFAULT 0,
    rows_written  INTEGER NOT NULL DEFAULT 0,
    rows_deleted  INTEGER NOT NULL DEFAULT 0,
    version       INTEGER NOT NULL DEFAULT 0,
    note          TEXT NOT NULL DEFAULT '',
    error         TEXT,
    attempt       INTEGER NOT NULL DEFAULT 0,
    retry_at      INTEGER,
    created_at    INTEGER NOT NULL,
    started_at    INTEGER,
    finished_at   INTEGER
);
CREATE INDEX runs_by_dataset ON runs (dataset, seq);
CREATE INDEX runs_in_turn ON runs (dataset, turn) WHERE finished_at IS NULL;
CREATE INDEX runs_by_work ON runs (work, turn) WHERE status = 'queued';
CREATE UNIQUE INDEX runs_one_at_a_time ON runs (dataset) WHERE status = 'running';

CREATE TABLE last_errors (
    dataset   TEXT NOT NULL,
    operation TEXT NOT NULL,
    error     TEXT NOT NULL,
    at        INTEGER NOT NULL,
    PRIMARY KEY (dataset, operation)
) WITHOUT ROWID;

CREATE TABLE outbox (
    seq  INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    id   TEXT NOT NULL
);

CREATE TABLE pauses (name TEXT PRIMARY KEY) WITHOUT ROWID;
