-- One interval of simulated traffic: inserts orders, ships some, and deletes one, which only a validate detects.
begin;

with recursive n(i) as (select 1 union all select i + 1 from n where i < 2 + abs(random() % 20))
insert into orders (customer_id, status, total, updated_at)
select 1 + abs(random() % 1000), 'open', (500 + abs(random() % 20000)) / 100.0, datetime('now') from n;

update orders set status = 'shipped', updated_at = datetime('now')
where id in (select id from orders where status = 'open' order by id limit 5);

delete from orders where id = (select min(id) from orders);

with recursive n(i) as (select 1 union all select i + 1 from n where i < 10 + abs(random() % 200))
insert into visits (product_id, device, seen_at)
select 1 + abs(random() % 200), iif(random() % 3 = 0, 'desktop', 'phone'), datetime('now') from n;

update products set stock = iif(stock < 10, 500, stock - 1 - abs(random() % 5)) where random() % 20 = 0;

commit;
