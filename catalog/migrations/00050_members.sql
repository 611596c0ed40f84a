-- +goose Up

-- The processes of a fleet. A serving node's store is its data folder; a worker's is its id.
CREATE TABLE members (
    store   TEXT PRIMARY KEY,
    id      TEXT NOT NULL,
    member  TEXT NOT NULL,
    seen_at BIGINT NOT NULL
);

-- Which store is the primary of each serving node. One that is not settled has been
-- promoted, and has yet to tell its caches' versions from the last primary's.
CREATE TABLE primaries (
    node    TEXT PRIMARY KEY,
    store   TEXT NOT NULL,
    settled BOOLEAN NOT NULL
);
