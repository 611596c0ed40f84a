-- The Job workflow holds the graph, so the catalog no longer counts a step's inputs or
-- signals jobs. Run workflows wait in the table waiters instead.

-- +goose Up
DROP INDEX steps_by_job;
ALTER TABLE steps DROP COLUMN waits;
CREATE INDEX steps_by_job ON steps (job_id, state, position);
CREATE INDEX step_inputs_by_step ON step_inputs (step);
DROP INDEX job_runs_answered;
ALTER TABLE job_runs DROP COLUMN answered_at;

CREATE TABLE waiters (
    workflow  TEXT PRIMARY KEY,
    step_id   TEXT NOT NULL,
    run_id    TEXT NOT NULL,
    notify_at BIGINT -- when the workflow is due a signal; NULL while its run is open
);
CREATE INDEX waiters_by_run ON waiters (run_id);
CREATE INDEX waiters_due ON waiters (notify_at) WHERE notify_at IS NOT NULL;

-- A row means that open Job and Run workflows have histories that this version cannot replay.
CREATE TABLE workflow_restarts (migration TEXT PRIMARY KEY);
INSERT INTO workflow_restarts SELECT '00080' WHERE EXISTS (SELECT 1 FROM job_runs) OR EXISTS (SELECT 1 FROM runs);
UPDATE runs SET owner = '', attempt = attempt + 1 WHERE status = 'running';
