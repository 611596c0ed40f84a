-- +goose Up
-- Browsers that are signed in to the console. No column lets its reader sign in.
CREATE TABLE sessions (
    id         TEXT PRIMARY KEY,
    user_name  TEXT NOT NULL,
    proof      TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX sessions_by_user ON sessions (user_name, expires_at);

CREATE INDEX job_runs_by_creation ON job_runs (created_at, id);
