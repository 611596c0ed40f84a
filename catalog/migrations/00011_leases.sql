-- +goose Up
-- What each holder has and wants of something that a fleet shares. Times are the
-- database's, in microseconds.
CREATE TABLE leases (
    name       text   NOT NULL,
    holder     text   NOT NULL,
    note       text   NOT NULL,
    held       bigint NOT NULL,
    pinned     bigint NOT NULL,
    urgent     bigint NOT NULL,
    patient    bigint NOT NULL,
    since      bigint NOT NULL, -- when it began to wait, or was last served
    expires_at bigint NOT NULL,
    PRIMARY KEY (name, holder)
);

-- Half of what a fleet's token is made from. The other half is in staging.
ALTER TABLE installation ADD COLUMN salt text NOT NULL DEFAULT '';
