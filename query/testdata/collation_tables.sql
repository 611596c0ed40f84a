create extension citext;
create collation folded (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
create domain swedish as text collate "sv-x-icu";

create table people (
    id int primary key, name text, code varchar(20), fixed char(14), tags text[], raw text collate "C",
    icu text collate "en-US-x-icu", nordic swedish, loose text collate folded, email citext
);
insert into people
select id, name, name, name, array[name, upper(name)], name, name, name, name, name
from unnest(array[
    'adam', 'Zoe', 'Émile', 'bob', 'de la Cruz', 'Dean', '_x', 'Ann', 'ann', 'ANN', 'Bob', 'a b', 'ab', 'a-c', 'Ärla', 'åsa',
    'émile', 'Straße', 'STRASSE', '', '10', '9', 'o''neil 1st', 'ΟΔΟΣ', 'İzmir', 'Zoe', null
]) with ordinality as names(name, id);

create table logins (id int primary key, plain text, loose text collate folded, email citext);
insert into logins select id, name, name, name from unnest(array['aNN', 'BOB', 'ÉMILE', 'eve', 'adam', null]) with ordinality as names(name, id);
