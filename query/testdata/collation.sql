-- Deterministic collations.
select name from people order by name
select name from people order by name desc nulls last
select id from people order by code, id
select id from people order by fixed, id
select id from people order by tags desc, id
select id from people order by raw, id
select id from people order by icu, id
select id from people order by nordic, id
select name from people order by name limit 3
select name from people order by 1 desc limit 3 offset 2
select id from people order by (name, id)
select min(name), max(name), min(code), max(fixed), min(raw), max(icu), max(nordic), min(tags) from people
select id % 3, min(name) filter (where id > 2), max(distinct name) from people group by 1
select count(*) from people where name between 'a' and 'e'
select id from people where name > 'b' and 'Z' >= code
select id from people where name = 'ann' or code in ('Bob', 'x')
select id from people where fixed < 'ann' or fixed >= 'zoe  '
select id from people where (name, id) > ('Zoe', 2)
select id from people where upper(lower(name || 'x') || code) || lower(code) || upper(code) || reverse(code) between 'B' and 'f'
select id from people where name < any (array['B', 'ab'])
select id from people where 'b' < all (tags)
select id from people where name > all (select plain from logins where id < 3)
select id from people where 'b' > (select p.raw from people p where p.id = people.id)
select p.id, l.id from people p join logins l on p.name < l.plain
select greatest(name, 'b', null), least(name, 'B', code), greatest(raw, 'b') from people
select distinct name from people order by name
select distinct on (left(name, 1)) name from people order by left(name, 1), name desc
select name, count(*) from people group by name order by name
select id, rank() over (order by name), min(name) over (order by id rows 2 preceding) from people
select string_agg(name, ',' order by name), array_agg(distinct name), string_agg(distinct code, ',' order by code desc) from people
select percentile_disc(0.5) within group (order by name), percentile_disc(array[0.2, 0.9]) within group (order by name desc) from people
select mode() within group (order by left(name, 1)), mode() within group (order by name) from people where id <> 26 and id < 8
select name from people union select plain from logins order by 1
select name from people union all select raw from people order by 1
select tag from people, unnest(tags) tag order by 1
select piece from people, unnest(string_to_array(raw, ' ')) piece order by 1
select unnest(array[raw]) from people order by 1
-- Derivation.
select id from people order by name collate "C", id
select id from people order by raw collate "default", id
select id from people order by name collate "en-US-x-icu", id
select id from people order by name collate pg_catalog."sv-SE-x-icu", id
select id from people where name < 'B' collate "C"
select id from people order by name || raw, id
select id from people order by coalesce(raw, name)::varchar(5), id
select id from people order by case raw when 'bob' then 'B' else name end, id
select id from people order by case when id % 2 = 0 then 'a' else 'B' end, id
select id from people order by substr(raw, 1, 2), id
select id from people order by (id % 2 = 0)::text || chr(60 + id * 2), id
select id from people order by to_jsonb(raw) #>> '{}', id
select max(name order by raw) < 'Ω', string_agg(name, '' order by raw) < 'B' from people where name <> '_x'
select id from people order by raw || icu
select id from people where raw < icu
select id from people where raw < icu collate "C"
select id from people where name collate "C" < code collate "en-x-icu"
select id collate "C" from people
select name collate missing from people
select x from (select name collate "C" as x from people) t order by x
select x from (select name collate "C" as x, icu from people) t where x < icu
with v(x) as (select * from (values ('a'), ('B')) t order by 1 limit 1) select x from v, logins
select x from logins, (values ('a' collate "C"), ('B')) t(x) where id = 1 order by x
with recursive r(x) as (select raw from people where id < 5 union select x from r) select x from r order by x
select name from people join (select raw as name from people) p using (name) order by name
-- Letter case and character classes.
select upper(name), lower(name), initcap(name), upper(raw), lower(raw), initcap(raw), upper(icu), lower(icu), initcap(icu) from people
select upper(name collate "tr-x-icu"), lower(name collate "tr-x-icu"), upper(fixed) from people
select name ilike 'é%', raw ilike 'é%', icu ilike '%SS%', name not ilike code, name ilike 'A\_%' from people
select name ~ '^\w+$', raw ~ '^\w+$', raw ~ '^[[:upper:]]', icu ~ '^[[:upper:]]', name ~* '^éM', raw ~* '^éM', raw ~* '^[^éA]', raw ~* '^[éA]' from people
select regexp_replace(raw, '\W', '-', 'g'), regexp_replace(name, '\W', '-', 'g'), substring(raw from '\w+'), raw ~ code, regexp_split_to_array(raw, '\W') from people
-- Nondeterministic collations. lower() hides which of several equal values represents a group.
select id from people where loose = 'BOB'
select id from people where loose in ('BOB', 'émile') or loose = 'x'
select id from people where loose <> 'ANN' and loose not in ('BOB', 'zoe')
select id from people where loose = any ('{BOB,aNN}') or loose is not distinct from 'DEAN'
select id from people where loose collate "C" = 'ann'
select id from people where name collate folded = 'ann'
select id from (select id, name collate folded as x from people) t where x = 'ann'
select id from (select id, loose collate "C" as x from people) t where x = 'ann'
select id from (select id, plain as x from logins union all select id, loose from people) t where x = 'ann'
select id from people where loose >= 'ANN' and loose <= 'BOB'
select id from people order by loose, id desc
select count(distinct loose), lower(min(loose)), lower(max(loose)) from people
select lower(loose), count(*), min(loose collate "C") from people group by loose having loose <> 'BOB' and length(loose) > 0 order by loose
select lower(x), n from (select loose as x, count(*) n from people group by 1) t order by x
select lower(x), n from (select loose as x, count(*) n from people group by 1) t where x = 'aNN'
select lower(loose), grouping(loose), id % 2, count(*) from people group by rollup (loose, id % 2)
select loose collate "C", count(*) from people group by loose, loose collate "C"
select lower(x), y from (select distinct loose as x, id % 2 as y from people) t
select id from (select distinct on (loose) id from people order by loose, id desc) t
select id, count(*) over (partition by loose), dense_rank() over (order by loose) from people
select lower(string_agg(distinct loose, ',')), cardinality(array_agg(distinct loose)) from people
select p.id, l.id from people p join logins l using (loose) where l.loose = 'ann'
select p.id, l.id from people p join logins l on p.loose = l.plain where l.plain = 'BOB'
select p.id, l.id from people p join logins l on p.loose = l.loose where l.loose collate "C" = 'BOB'
select id from people where loose in (select plain from logins)
select id, nullif(loose, 'ANN'), case loose when 'BOB' then 1 end, array[loose] @> array['BOB'], 'ANN' = any (array[loose, name]) from people
select lower(x) from (select loose from people union select plain from logins) t(x)
select lower(x) from (select loose from people intersect select loose from logins) t(x)
select lower(x) from (select loose from people except select loose from logins) t(x)
select id from people where loose like 'a%'
select id from people where loose ~ 'a'
select strpos(loose, 'a') from people
select id from people where loose collate "default" like 'a%'
-- citext.
select id, email from people where email = 'BOB'
select id from people where email in ('BOB', 'émile') or email = any ('{ZOE}')
select id from people where email = 'BOB'::text or email::text = 'ann'
select id from people where name::citext = 'BOB' or 'ADAM'::citext = email
select id from people where email > 'B'
select id from people order by email, id
select email like 'A%', email not like '%N', email ~ '^b', email similar to 'z%', name like email, lower(email), upper(email), email || 'x' = 'annx' from people
select strpos(email, 'N'), replace(email, 'N', '-'), replace(email, ' ', '.'), split_part(email, 'A', 2), translate(email, 'a', '*'), regexp_replace(email, 'n', '-', 'g'), regexp_match(email, 'B.') from people
select lower(email), count(*) from people group by email order by email
select count(distinct email), lower(min(email)), lower(max(email)), count(*) filter (where coalesce(email, 'ANN') = 'ann') from people
select p.id, l.id from people p join logins l using (email) where email <> 'adam'
select p.id, l.id from people p join logins l on p.email = l.plain
select p.id, l.id from people p join logins l on p.email = l.email where p.email = 'ann'
select lower(x) from (select email from people union select email from logins) t(x)
select count(*) from (select distinct email from people) t
select pg_typeof(email)::text, pg_typeof(email || 'x')::text from logins
