-- +goose Up
-- One row for each user and each query without its literals. Times are in microseconds.
CREATE TABLE query_statistics (
    user_name      text    NOT NULL,
    hash           text    NOT NULL,
    query          text    NOT NULL,
    is_join        boolean NOT NULL,
    is_aggregation boolean NOT NULL,
    times          bigint  NOT NULL,
    last_at        bigint  NOT NULL,
    PRIMARY KEY (user_name, hash)
);

CREATE TABLE query_tables (
    user_name text   NOT NULL,
    hash      text   NOT NULL,
    dataset   text   NOT NULL,
    times     bigint NOT NULL,
    PRIMARY KEY (user_name, hash, dataset),
    FOREIGN KEY (user_name, hash) REFERENCES query_statistics ON DELETE CASCADE
);

-- These counts outlast the queries that they came from.
CREATE TABLE table_statistics (
    dataset    text   PRIMARY KEY,
    times      bigint NOT NULL,
    joined     bigint NOT NULL,
    aggregated bigint NOT NULL,
    last_at    bigint NOT NULL
);

-- The scans of each uncached table since each policy was set. None count before held_until.
CREATE TABLE policy_scans (
    table_type text   NOT NULL,
    dataset    text   NOT NULL,
    scans      bigint NOT NULL,
    held_until bigint NOT NULL,
    PRIMARY KEY (table_type, dataset)
);
