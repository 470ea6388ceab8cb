-- A station changes district. Its old row is closed and a new one opened, so a join on id alone fans out.
update raw.stations set valid_until = date '2025-04-01' where id = 2;
insert into raw.stations values (2, 'Old Mill', 'riverside', date '2025-04-01', null);

insert into raw.rides
select * replace (id + 5000 as id, started_at + interval 31 day as started_at)
from raw.rides
where id <= 80;
