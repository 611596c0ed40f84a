create table products (id integer primary key, name text not null, category text not null, stock integer not null);
create table visits (
    id         integer primary key,
    product_id integer not null references products,
    device     text not null,
    seen_at    timestamp not null
);

with recursive n(i) as (select 1 union all select i + 1 from n where i < 200)
insert into products
select i, 'Product ' || i, json_array('Bakery', 'Dairy', 'Drinks', 'Fruit', 'Pantry') ->> (i * i % 11 % 5), 100 + i * 37 % 400 from n;

with recursive n(i) as (select 1 union all select i + 1 from n where i < 20000)
insert into visits
select i, 1 + i * i % 199, iif(i % 3 = 0, 'desktop', 'phone'), datetime('now', ((i - 20000) * 30) || ' seconds') from n;

create index visits_by_time on visits (seen_at);
