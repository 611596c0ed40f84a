create database shop;
\connect shop
create table orders (id int primary key, region int, total numeric(12,2), updated_at timestamptz default now());
insert into orders select i, i % 4, i % 1000 * 1.25 from generate_series(1, 100000) i;
create index on orders (updated_at);
