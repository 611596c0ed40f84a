-- PostgreSQL accepts each line, and larder must return an error rather than a different result.
select 'NaN'::numeric
select 123456789012345678901234567890123456789012.5
select free * free from kinds
select grid[1][2] from kinds
select cardinality(grid) from kinds
select array[[1, 2], [3, 4]]
select 'aa' ~ '(a)\1'
select 'ab' ~ 'a(?=b)'
select profile from customers order by profile
select id from orders order by quantity fetch first 2 rows with ties
select now() at time zone '+02'
select to_char(5, 'RN')
select string_agg(status, status) from orders
select b'101'
select ('0.' || repeat('1', id * 5))::numeric from customers
select o from customers c left join (select 1) o on false
with recursive t(n) as (select 1.0 union all select n * 1.5 from t where n < 9) select * from t
select * from orders tablesample system (50)
select id from orders for update
select pg_sleep(0)
select pg_read_file('postgresql.conf')
select current_setting('data_directory')
select regexp_match('abc', '(a|ab)(c|bc)')
select regexp_match('a-b', '(.*?)-(.*)')
