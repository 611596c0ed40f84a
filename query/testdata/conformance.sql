-- Each line must give PostgreSQL's names, types and values, or its SQLSTATE.
-- Whole tables
select * from customers
select * from orders
select * from kinds
select * from "Order Lines"
select "größe", "a""b" from "Order Lines" l where l."select" = 'p1' order by "order"
select public.orders.id from public.orders where id < 3
table customers
select c from customers c where id < 3
select count(*) from (select from orders) o
-- Integers
select 7/2, -7/2, 7/-2, 7%3, -7%3, 2^10, |/ 16, @ -4
select 1/0
select id % 0 from orders
select total / 0 from orders
select weight / 0 from orders
select 0.0 / 0
select 2147483647 + 1
select 2147483647 + 1::bigint, 9223372036854775807, 9223372036854775808, -2147483648
select id * 9223372036854775807 from orders
select quantity * quantity, quantity + 1, quantity / 2, -quantity, abs(quantity) from orders
select 200::smallint * 200::smallint
select 12 & 10, 12 | 10, 12 # 10, ~12, 1 << 4, -256 >> 2, 1::bigint << 40
select gcd(12, 18), lcm(4, 6), mod(-7, 2), div(17, 5), sign(-3), div(7.5, 2.5)
select null::int / 0, null + 1
-- Numerics
select 1.23456::numeric, 1.10 + 2.205, 1.10 * 2.20, 5 - 0.25, .5, 1e3, 1.5e-3, -0.0
select 10 / 4.0, 1 / 3.0, 2 / 3::numeric, 100000 / 8.0, 1.0 / 8
select 0.3 / 0.1, floor(0.3 / 0.1), 0.3 / 3 = 0.1, 0.1 + 0.2 = 0.3, 1 / 10.0 * 3 = 0.3
select round(2.5), round(-2.5), round(2.675, 2), round(5.35 / 2, 2), round(1234.5, -2), round(1.5, 4), round(7), round(7, 2)
select round(2.5::float8), round(3.5::float8), trunc(-2.7), trunc(2.789, 2), ceil(-0.5), floor(-0.5), ceiling(1.2::float8), trunc(2 / 3.0, 3)
select round(total, quantity % 3) from orders
select total * quantity * (1 - discount), total + discount, total - 1, -total, abs(total - 500), total % 7 from orders
select total / nullif(quantity, 0), round(total / 3, 2), ceil(total / 7), (total / 3)::int, (total / 3)::numeric(10,4) from orders
select credit * credit, credit * credit * 1000 from customers
select sum(credit * credit), sum(credit * 1000000000) from customers
select free, free * 2, free + 1, -free from kinds
select sum(free), min(free), max(free), avg(free) from kinds
select id from kinds where free = 0.1 or free > 1e19
select 1.5::int, 2.5::int, (-1.5)::int, 2.5::float8::int, 3.5::float8::int, 1.005::numeric(5,2), 0.1::float8::numeric, 0.1::real::numeric
select 1000::numeric(4,2)
select total::numeric(3,1) from orders
select 3000000000::int
select total::text, discount::text, (total / 4)::numeric(9,4)::text, (0.05)::text, (discount - 0.1)::numeric(3,3)::text from orders
select sqrt(2.0), exp(1.0), ln(10.0), log(100.0), log(2, 8.0), power(1.1, 2), 2.0 ^ 0.5
select id from orders where total > 500.005 and total <= 900
select id from orders where total = 0.37 or total = '1.48' or total in (3.33, 5.921)
select id from orders where quantity < 2.5 and id <> 1e1 and id < 99999999999999999999
select id from orders where quantity = 70000 or quantity between 9.5 and 10.5
select trim_scale(total), width_bucket(total, 0, 1000, 4) from orders
select coalesce(total, 0), greatest(total, 100, discount), least(quantity, 2.5), nullif(total, 0.37) from orders
-- Floats
select 0.1::float8 + 0.2, 1e15::float8, 1e14::float8, 0.0001::float8, 0.00001::float8, 1e6::real, 123456::real, '-0'::float8
select 'NaN'::float8, 'infinity'::real, '-inf'::float8, 'NaN'::float8 = 'NaN'::float8, 'NaN'::float8 > 1e300
select rating, rating * 2, rating + rating, rating::float8, rating::text, rating::numeric from customers
select id from customers where rating = 3.1 or rating = '0.1'
select ratio, ratio::text from kinds order by ratio
select sqrt(id), cbrt(id), ln(id), log(id), exp(discount::float8), power(weight, 2), sin(weight), atan2(weight, 2), degrees(weight), pi() from orders
select sqrt(-1)
select ln(0)
select power(-8, 0.5::float8)
select power(10::float8, 400)
select exp(1000::float8)
select weight::int, weight::numeric(8,2), round(weight::numeric, 1), floor(weight), sign(weight) from orders
select weight % 2 from orders
-- Casts
select '12'::int, ' 12 '::bigint, '1.50'::numeric, 't'::bool, 'off'::boolean, 1::bool, true::int, true::text, 12::text, int4('5')
select '1.5'::int
select name::int from customers
select (id || '.5')::int from orders
select 'maybe'::boolean
select (id || '')::int, (total || '')::numeric, (total || '')::numeric(8,1), (weight || '')::float8, (ordered_on || '')::date, (took || '')::interval from orders
select name::varchar(3), name::char(4), name::char(20), id::char(3), 'abcdef'::varchar(2), 'a'::char, name::name from customers
select born::int from customers
select 1::nothing
select cast(null as date), null, null::numeric, null::text[], 'a'
select 'A0EEBC999C0B4EF8BB6D6BB9BD380A11'::uuid, token::text, token = 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11' from kinds order by token
select 'nope'::uuid
select 1 = 'a'
select id from orders where status = 1
select id from orders where id
select pg_typeof(1)::text, pg_typeof(total)::text, pg_typeof(ordered_at)::text, pg_typeof(id / 2.0)::text from orders limit 1
-- Text
select length(name), octet_length(name), char_length(code), bit_length(region), lower(region), upper(status) from customers c join orders o on o.id = c.id
select initcap('hello wORLD-wide 1st'), reverse(name), repeat(region, 2), md5(name), ascii(region), chr(65 + id) from customers
select trim(name), ltrim(name), rtrim(name), btrim(name, ' Ape'), trim(leading 'A' from name), trim(trailing from name) from customers
select left(name, 3), left(name, -3), right(name, 2), right(name, -2), lpad(name, 15, '*-'), rpad(name, 5), lpad(name, -1), lpad(name, 20, '') from customers
select substring(name from 2 for 3), substr(name, 3), substr(name, 0, 3), substr(name, -2, 4), substr(name, -2), substring(name for 2), substr(name, id, id) from customers
select substr('abc', 1, -1)
select position('a' in name), strpos(name, ''), replace(name, 'a', 'AA'), replace(name, '', 'x'), translate(name, 'abc', 'X'), starts_with(name, 'A') from customers
select split_part(name, ' ', 1), split_part(name, ' ', -1), split_part(name, ' ', 9), split_part(name, '', 1), overlay(name placing 'XX' from 2 for 3), overlay(name placing 'X' from 1) from customers
select name || '!', name || id, id || name, name || null, name || vip, name || born, name || code || '|', concat(name, null, id, vip, code), concat_ws('-', name, null, credit) from customers
select 1 || 2
select format('%s has %s, %L %I %% [%5s] [%-5s] %1$s', name, credit, name, 'Odd name', id, id) from customers
select quote_literal(name), quote_nullable(name), quote_ident(region), quote_ident('select'), quote_ident('plain'), to_hex(id * 100), to_hex(-1) from customers
select name from customers order by name
select id from customers where name > 'B' order by name collate "C" desc
select blob, length(blob), encode(blob, 'hex'), encode(blob, 'base64'), encode(blob, 'escape'), blob || '\x01', md5(blob), blob::text, sha256(blob) from kinds
select decode('AP8=', 'base64'), decode('00ff', 'hex'), 'a\\b\001'::bytea, convert_from('\x616263', 'UTF8'), convert_to('é', 'UTF8')
select E'a\tb\n', U&'\00e9', $$it's$$, 'a''b', '$1', '\'
select num_nulls(name, region, vip), num_nonnulls(name, 1) from customers
-- character(n)
select code, length(code), code::text, code || '|', octet_length(code), upper(code) from customers
select id from customers where code = 'ab'
select id from customers where code = 'ab      ' or code in ('x', 'toolongtofit')
select id, code <> 'ab', code < 'abc', code = 'ab'::text, code = 'ab '::text, code = 'ab '::varchar, code = region from customers
select id, code like 'ab', code like 'ab%', code ~ 'b$' from customers
select code, count(*), max(code) from customers group by code order by code
select a.id, b.id from customers a join customers b on a.code = b.code::char(9)
select case when vip then code else 'none' end, coalesce(code, 'z') from customers
-- Patterns
select 'abc' ~ 'b', 'abc' ~* 'B', 'abc' !~ '^b', 'abc' !~* 'A', E'a\nb' ~ 'a.b', 'a1' ~ '^\w\d$', 'a b' ~ '\yb\y', 'ab' ~ '[[:alpha:]]{2}'
select id, name like 'A%', name not like '%e', name ilike 'ada%', name like '%\%%', name like '%\_real\_%', name like '%\\', name like '___ %' from customers
select id, name like '%!%%' escape '!', name like '%\' escape '', name like region, name not ilike '%O%' from customers
select id, name similar to '(A|b)%', name not similar to '%[0-9]+%', 'a.c' similar to 'a.c', 'abc' similar to 'a.c', 'abc' similar to 'a_c' from customers
select id, name like any (array['A%', 'b%']), name not like all (array['A%', 'b%']), name ~ any ('{^A,d$}') from customers
select id, name ~ region, region ~ ('^' || left(region, 1)) from customers
select regexp_replace(name, '[aeiou]', '*'), regexp_replace(name, '[aeiou]', '<\&>', 'gi'), regexp_replace(region, '(.)(.)', '\2\1\\', 'g') from customers
select substring('foobar' from 'o.b'), substring('foobar' from 'o(.)b'), substring('abc' from 'a|ab'), substring('abc' from 'x'), substring('aXbXc' from '.*?X')
select regexp_match('2024-05', '(\d+)-(\d+)(x)?'), regexp_match('a', 'b'), regexp_count('banana', 'an'), regexp_substr('banana', 'n.'), regexp_like('A', 'a', 'i')
select regexp_matches('a1 b2', '([a-z])(\d)', 'g')
select m[2] from regexp_matches('a1 b2', '([a-z])(\d)', 'g') m
select regexp_split_to_array('a, b,c', ',\s*'), regexp_split_to_array('abc', ''), regexp_split_to_array(',a,', ','), regexp_replace('abc', 'b*', '-', 'g')
select regexp_split_to_table('one two', '\s+')
select 'a' ~ '('
select id like '1%' from orders
-- NULL and logic
select id, vip from customers order by vip desc, id
select id, credit from customers order by credit, id
select id from customers order by region desc nulls last, born nulls first
select id, vip is true, vip is not false, vip is unknown, not vip, vip and null, vip or null, name is null, name notnull from customers
select id, region is distinct from 'EMEA', credit is not distinct from null, (id, region) is null, (id, region) is not null from customers
select 1 in (1, null), 2 in (1, null), 2 not in (1, null), null in (1), 1 between null and 0, 3 between symmetric 5 and 1, 3 not between 1 and 2
select id from customers where id not in (select customer_id from orders)
select id from customers where id not in (select customer_id from orders where customer_id is not null)
select case status when 'open' then 1 when 'paid' then 2.5 end, case when total > 500 then 'big' else status end from orders
select case when quantity = 0 then null else 10 / quantity end from orders
select case when vip then 1 else 'x'::text end from customers
select greatest(1, null, 3), least(null, null), coalesce(null, null, 'a'), nullif(1, 1), nullif('a', 'b'), greatest(born, '2000-01-01') from customers
select id from orders where (customer_id, id) > (4, 100) or (status, quantity) = ('open', 7) or (id, quantity) in ((1, 7), (2, 0))
select (1, null) = (1, 2), (1, null) = (2, 2), (1, 2) <> (1, 2), (1, null) < (2, 0), row(1, 'a b', null), (1, 2) is distinct from (1, null)
select id from orders where status is null and shipped is not null
select id from orders where not (status = 'open' or status = 'paid')
-- Dates and times
select date '2024-02-29', timestamp '2024-02-29 1:02:03.450', timestamptz '2024-06-01 12:00+02', time '1:02 pm', '2024-01-02T03:04:05Z'::timestamptz
select 'infinity'::date, '-infinity'::timestamp, 'infinity'::timestamptz, '0044-03-15 BC'::date, '0044-03-15 10:00 BC'::timestamp, '12345-01-01'::date, 'epoch'::timestamp
select 'Jan 5, 2024'::date, '20240105'::date, '2024-01-05 10:00 America/New_York'::timestamptz, '2024-01-05 10:00+05:30'::timestamp, '2024-1-5 24:00'::timestamp
select '2023-02-29'::date
select 'soon'::date
select born + 1, born - 30, 7 + born, born - date '1970-01-01', born + interval '1 month', born - interval '1 year', born + time '10:30' from customers
select shipped + interval '1 month 1 day 1 hour', shipped - took, shipped - timestamp '2024-03-01', shipped - ordered_on, shipped + '2 days' from orders
select ordered_at + took, ordered_at - interval '1 month', ordered_at + interval '1 day', ordered_at + interval '24 hours', ordered_at - '2024-04-01' from orders
select date '2024-01-31' + interval '1 month', timestamptz '2024-03-09 12:00' + interval '1 day', timestamp '2024-03-31' - interval '1 month 1 second', date '2024-03-01' - 1
select ordered_at::date, ordered_at::timestamp, ordered_at::time, shipped::timestamptz, ordered_on::timestamptz, shipped::date, date(ordered_at) from orders
select ordered_at::text, shipped::text, ordered_on::text, took::text, shipped::timestamp(0), ordered_at::timestamptz(1) from orders
select id from orders where ordered_at >= '2024-04-01' and ordered_at < date '2024-05-01'
select id from orders where ordered_on < timestamp '2024-01-10 12:00' or ordered_on >= date '2024-11-01' + interval '1 month'
select id from orders where ordered_on between '2024-02-01' and '2024-02-29' and shipped > ordered_on and ordered_at > shipped
select id from orders where ordered_at < now() - interval '1 day' and ordered_on < current_date and now() = current_timestamp and localtimestamp > shipped
select date_trunc('year', shipped), date_trunc('quarter', shipped), date_trunc('month', ordered_on), date_trunc('week', shipped), date_trunc('HOUR', shipped) from orders
select date_trunc('day', ordered_at), date_trunc('month', ordered_at), date_trunc('hour', ordered_at), date_trunc('second', ordered_at), date_trunc('day', ordered_at, 'Asia/Kolkata') from orders
select date_trunc('decade', born), date_trunc('century', born::timestamp), date_trunc('millennium', born::timestamp) from customers
select date_trunc('fortnight', shipped) from orders
select extract(year from born), extract(month from born), extract(day from born), extract(dow from born), extract(isodow from born), extract(doy from born), extract(epoch from born) from customers
select extract(week from born), extract(isoyear from born), extract(quarter from born), extract(decade from born), extract(century from born), extract(millennium from born) from customers
select extract(hour from ordered_at), extract(minute from ordered_at), extract(second from ordered_at), extract(milliseconds from ordered_at), extract(microseconds from ordered_at), extract(epoch from ordered_at) from orders
select extract(timezone from ordered_at), extract(timezone_hour from ordered_at), date_part('day', ordered_at), date_part('epoch', shipped), date_part('hour', ordered_on) from orders
select extract(hour from born) from customers
select extract(year from date '0044-03-15 BC'), extract(epoch from clock), extract(second from clock), extract(hour from clock) from kinds
select ordered_at at time zone 'America/New_York', shipped at time zone 'Asia/Tokyo', ordered_at at time zone 'utc', timezone('Europe/Paris', ordered_on) from orders
select moment, moment at time zone 'America/New_York', date_trunc('hour', moment), moment::text from kinds
select timestamp '2024-03-10 02:30' at time zone 'America/New_York', timestamp '2024-11-03 01:30' at time zone 'America/New_York', '2024-03-10 02:30'::timestamptz
select ordered_at at time zone (case when id % 2 = 0 then 'Asia/Tokyo' else 'Europe/Paris' end) from orders
select now() at time zone 'Mars/Olympus'
select age(shipped, timestamp '2000-01-31 12:00'), age(timestamp '2024-02-15', shipped), age(ordered_on, date '1999-12-31') from orders
select make_date(2024, id, 28), make_time(id, 2, 3.5), make_timestamp(2024, 1, id, 4, 5, 6.25), make_timestamptz(2024, 7, id, 0, 0, 0), make_interval(days => id, secs => 1.5), to_timestamp(id * 1e8) from customers
select make_date(2024, 13, 1)
select date_bin('15 minutes', shipped, timestamp '2024-02-10 00:07'), date_bin('2 days', ordered_at, timestamptz '2020-01-01'), isfinite(shipped) from orders
select (date '2024-01-01', date '2024-02-01') overlaps (ordered_on, ordered_on + 10) from orders
select to_char(ordered_at, 'YYYY-MM-DD HH24:MI:SS.MS TZ OF'), to_char(shipped, 'Dy, DD Mon YY hh12:mi am'), to_char(ordered_on, 'Month Day|FMMonth FMDDth "of Q"Q') from orders
select to_char(born, 'IYYY-IW-ID DDD WW W D J CC MON mon DY RM Y,YYY'), to_char(born, 'yyyymmdd'), to_char(born, 'YYYY"T"US BC') from customers
select to_date('05/03/2024', 'DD/MM/YYYY'), to_date('20240305', 'YYYYMMDD'), to_date('5 mar 24', 'DD Mon YY'), to_timestamp('2024-03-05 01:02:03.5 PM', 'YYYY-MM-DD HH:MI:SS.MS AM'), to_date('2024-03', 'YYYY-MM')
select to_date('2024-02-30', 'YYYY-MM-DD')
select to_char(credit, '9,999.99'), to_char(credit, 'FM999999990.00'), to_char(id, '000'), to_char(credit, 'S9999.9'), to_char(credit, 'FM9999.99'), to_char(credit, '9999MI') from customers
select to_char(discount, '9.99'), to_char(discount * 100, 'FM990.0%'), to_char(weight, '990D99'), to_char(quantity, '99'), to_char(total, 'FM$9,990.00') from orders
select clock, clock + interval '1 hour', clock - time '06:00', clock > '12:00', clock::text, clock::interval from kinds order by clock
-- Intervals
select interval '1 year 2 months 3 days 4 hours', interval '1.5 days', interval '90 minutes', interval '2 weeks ago', interval 'P1Y2M3DT4H5M6S', interval '1-2', interval '3 4:05', interval '0', interval '1.5 months'
select interval '3' day, interval '2' year, interval '90' minute, interval '1.5' second, interval '-1 day +2 hours', interval '1d 2h', '5'::interval
select 'long'::interval
select span, -span, span * 2, span / 7, span * 1.5, span + took, span - interval '1 mon', span > '1 day' from kinds k join orders o using (id) order by span
select extract(epoch from span), extract(year from span), extract(month from span), extract(day from span), extract(hour from span), extract(second from span) from kinds
select justify_hours(span), justify_days(span * 40), justify_interval(span), date_trunc('hour', span), date_trunc('year', span) from kinds
select sum(took), avg(took), min(took), max(took), count(took), count(distinct took) from orders
select id from orders where took > interval '20 days' order by took desc
select interval '1 month' = interval '30 days', interval '24 hours' = interval '1 day', quantity * interval '1 minute', interval '1 day' / nullif(quantity, 0) from orders
select span, count(*) from kinds group by span
-- Enums, money, addresses, domains
select mood from customers order by mood, id
select id, mood = 'ok', mood > 'sad', mood in ('sad', 'happy'), mood::text, mood is null from customers
select min(mood), max(mood), count(distinct mood) from customers
select mood, count(*) from customers group by mood order by 1 desc
select id from customers where mood = 'angry'
select upper(mood) from customers
select price, price + price, price * 2, price::numeric, price::text, price > '1.00', 12.345::money from kinds order by price
select sum(price), min(price), max(price) from kinds
select address, address::text, host(address), masklen(address), family(address), address = '10.0.0.1/32', address <<= '10.0.0.0/8', address < '10.0.0.0' from kinds order by address
select points + 1, spot, spot::text, spot is null from kinds
select spot from kinds order by spot
-- Arrays
select array[1, 2, null], array['a', 'b c', '', 'null', 'x"y'], array[1.5, 2.5], array[]::int[], '{1, 2}'::int[], array[born], array[vip], array[credit] from customers
select tags[1], tags[0], tags[-1], tags[9], tags[1:2], tags[2:], tags[:1], cardinality(tags), array_length(tags, 1), array_lower(tags, 1), array_ndims(tags) from customers
select id, 'math' = any (tags), 'math' <> all (tags), tags @> '{math}', tags <@ array['math', 'poet'], tags && array['poet'], tags = '{math}' from customers
select id, 2 < any (numbers), 2 < all (numbers), id = any (numbers), numbers || 9, 0 || numbers, numbers || numbers, numbers::text[], numbers::text from kinds
select array_append(numbers, 4), array_prepend(4, numbers), array_cat(numbers, '{8}'), array_remove(numbers, 1), array_remove(numbers, null), array_replace(numbers, 1, 0), array_position(numbers, 2) from kinds
select array_to_string(tags, ','), array_to_string(tags, ',', '?'), string_to_array(name, ' '), string_to_array(region, null), string_to_array('', ','), string_to_array('a,b', ',', 'b') from customers
select id from orders where id = any ('{1,2,3}') or id = any (array[50, null]) or status = any ('{}')
select id, unnest(tags) from customers
select c.id, t.tag, t.n from customers c, unnest(c.tags) with ordinality t(tag, n)
select c.id, tag from customers c left join lateral unnest(c.tags) tag on true
select * from unnest(array[1, 2, 3], array['a', 'b']) t(n, letter)
select grid, grid::text, grid is null, amounts, amounts[1] * 2, days[1] + 1, days from kinds
select numbers from kinds order by numbers
select array(select id from orders where id < 5 order by id desc), array(select status from orders where false)
select id, generate_subscripts(numbers, 1) from kinds
select '{1,'::int[]
select distinct tags from customers
-- JSON
select profile -> 'city', profile ->> 'city', profile -> 'langs' -> 0, profile -> -1, profile ->> 1, profile #> '{pet,kind}', profile #>> '{langs,1}', profile['pet'] from customers
select (profile ->> 'age')::numeric + 1, (profile -> 'age')::int, jsonb_typeof(profile), jsonb_extract_path_text(profile, 'pet', 'kind') from customers
select id, profile ? 'city', profile ? 'two', profile ?| array['age', 'x'], profile ?& array['age', 'pet'], profile @> '{"langs": ["fr"]}', profile @> '{"age": 41.5}', '1' <@ profile from customers
select '{"b": 1, "aa": 2e1, "a": {"z": "\u00e9\n"}, "b": 3}'::jsonb, '{"b":1,  "a":2}'::json, '{"a": 1}'::jsonb = '{"a":1}'
select '{bad'::jsonb
select document, document -> 'a', document ->> 'b', document::jsonb, json_typeof(document), document::text from kinds
select document = document from kinds
select profile || '{"city": "Rome"}', jsonb_strip_nulls(profile) from customers
select profile - 'city', profile - array['age', 'langs', 'two'] from customers where id < 6
select jsonb_array_length(profile -> 'langs') from customers
select jsonb_array_length(profile) from customers
select id, key, value from customers, jsonb_each(profile) where id = 1
select e.* from jsonb_each_text('{"a": null, "b": "x", "c": [1]}') e
select id, jsonb_array_elements_text(profile -> 'langs'), jsonb_object_keys(profile) from customers where id < 4
select value ->> 'a' from json_array_elements('[{"a": 1}, {"a": "b"}]')
select to_jsonb(name), to_json(credit), to_json(born), to_jsonb(tags), to_json(vip), to_jsonb(rating) from customers
select to_json(ordered_at), to_json(shipped), to_json(took) from orders
select json_build_object('id', id, 'name', name, 'tags', tags), jsonb_build_object('z', credit, 'a', profile), json_build_array(id, null, 'x'), jsonb_build_array() from customers
select row_to_json(c), to_jsonb(c) from customers c
select json_agg(id order by id), jsonb_agg(name order by id), json_object_agg(id, region order by id), jsonb_object_agg(id, vip), jsonb_agg(distinct region) from customers
select json_agg(o order by id) from (select id, status from orders where id < 4) o
select json_agg(id), jsonb_agg(id) from orders where false
-- Aggregates
select count(*), count(total), count(distinct status), sum(quantity), sum(id), sum(total), sum(weight), min(status), max(ordered_at) from orders
select avg(quantity), avg(id), avg(total), avg(weight), round(avg(total), 2), sum(total) / count(*), sum(quantity) / count(*), 100.0 * count(total) / count(*) from orders
select count(*), sum(total), avg(total), min(id), string_agg(status, ','), array_agg(id), bool_and(true), stddev(total) from orders where false
select stddev(total), stddev_pop(quantity), variance(weight), var_pop(total), corr(total, weight), covar_samp(total, id), regr_slope(total, id), regr_count(total, id), regr_r2(total, id) from orders
select stddev(total), corr(total, id), regr_slope(total, id), var_pop(total) from orders where id = 1
select bool_and(vip), bool_or(vip), every(id > 0), bit_or(id), bit_and(id), sum(rating), avg(rating) from customers
select status, string_agg(id::text, ',' order by id desc), array_agg(quantity order by total nulls first, id), array_agg(distinct customer_id order by customer_id) from orders group by status
select array_agg(distinct region), string_agg(distinct region, '/') from customers
select count(*) filter (where status = 'open'), sum(total) filter (where quantity > 5), sum(distinct quantity), count(distinct (status, customer_id)) from orders
select percentile_cont(0.5) within group (order by total), percentile_disc(0.5) within group (order by total), percentile_cont(0.25) within group (order by id desc), mode() within group (order by quantity) from orders
select status, percentile_disc(array[0.1, 0.9]) within group (order by ordered_on), percentile_disc(0.3) within group (order by id desc), mode() within group (order by customer_id desc) from orders group by 1
select status, customer_id, sum(total), grouping(status, customer_id) from orders group by rollup (status, customer_id)
select status, quantity > 5, count(*) from orders group by cube (1, 2)
select status, customer_id, count(*) from orders group by grouping sets ((status), (status, customer_id), ())
select * from (select status, count(*) from orders group by rollup (status)) t where status is null
select date_trunc('month', ordered_at) as month, sum(total) from orders group by month having sum(total) > 1000 order by month
select extract(year from ordered_on), quantity % 2 + 1, count(*) from orders group by extract(year from ordered_on), quantity % 2 order by 1, 2
select id / 50 as id, count(*) from orders group by id / 50 order by id
select c.id, c.name, count(o.id) from customers c left join orders o on o.customer_id = c.id group by c.id order by c.born
select status, total from orders group by status
select id, count(*) from orders
select id from orders where sum(total) > 1
select sum(sum(total)) from orders
select sum(status) from orders
select 1 from orders having count(*) > 1
select 'a', 5, count(*) from orders group by 1, 2
select status from orders group by 3
select status from orders group by status having avg(total) > 400 order by avg(total) desc
-- Windows
select id, row_number() over (order by id desc), rank() over (order by quantity), dense_rank() over (partition by status order by quantity desc), ntile(4) over (order by id) from orders
select id, percent_rank() over w, cume_dist() over w, count(*) over w, sum(total) over w from orders window w as (order by total desc)
select id, lag(total) over w, lead(status, 2, 'none') over w, lag(quantity, 1, 0) over w, first_value(id) over w, last_value(id) over w, nth_value(took, 2) over w from orders window w as (partition by customer_id order by id)
select id, sum(quantity) over (order by id rows between 2 preceding and 1 following), avg(total) over (order by id rows 3 preceding), max(total) over (order by id rows between current row and unbounded following) from orders
select id, count(*) over (order by ordered_on range between interval '7 days' preceding and current row), sum(id) over (order by total range between 50 preceding and 0.5 following), count(*) over (order by ordered_at range '240 hours' preceding) from orders
select id, sum(id) over (order by quantity groups between 1 preceding and current row exclude ties), count(*) filter (where total > 100) over (p order by id) from orders window p as (partition by status)
select status, sum(total), sum(total) / sum(sum(total)) over (), rank() over (order by sum(total) desc) from orders group by status
select * from (select id, status, row_number() over (partition by status order by id) n from orders) t where id > 10 and n <= 5
select id from orders where row_number() over () = 1
select rank() from orders
-- Joins
select c.name, o.id from customers c join orders o on o.customer_id = c.id where o.total > 900
select c.id, o.id from customers c left join orders o on o.customer_id = c.id and o.total > 950 and c.region = 'EMEA'
select c.id from customers c left join orders o on o.customer_id = c.id where o.id is null
select c.id, o.id from orders o right join customers c on o.customer_id = c.id and o.id < 4 where c.id > 2
select c.id, o.id from customers c full join orders o on o.customer_id = c.id and o.id < 20 and c.id = 1
select * from customers join kinds using (id)
select id, c.id, k.id from (select id from customers where id > 2) c full join kinds k using (id) where id < 6
select * from (select id, status from orders) a natural join (select id, name from customers) b
select count(*) from customers a, customers b cross join kinds
select a.id, b.id from orders a join orders b on b.id = a.id + 1 where a.id = 5 and b.status = 'sent'
select a.id, b.total from orders a, orders b where a.id = 5 and b.id = 7
select c.id, t.* from customers c, lateral (select id, total from orders where customer_id = c.id order by total desc nulls last limit 2) t
select j.name from (customers c join kinds k using (id)) j
select c.name, sum(l."größe") from customers c join (orders o join "Order Lines" l on l."order" = o.id) on o.customer_id = c.id group by 1
select id from customers, orders
select * from orders, orders
select x.id from orders
select nope from orders
select * from nowhere
select nothing(1)
select * from (select c.id, o.status from customers c left join orders o on o.id = c.id * 30) t where status is null
-- Subqueries
select id, (select count(*) from orders o where o.customer_id = c.id), (select max(total) from orders where customer_id = c.id) from customers c
select id from customers c where exists (select * from orders o where o.customer_id = c.id and total > 980) or not exists (select 1 from orders where customer_id = c.id)
select id from orders where total > (select avg(total) from orders) * 1.9
select id from orders where total >= all (select total from orders where total is not null) or id < any (select id from customers where vip)
select id from orders where (customer_id, id) in (select customer_id, max(id) from orders group by 1)
select id, code in (select region from customers), credit in (select quantity from orders) from customers
select (select id from orders)
select (select id, total from orders)
select (select name from customers where id = 99), exists (select from orders), (select 1 as one)
select x, y from (select id, total from orders) t(x, y) where x = 3
select * from (select * from orders order by id limit 10) t where id > 5
select * from (select distinct on (status) status, id from orders order by status, id desc) t where id < 119
select count(*) from (select distinct status, customer_id from orders) t where status = 'open'
select n from (select 1 / (id - 1) as never, id as n from orders) t where n < 3
select count(*) from (select * from orders where status = 'open' limit 5) t
select count(*) from (select * from (select * from orders where total > 500) a where id % 2 = 0 limit 7 offset 2) t
-- WITH
with big as (select * from orders where total > 800) select a.id, b.id from big a join big b on a.id < b.id where a.id < 30 and b.id > 100
with a(n) as (select 1), b as (select n + 1 as m from a) select * from a, b
with orders as (select id * 2 as id from orders where id < 3) select * from orders
with t as materialized (select status, sum(total) s from orders group by 1) select status from t where s = (select max(s) from t)
with recursive n(i) as (select 1 union all select i + 1 from n where i < 10) select sum(i) from n
with recursive walk as (select id, id::text as path from customers where id = 1 union select c.id, path || '>' || c.id from walk w join customers c on c.id = w.id + 1) select * from walk
with recursive f(n, a) as (select 1, 1::numeric union all select n + 1, a * (n + 1) from f where n < 25) select max(a) from f
-- Set operations and VALUES
select id from customers union select customer_id from orders order by 1 desc
select name, credit from customers union all select status, quantity from orders where id < 4 union all select 'x', null
select customer_id from orders intersect select id from customers where vip
select customer_id from orders except all select id from customers
select quantity from orders intersect all select id from orders where id < 5 except select 2
(select id from orders order by id limit 2) union all (select id from orders order by id desc limit 2) order by id offset 1
select * from (select id, took from orders union all select id, span from kinds) t where id = 3
select id from orders union select name from customers
select id, total from orders union select id from orders
select null union select 1 union select 2.5
values (1, 'a'), (2.5, null) order by 1 desc
select * from (values (1, date '2024-01-01'), (2, '2024-02-02')) v(n, day) join customers c on c.id = v.n
-- Series
select * from generate_series(1, 10, 3)
select n, generate_series(n, 3) from generate_series(3, 1, -1) n
select d::date, count(o.id) from generate_series(date '2024-03-01', date '2024-03-15', interval '1 day') d left join orders o on o.ordered_on = d::date group by 1
select * from generate_series(timestamp '2024-01-31', timestamp '2024-06-01', '1 month') with ordinality
select c.id, g from customers c, generate_series(1, c.id) g where c.id < 4
select generate_series(1, 2, 0)
select * from upper('a'), coalesce(null, 2) c
-- Order, limits and names
select id from orders order by id limit 3 offset 5
select id from orders order by total desc, id fetch first 4 rows only
select id from orders order by id limit all offset 118
select id from orders order by id limit null offset null
select id from orders limit 0
select id from orders limit -1
select id from orders order by id limit (select count(*) from kinds)
select -id as id from orders order by id limit 3
select -id as id from orders order by id + 0 limit 3
select distinct status from orders order by status desc
select distinct status from orders order by id
select distinct on (customer_id) customer_id, id, took from orders order by customer_id, took desc nulls last, id
select 1 as a, 2 as "A", 3 as a, id + 1, (id), id::text, 1::int, now() is null, case when true then id end, case when true then 1 else id end, true from customers
select current_schema, current_schema(), current_user is null
select from where
selec 1
-- Corners
select (select sum(o.total) from kinds limit 1) from orders o
select status, (select count(*) from customers c where c.region = o.status) from orders o group by status
select (select name from customers where id = customer_id), count(*) from orders group by 1
select took, took::text, count(*) from orders group by took having took > '10 days' order by took
select lower(status) from orders group by lower(status) order by upper(lower(status))
select total * 2 from orders group by total * 2 having total * 2 > 1900
select code || 'x', max(id) from customers group by code
select sum(total * discount * quantity) over (order by id) from orders
select id, sum(count(*)) over (order by id) from orders group by id
select array_agg(took order by id), array_agg(ordered_at order by id), array_agg(total order by id), array_agg(weight order by id) from orders where id < 10
select array_agg(blob order by id), array_agg(price order by id), array_agg(token order by id), array_agg(clock order by id), array_agg(free order by id)::text from kinds
select array_agg(mood order by mood), array_agg(profile order by id) from customers
select min(tags), max(tags), min(code) from customers
select 1 where 1 in (select 1 union select 2) order by 1
select x from (select 'a' as x) t where x = 'a'
select coalesce(sum(total), 0) / nullif(count(*), 0) from orders where false
select -9223372036854775808, - (-2147483648), -(-5), - - 1.5, 5 - -3
select (-2147483648)::int / -1
select abs((-2147483648)::int)
select 0.1 + 1e-30, 1e30 * 10, 1e100, 1.0e-50
select round(1e30 / 3), 99999999999999999999.5::int8
select 9007199254740993 / 1.0 = 9007199254740993
select sum(id) / 7, sum(id) % 7, avg(id)::int, avg(id)::text, floor(avg(id)) from orders
select '1e3'::int
select '  1.5e2 '::numeric, '+5'::int, '-.5'::float8, '5.'::numeric
select '1_0'::float8
select ''::int
select null::text || 'a', concat(null), concat_ws(null, 'a'), concat_ws(',', null), length(null), lower(null), format(null), left('a', null), substr('a', null), substr('abc', -1, null), substr('abc', null, 1), lpad('a', null), lpad('a', 3, null)
select split_part(null, ',', 1), split_part('a', null, 1), split_part('a', ',', null), strpos(null, 'a'), replace('a', null, 'b'), btrim('a', null), repeat('a', -1), translate('a', null, 'b')
select round(null::numeric), round(1.5, null), power(null, 1), greatest(null::int), date_trunc('day', null::timestamp), extract(year from null::date), to_char(null::date, 'YYYY'), null::date + 1, age(null::timestamp, null)
select array_position(array[1, null], null), array_to_string(null::int[], ','), null::int[] || 1, array[1] || null, cardinality(null::int[]), 1 = any(null::int[]), null = any('{}'::int[]), null::int[] && '{1}', array[null::int] && array[null::int]
select substr('héllo wörld', 2, 7), length('👨‍👩‍👧'), left('👨‍👩‍👧', 1), lpad('é', 3, 'ö'), position('ö' in 'héllo wörld'), 'é' like '_', ascii('é'), right('éa👧', 1), translate('é', 'é', 'e')
select 'a\b' like 'a\\b', 'ab' like 'a\b', 'A' ilike '\a', '' like '', '' like '%', E'a\nb' like 'a_b'
select 'a' < 'B', 'a ' = 'a', '' < 'a', true > false, 'a'::bytea < 'b'
select x + 1, x::timestamp, x::timestamptz, x::text from (values ('infinity'::date), ('0001-01-01 BC'), ('0001-01-01')) t(x)
select extract(decade from x), extract(century from x), extract(millennium from x), extract(isoyear from x), date_trunc('century', x::timestamp), date_trunc('decade', x::timestamp) from (values ('0044-03-15 BC'::date), ('2000-12-31'), ('2001-01-01'), ('0001-01-01')) t(x)
select age(a, b), a - b from (values (timestamp '2024-03-31', timestamp '2024-02-29'), ('2024-03-01', '2024-01-31'), ('2023-01-31', '2023-03-01 12:00'), ('2024-05-30', '2024-04-30 00:00:01'), ('2023-03-30', '2023-01-31')) t(a, b)
select extract(quarter from x), extract(hour from x), extract(minute from x), extract(epoch from x), extract(milliseconds from x), x from (values (interval '-14 months -3 days -100:30:15.5'), ('1000000 hours')) t(x)
select x from (values (interval '1 mon -1 day'), ('29 days'), ('-1 day 25 hours'), ('1 hour'), ('30 days -1 hour')) t(x) where x >= '1 hour' order by x, x::text
select time '23:00' + interval '2 hours', time '01:00' - interval '26 hours', interval '25 hours'::time, interval '-1 hour'::time, time '24:00'
select to_char(interval '1 hour 2 minutes', 'HH24:MI'), to_char(time '13:05', 'HH12:MI AM')
select to_char(0, '999'), to_char(0, 'FM999'), to_char(0.5, 'FM9.99'), to_char(0, '9.99'), to_char(-0.001, '9.99'), to_char(12, '9'), to_char(1234567.891, 'FM999G999G999D00'), to_char(5, '0,000'), to_char(5, '9,909'), to_char(-5, '$999'), to_char(12.3, '99.'), to_char(12345, '9,999.9'), to_char(5, 'FM9MI'), to_char(0, 'FM9.99')
select date '2024-01-10' - '2024-01-01', timestamp '2024-01-10' - '2024-01-01', '1 day' + timestamp '2024-01-01', date '2024-01-01' < timestamptz '2024-01-01 01:00'
select '1' + 2, '1.5' * 2.0, '3' / 2, 2 = '2', 'a' || 'b', max('a'), count('x'), count(null)
select case when id > 1 then '1' else 2 end, case id when '1' then 'a' end, coalesce('5', id), greatest('1.25', credit) from customers
select * from customers c where c is not null
select (c).name, (c.*)::text from customers c
select * from customers order by 2, 1 limit 2.6
select id from orders order by random() limit 0
select count(*) from orders a join orders b using (status, quantity) left join customers c on c.id = a.customer_id and c.code = 'ab'
select count(*) from orders o full join customers c on o.customer_id = c.id where coalesce(c.id, 0) < 2
select count(*) from orders o left join customers c on exists (select from kinds k where k.id = c.id and k.id = o.customer_id)
select count(*) from orders o left join lateral (select c.id from customers c where c.id = o.customer_id) c on o.id > 5 + c.id
select count(*) from orders o join customers c on c.id = any (array[o.customer_id, o.quantity])
select id from customers c where (select o.status from orders o where o.customer_id = c.id order by id limit 1) = any (c.tags || 'paid'::text)
select id, array(select unnest(tags) order by 1), (select count(*) from unnest(tags) t where t like 'm%') from customers
select t, count(*) from customers, unnest(tags) t group by t order by 2 desc, 1
select unnest(tags) t, count(*) from customers group by 1
select distinct unnest(tags) from customers
select unnest(tags) t from customers order by t limit 3
select count(*) from (select unnest(tags) from customers) t
select count(*) from (select max(id) from orders) t
select count(*), 1 from (select from orders group by status) t
select exists (select max(id) from orders where false), exists (select id from orders limit 0)
select upper(unnest(tags)), generate_series(1, 2) * 10 from customers where id = 1
select (array[1,2,3])[2], (string_to_array(name, ' '))[1], ('{a,b}'::text[])[id], (array[1,2,3])[3:2], (array[1,2,3])[-1:2] from customers
select id from customers where code = any ('{ab,x}') or region = any (array['AMER']) or mood = any ('{ok}') or credit = any ('{2.68}')
select id = any (select id from kinds), tags = any (select tags from customers), array[id] <> array[1], array[id] < array[2, 0] from customers
select '{"a": {"b": [1, 2]}}'::jsonb #> '{a,b,-1}', '[1]'::jsonb #>> '{}', '{"a": "\"q\\"}'::jsonb ->> 'a', '{"a,:": "}"}'::jsonb -> 'a,:', ' [ 1 , 2 ] '::json -> 1, '{}'::jsonb || '[]', '[]'::jsonb @> '[]'
select to_json('a'::text), to_jsonb(1.50), to_json(row(1, 'a')), to_jsonb(array[1, null]), to_json(null::int), to_json('x'::char(3)), to_json(1e20::float8), to_jsonb(date '2024-01-01')
select json_agg(c.name order by id) filter (where vip), coalesce(json_agg(id) filter (where false), '[]') from customers c
select jsonb_agg(jsonb_build_object('id', id, 'n', name) order by id) from customers
select profile, count(*) from customers group by profile
select 1 union all select 'a'
select 'a' union select 'b' order by 1
select code from customers union select 'ab' order by 1
select region from customers union all select code from customers
select born from customers union all select shipped from orders where id = 1
select avg(total) from orders union all select 1 union all select credit from customers
select (1, 2) union select (1, 2)
select status, grouping(status) from orders group by rollup (status) having grouping(status) = 1 order by grouping(status), 1
select 'x', status, count(*) from orders group by grouping sets ((1, 2), (2))
select lag(total, -1) over (order by id), lead(id, quantity) over (order by id), lag(id, null) over (order by id) from orders
select nth_value(id, 0) over () from orders
select first_value(mood) over (order by mood, id), max(mood) over (), string_agg(name, ',') over (order by id), array_agg(id) over (order by id), sum(rating) over (order by id) from customers
select sum(took) over (order by id), avg(took) over (order by id) from orders where id < 10
select percentile_cont(0.5) within group (order by took), percentile_cont(array[0.25, 0.5]) within group (order by id), percentile_disc(0) within group (order by status), percentile_disc(0.5) within group (order by quantity) from orders
select percentile_cont(1.5) within group (order by id) from orders
select percentile_disc(-0.5) within group (order by id) from orders
select percentile_disc(0.35) within group (order by id), percentile_disc(0.7) within group (order by id), percentile_disc(0.1) within group (order by id) from orders where id <= 10
select mode() within group (order by status), mode() within group (order by total) from orders where false
select var_samp(id + 1000000000), stddev(total + 1e10) from orders
select regr_r2(1, id), regr_intercept(total, id), regr_sxx(total, id), regr_avgy(total, id), covar_pop(total, id), corr(1, id) from orders
select acos(2)
select 10 ^ 2, 2 ^ -1, 2.0 ^ 10, 10::numeric ^ 20, power(0, 0), 1e308::float8 / 1e308
select 'nan'::float8::int
select 1e19::float8::bigint
select 'inf'::float8::numeric(5,1)
select 1e300::float8::real
select 0.5::float8::numeric + 1.25, 1e-7::float8::numeric, 1e20::float8::numeric, 123456789.123456789::float8::numeric(20,10)
select 16777217::real, 16777217 = 16777216::real, 0.1::real = 0.1, 0.1::real = 0.1::real, 1::real / 3, 1::real / 3::real, coalesce(0.1::real, 1), 0.1::real in (0.1, 0.2)
select 5::money / 2, 5::money * 1.5, -5::numeric::money, '$1,000.555'::money
select 1::oid, 5::oid = 5, 'a'::name || 'b', 'abc'::"char"
select uuid 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11' > uuid '00eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', length(gen_random_uuid()::text)
select "ID" from orders
select regexp_replace(E'a\nb', '^', '>', 'gn'), regexp_replace('  a  b ', '\s+', ' ', 'g'), regexp_replace('ab', '(x)?b', '[\1]'), regexp_replace('a-b', '[^\w]', '', 'g'), regexp_replace('ab cd', '\m\w', 'X', 'g'), 'a]' ~ '^[]a]+$', 'a' ~ '(?i)A'
select overlay('abc' placing 'x' from 0)
select * from string_to_table('a,b', ',') with ordinality, jsonb_array_elements('[1]') e
select e, e.value from jsonb_array_elements('[1, 2]') e
select * from orders o where o.id = 1 and false or not true
select only_id from only orders t(only_id) where only_id = 2
select id, rank() over (order by extract(year from ordered_on)), sum(id) over (partition by ordered_on - date '2024-01-01' order by split_part(status, 'e', 1)) from orders
select variance(id), var_pop(total), stddev_pop(quantity), stddev(id) filter (where id = 1), var_pop(id) filter (where false), stddev(distinct quantity) from orders
select id, stddev(total) over (order by id rows 3 preceding) from orders
select percentile_cont(0.3) within group (order by took desc), percentile_cont(0.5) within group (order by took) filter (where false) from orders
select to_char(took, 'DD "days" HH24:MI:SS.MS FMMI'), to_char(shipped::time, 'HH12:MI') from orders
select sqrt(id - 5.0) from orders
select case when id > 200 then sqrt(-id) else 1 end, coalesce(id, ln(0 * id)) from orders
select '{"a": [1, 10]}'::jsonb = '{"a": [1.0, 10.00]}', profile <> '{"age": 41.5, "city": "New York", "langs": []}' from customers
select id, status, count(*) from orders where id < 4 group by id, rollup (status)
select c.id, o.id from customers c left join orders o on o.customer_id = c.id and c.id = 2 where c.id < 4
select c.id, o.id from customers c left join orders o on o.id = c.id and o.id = 2
select c.id, o.id from customers c, orders o where o.id = c.id and o.id < 3000000000
select c.id from customers c where c.id > 1 or exists (select from orders o where o.id = c.id and o.id = 1)
select c.id, o, to_jsonb(o), o is null from customers c left join orders o on o.id = c.id * 40
select count(o), jsonb_agg(o order by c.id) from customers c left join orders o on o.id = c.id * 40
select ordered_at at time zone 'CET', ordered_at at time zone 'pst', shipped at time zone 'UTC+3', ordered_at at time zone '-02:00', ordered_at at time zone 'WET', '2024-07-01 12:00 CET'::timestamptz from orders
select x * x * x * x from (select total as x from orders union all select null::numeric) t
select round(x, 2), x::text, -x, x / 2, array[x] from (select null::numeric as x) t
select sum(total) + 0.123456789012, sum(total) * 0.000000001, sum(total) - sum(discount * 0.00001), sum(total) % 0.0000007, sum(total) = sum(total) + 1e-12 from orders
select sum(id) + 0.5, coalesce(sum(id), 0.25), sum(id) in (7260.0001, 1), greatest(sum(id), 7260.001), sum(sum(id) * 0.001 + 0.00001) over () from orders
select sum(total::numeric(38,2) + 0.000000001), sum(id + 0.000000000000000001), sum(discount * discount * discount * discount * discount * discount * discount) from orders
select max(id * 0.000000000000000001 * total), sum(credit + 0.00000000001) from orders join customers using (id)

-- Boundary values.
select div(20000000000000000001, 7), div(20000000000000000001, 7) * 7, div(-7.5, 0.02), div(total, 0.7) from orders
select (1e20::float8 + id)::numeric(15, 0) from orders
select var_pop(ratio), stddev_pop(ratio), var_samp(ratio) from kinds where id = 2
select round(variance(1e15 + id * 1e-10) * 1e20), round(stddev_pop(id * 9007199254740993) / 1e10) from orders
select ('[5,6]'::jsonb)['0'], ('7'::jsonb)[0], ('{"0": 1}'::jsonb)[0], profile[-1], profile['langs']['1'] from customers
select interval '4:05' minute to second, interval '1 day 4:05' minute to second, interval '4:05.5', justify_interval(interval '2000000000 days')
select to_date('-200-03-04', 'YYYY-MM-DD'), to_char(date '0050-03-04 BC', 'CC'), to_char(date '0200-03-04 BC', 'IYYY'), to_char(5, 'FM99.')
select 'ab'::"char", '\101'::"char", '\377'::"char", ''::text::"char", 'é'::"char"::int, 65::"char", name::"char" from customers
select id from kinds where numbers >= '{1}' and numbers < '{4}'
select 1e308::float8 * id from orders
select 1e-308::float8 * 1e-100::float8
select 1e23::float8, 50331648::float4, -id::int << 30, (-2147483648)::int % -1 from orders
select round(total, quantity - 3), trunc(20000000000000000001.55, quantity - 3), width_bucket(0.3, 0, 1, 10) from orders
select status as x, status as y, count(*) from orders group by x, rollup(y)
select quantity as x, quantity as y, count(*) from orders group by cube(quantity, 2)
select count(distinct d) from (values ('{"n":1}'::jsonb), ('{"n":1.0}')) t(d)
select json_agg(tags order by id), json_agg(tags order by id) filter (where id > 3) from customers
select - '-9223372036854775808'::int8
