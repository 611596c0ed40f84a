-- +goose Up
-- The lake tier's ledger. Older data folders have it already.
CREATE TABLE IF NOT EXISTS lake_commits (
    lake_table text   NOT NULL,
    sequence   bigint NOT NULL,
    commit_id  text   NOT NULL,
    tried_at   bigint NOT NULL,
    replaces   text   NOT NULL,
    PRIMARY KEY (lake_table, sequence, commit_id)
);

-- When each dataset's copies last changed, so that other processes read only those.
-- The empty name stands for the definitions.
CREATE TABLE changes (
    name     text   PRIMARY KEY,
    revision bigint NOT NULL
);
CREATE INDEX changes_in_order ON changes (revision);
