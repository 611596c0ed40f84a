pragma journal_mode = wal;

create table customers (id integer primary key, name text not null, country text not null);
create table orders (
    id          integer primary key,
    customer_id integer not null references customers,
    status      text not null,
    total       decimal(10, 2) not null,
    updated_at  timestamp not null
);

with recursive n(i) as (select 1 union all select i + 1 from n where i < 1000)
insert into customers
select i, 'Customer ' || i, json_array('Brazil', 'France', 'India', 'Japan', 'Kenya') ->> (i * i % 13 % 5) from n;

with recursive n(i) as (select 1 union all select i + 1 from n where i < 50000)
insert into orders
select i, 1 + i * 7919 % 1000, iif(i % 20 = 0, 'open', 'shipped'), (500 + i * 104729 % 20000) / 100.0,
       datetime('now', '-1 day', (i - 50000) || ' minutes')
from n;

create index orders_by_change on orders (updated_at);
