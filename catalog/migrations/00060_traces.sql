-- +goose Up
ALTER TABLE job_runs ADD COLUMN trace TEXT NOT NULL DEFAULT '';
