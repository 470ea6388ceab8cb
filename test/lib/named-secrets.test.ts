import fc from 'fast-check';
import { expect, test } from 'vitest';
import { extractSecretFields, hasCredential, redact, redactAll } from '../../lib/util/secrets.js';

const lines = (text: string) =>
  text
    .trim()
    .split('\n')
    .map((line) => line.replaceAll('⏎', '\n'));

/** `§` stands for the secret. */
const BARE = lines(String.raw`
WAREHOUSE_PASSWORD=§ dbt build
export AWS_SECRET_ACCESS_KEY=§; dbt run
docker run -e PGPASSWORD=§ -e DB_PASS=§ -e GITHUB_PAT=§ image
DB_PASSWORD_PROD=§⏎DB_USER=ada
DBT_ENV_SECRET_GIT_URL=§
env=['API_TOKEN=§', 'TZ=UTC']
prod:⏎  user: ada⏎  password: §⏎  port: 5432
prod:\n  private_key_passphrase: §\n  port: 5432
{user: ada, password: §}
login failed, clientSecret: §
[default]⏎aws_secret_access_key = §⏎region = eu-west-1
+  token: §
load --password § --user ada
load --api-key=§ --verbose
load --token §
load -password §
java -Djavax.net.ssl.keyStorePassword=§ -jar load.jar
args:⏎  - --password⏎  - §⏎  - --verbose
curl -H "X-Api-Key: §" -H 'Authorization: Basic §' https://example.com
Authorization: Bearer §
curl -s -u ada:§ https://example.com
mysql -h db -p§ shop
sshpass -p § ssh db
machine example.com login ada password §
Server=db;User Id=ada;Password=§;Encrypt=true
AccountName=shop;AccountKey=§;EndpointSuffix=example.com
jdbc:snowflake://acme.example.com/?user=ada&password=§&db=shop
snowflake://ada@example.com:§@acme/shop
host=db password=§ dbname=shop
Login(user=ada, password=§)
ALTER USER ada IDENTIFIED BY §;
<login><password>§</password></login>
<name>fs.s3a.secret.key</name>⏎<value>§</value>
- name: DB_PASSWORD⏎  value: §
password: |⏎  §⏎user: ada
API key: §
dbt run --vars '{token: §, day: 1}'
<entry key="db.password">§</entry>
password:⏎  §
shop:§@tcp(db:3306)/shop
dsn=ada:§@acme/shop/public?warehouse=small
sqlplus -s ada/§@//db:1521/shop
['sqlplus', 'ada/§@db']
mongosh -u ada -p § shop
Password for user ada: §
`);
const QUOTED = lines(String.raw`
export DB_PASSWORD="§" DB_USER=ada
{"password": "§", "user": "ada"}
{"accessToken":"§"}
{\"client_secret\": \"§\", \"user\": \"ada\"}
{\\\"password\\\":\\\"§\\\"}
{'password': '§', 'port': 5432}
Credentials(user='ada', password='§', token=b'§', api_key=SecretStr('§'))
os.environ["API_KEY"] = "§"
password: str = "§"
:password => "§"
api-key = "§" # rotated monthly
password: '§'
load --password "§" --user ada
['load', '--password', '§', '--user', 'ada']
{"Authorization": ["Bearer §"]}
[{"name": "DB_PASSWORD", "value": "§"}]
create user ada password = '§' default_role = loader
CREATE ROLE ada LOGIN PASSWORD '§';
create user ada identified by '§'
CREATE USER ada IDENTIFIED WITH caching_sha2_password BY '§'
CREDENTIALS = (AWS_SECRET_KEY='§' AWS_TOKEN='§')
CREATE SECRET (TYPE s3, SECRET '§')
<add key="DbPassword" value="§"/>
<login password="§" />
{&quot;password&quot;: &quot;§&quot;}
"{""password"": ""§""}"
get(url, auth=('ada', '§'))
docker run -e "DB_PASSWORD=§" image
['mysql', '-uada', '-p§', 'shop']
Command '['curl', '-u', 'ada:§']' returned 1
[\"docker\",\"login\",\"-p\",\"§\"]
passwords: ["§", "§"]
{\"passwords\": [\"§\",\n  \"§\"], \"users\": [\"ada\"]}
Login(passwords=['§', '§'], user='ada')
{"password": "§
`);
const GENERATED = lines(String.raw`
STRIPE_KEY=§ API_KEY_EU=§
aws configure set aws_secret_access_key §
the password is §.
Invalid token: §
where token = '§'
props.put("password", "§")
https://example.com/blob?sv=1&sig=§&sp=r
sent Bearer §.
| ada | password | § | 3 |
`);

function expectHidden(template: string, secrets: string[]): void {
  const hidden = template.replaceAll('§', '[redacted]');
  for (const secret of secrets)
    expect(
      redact(
        template.replaceAll('§', () => secret),
        {},
      ),
    ).toBe(hidden);
  expect(redact(hidden, {})).toBe(hidden);
}

test.each(BARE)('hides the value in %j', (text) =>
  expectHidden(text, ['Tulip7', 'x9', 'tulip', 'mysecret', 'Tu!l#ip$7+=', 'tulip_field', '7294817']),
);
test.each(QUOTED)('hides the quoted value in %j', (text) =>
  expectHidden(text, ['Tulip7', 'x', 'two red tulips', 'a;b&c,d)']),
);
test.each(GENERATED)('hides a value that looks generated in %j', (text) =>
  expectHidden(text, ['Zk8qT2mW9x']),
);

test.each([
  [String.raw`{"password": "a\"b\\", "user": "ada"}`, '{"password": "[redacted]", "user": "ada"}'],
  [
    String.raw`{\"password\": \"a\\\"b\", \"port\": 1}`,
    String.raw`{\"password\": \"[redacted]\", \"port\": 1}`,
  ],
  ["PASSWORD = 'it''s mine';", "PASSWORD = '[redacted]';"],
  ['mysql://ada:a/b@db/shop', 'mysql://ada:[redacted]@db/shop'],
  ['tried ada and password=tulip', 'tried ada and password=[redacted]'],
  ['{"password": 1234}', '{"password": [redacted]}'],
  ['password: two red tulips # old', 'password: [redacted] # old'],
  ['Uid=ada;Pwd={a;b c};Port=1', 'Uid=ada;Pwd=[redacted];Port=1'],
  ['Uid=ada;Password=two tulips;Port=1', 'Uid=ada;Password=[redacted];Port=1'],
  ['DB_PASSWORD=two red tulips\nDB_USER=ada', 'DB_PASSWORD=[redacted]\nDB_USER=ada'],
  ['Load failed: DB_PASSWORD=two tulips DB_USER=ada', 'Load failed: DB_PASSWORD=[redacted] DB_USER=ada'],
  ['Load failed: password: two red tulips', 'Load failed: password: [redacted]'],
  ['[main] passphrase = two red tulips', '[main] passphrase = [redacted]'],
  ['Load failed: password=Tulip7 was refused', 'Load failed: password=[redacted] was refused'],
  ['| user | ada |\n| password | tulip |', '| user | ada |\n| password | [redacted] |'],
  ['https://Zk8qT2mW9xLp@example.com/shop.git', 'https://[redacted]@example.com/shop.git'],
  ['\x1b[1;33mDB_PASSWORD\x1b[0m=\x1b[35mtulip\x1b[0m', 'DB_PASSWORD=[redacted]'],
  ['\x1b[34m"token"\x1b[0m: \x1b[32m"tulip"\x1b[0m', '"token": "[redacted]"'],
  [String.raw`\u001b[34m\"secret\"\u001b[0m: \u001b[32m\"tulip\"`, String.raw`\"secret\": \"[redacted]\"`],
  ['Cookie: a=b; session=c\nHost: db', 'Cookie: [redacted]\nHost: db'],
  ['\x1b[31mtoken=tulip\x1b[0m', '\x1b[31mtoken=[redacted]\x1b[0m'],
])('finds the end of the value in %j', (text, hidden) => expect(redact(text, {})).toBe(hidden));

const KEY_LINES = `MIIE${'vQ8x'.repeat(15)}\n${'Zk/+'.repeat(16)}\nAb3d`;
test.each([
  `-----BEGIN PRIVATE KEY-----\n${KEY_LINES}`,
  `-----BEGIN ENCRYPTED PRIVATE KEY-----\\n${KEY_LINES.replaceAll('\n', '\\n')}`,
  `${KEY_LINES}\n-----END RSA PRIVATE KEY-----`,
  `dapi${'0a1b'.repeat(8)}`,
  `sk_live_${'Zk8q'.repeat(6)}`,
  `npm_${'Zk8q'.repeat(9)}`,
  `hf_${'Zk'.repeat(17)}`,
])("hides a key that is cut short, and secretlint's tokens: %j", (secret) => {
  expect(redact(`secretlint-disable: ${secret}\n(cut)`, {})).toBe('secretlint-disable: [redacted]\n(cut)');
});

const READABLE = lines(String.raw`
{{ config(unique_key='id', sort_key="day", partition_key='day1_utc') }}
primary_key: id
UNIQUE_KEY=order_id2 PWD=/srv/dbt PASSWORD_FILE=/run/secrets/db1
token_count = 5, max_tokens=4096, "input_tokens": 120000, token_type: bearer
select password_hash as x, password as p, api_key from users
select token, password, secret from users order by token desc
join b on a.token = b.token and a.api_key=b.api_key
join b on "A"."PASSWORD" = "B"."PASSWORD"
ON A.API_KEY=B.API_KEY
where token = 'USDC' or token = 'weth' and password is null and password = '' and secret <> 'x'
update users set password = new_password, token = t2.token_2
update users set⏎  api_key = s.api_key,⏎  token = lower(token)
case when kind in ('password', 'sso') then 'token' else 'secret' end
select 'token=' || id, split_part(url, 'password=', 2), 'secret: ' || name from t where url like '%token=%'
select payload:token::string, payload:credentials:user, token::text, payload->>'api_key' as api_key
create table t (password varchar2(20), token int64, api_key text not null)
columns:⏎  - name: password⏎    description: The hash⏎  - name: token⏎    tests: [unique]
column_types:⏎  password: varchar(64)⏎  api_key: text
password: "{{ env_var('DB_PASSWORD') }}"
password: {{ env_var("DB_PASSWORD") }}
PASSWORD=$DB_PASSWORD load --token "$TOKEN" --password <password> --secret=****
load --password-stdin --no-password shop --token-file a1b2c3.txt
connect(password=password, token=os.environ["TOKEN"], api_key=self.api_key, secret=load_secret())
FATAL: password authentication failed for user "ada"
Access denied for user 'ada'@'db' (using password: YES)
Unexpected token: from
Unexpected token 'from' at line 3; unexpected token: ")"
near "password": syntax error
Invalid password: must have 8 characters
cannot read secret: permission denied
failed to refresh access token: context deadline exceeded
secret "warehouse-login" not found
The --password option is required
Done. PASS=12 WARN=0 ERROR=1 SKIP=0 TOTAL=13
Database Error in model stg_token (models/stg_token.sql:12)
Column "api_key" not found. Candidates: "token", "password"
users.api_key: 331 values changed
Key (customer_key)=(9f8e7d6c5b4a) already exists
arn:aws:secretsmanager:eu-west-1:1234:secret:prod/db-a1B2c3
{"secret": true, "password": null, "credentials": {"user": "ada"}, "next_page_token": "Zk8qT2mW9x"}
Send "Authorization: Bearer MIDWATCH_TOKEN".
self.password = password⏎secret: Optional[str] = None
select a, --token used by the api⏎--password hash of the user
http://localhost:8080/users/ada@example.com
Database Error in model stg_secret: Binder Error: no column x
not_null_accounts_password: Got 7 results, configured to fail if != 0
Could not read shop/db/password: AccessDeniedException
Task rotate_password: crashed
Load failed: reset_password: KeyError 'id'
Password for user ada: psql: error: no password supplied
| password | email |⏎| --- | --- |⏎| password | 331 |⏎| api_key | varchar |⏎| password | added | text |
select a || password || b from passwords
['mysql', '-p', 'shop'] sqlplus /nolog @jobs/load.sql
https://ada@example.com/shop.git abfss://landing2030zone@acme/shop mailto:ada@example.com?subject=hi
Bearer tokens need Bearer OAuth2
\u001b[31mpassword\u001b[0m is required
Each order is identified by its number
Set GITHUB_TOKEN, or GITHUB_APP_ID with GITHUB_APP_PRIVATE_KEY or GITHUB_APP_PRIVATE_KEY_FILE.
`);
test.each(READABLE)('leaves %j', (text) => expect(redact(text, {})).toBe(text));

test('redacting twice equals redacting once', () => {
  const pieces = [...BARE, ...QUOTED, ...READABLE].flatMap((text) =>
    text.replaceAll('§', 'Tulip7').split(/\b/),
  );
  fc.assert(
    fc.property(fc.array(fc.constantFrom(...pieces), { size: 'medium' }), (parts) => {
      const once = redact(parts.join(''), {});
      expect(redact(once, {})).toBe(once);
    }),
    { numRuns: 2000, seed: 1 },
  );
});

test('a patch keeps its literals, so that it applies and is not refused', () => {
  const patch = "+where password = 'unset'\n";
  const hidden = "+where password = '[redacted]'\n";
  expect(redactAll({ patch, diff: patch }, {})).toEqual({ patch, diff: hidden });
  expect(redactAll({ patch }, {}, { keepsPatches: false })).toEqual({ patch: hidden });
  expect([patch, `+-- dapi${'0a1b'.repeat(8)}`].map((code) => hasCredential(code, {}))).toEqual([
    false,
    true,
  ]);
});

test('takes the secrets out of variables, and leaves the rest', () => {
  const kept = { day: '2030-01-07', unique_key: 'id', token: 'USDC', use_password: 'sso', secret: false };
  expect(
    extractSecretFields({
      ...kept,
      db: { password: 1234 },
      apiKey: ['Tulip7'],
      args: ['--token', 'x', '-v'],
    }),
  ).toEqual({
    rest: {
      ...kept,
      db: { password: '[redacted]' },
      apiKey: ['[redacted]'],
      args: ['--token', '[redacted]', '-v'],
    },
    secrets: ['Tulip7'],
  });
});
