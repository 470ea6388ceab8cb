-- The app renames the fare, and adds a quote whose name is closer to the old one. New rides are loaded.
alter table raw.rides rename fare_cents to charged_cents;
alter table raw.rides add fare_quote_cents integer;
update raw.rides set fare_quote_cents = 100 + (minutes // 10 + 1) * 150;

insert into raw.rides
select id + 2400, station_id, started_at + interval 30 day, minutes, charged_cents, fare_quote_cents
from raw.rides
where id <= 80;
