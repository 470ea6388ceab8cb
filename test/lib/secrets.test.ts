import { afterEach, expect, test, vi } from 'vitest';
import { isReservedVariable, pickVariables, redact, redactAll } from '../../lib/util/secrets.js';

afterEach(() => void vi.unstubAllEnvs());

test('hides the values of secret-looking variables, the longest first', () => {
  const env = { DB_PASSWORD: 'hunter$&2', api_token: 'hunter$&2-and-more', REGION: 'eu-west-1' };
  expect(redact('hunter$&2-and-more, hunter$&2, eu-west-1', env)).toBe('[redacted], [redacted], eu-west-1');
});

test('hides a secret whose variable ends in a newline, as one read from a file does', () => {
  expect(redact('sent s3cr3t-value.', { GITHUB_TOKEN: 's3cr3t-value\n' })).toBe('sent [redacted].');
});

test('leaves short values and the paths of secret files', () => {
  expect(redact('true /run/app.pem', { USE_KEY: 'true', KEY_FILE: '/run/app.pem' })).toBe(
    'true /run/app.pem',
  );
});

test.each([
  `sk-ant-${'a'.repeat(30)}`,
  `ghp_${'a'.repeat(36)}`,
  `github_pat_${'a'.repeat(40)}`,
  `xoxb-${'1'.repeat(20)}`,
  `AKIA${'A'.repeat(16)}`,
  '-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----',
])('hides what is shaped like a credential: %s', (secret) => {
  expect(redact(`use ${secret} here`, {})).toBe('use [redacted] here');
});

test("hides a URL's password", () => {
  expect(redact('postgres://ada:pw@db.example.com/x', {})).toBe('postgres://ada:[redacted]@db.example.com/x');
});

test.each([
  'redis://:SECRET@cache',
  'postgres://ada:SECRET@SECRET@db/x',
  'https://api.example.com/x?a=1&access_token=SECRET&b=2',
  'Server=db;Pwd=SECRET;',
  'at "host=db user=ada password=SECRET": refused',
  'Authorization: Bearer SECRET',
  'https://hooks.slack.com/services/SECRET',
])('hides the credential in %s', (text) => {
  const hidden = text.replace(/SECRET(@SECRET)?/, '[redacted]');
  expect(redact(text.replaceAll('SECRET', 'a1'.repeat(12)), {})).toBe(hidden);
});

test.each([
  'where password=hashed_password',
  "regexp_extract(url, '[?&]token=([^&]+)')",
  'bearer bonds_outstanding_at_year_end',
])('leaves SQL as it is: %s', (sql) => expect(redact(sql, {})).toBe(sql));

test('hides a secret that is quoted from a URL or from JSON', () => {
  expect(redact('p%40ss%22word p@ss\\"word', { DB_PASSWORD: 'p@ss"word' })).toBe('[redacted] [redacted]');
});

test('redacts nested data, including secrets that JSON would escape', () => {
  vi.stubEnv('DB_PASSWORD', 'pass"word\\1');
  expect(redactAll({ rows: [['pass"word\\1', 1, null]] })).toEqual({ rows: [['[redacted]', 1, null]] });
});

test("reserves midwatch's own variables in any case", () => {
  const names = ['anthropic_api_key', 'MIDWATCH_TOKEN', 'GITHUB_APP_ID', 'GH_TOKEN', 'GITHUB_SHA', 'DB_HOST'];
  expect(names.filter((name) => !isReservedVariable(name))).toEqual(['GITHUB_SHA', 'DB_HOST']);
});

test('picks the variables that are set, even to nothing', () => {
  expect(pickVariables(['A', 'B', 'C'], { A: '', B: 'b', D: 'd' })).toStrictEqual({ A: '', B: 'b' });
});

test.each(['http://ada:p%40ssword@proxy:3128', 'ada:p%40ssword@proxy:3128'])(
  'hides the password of the proxy %s',
  (url) => {
    expect(redact(`p%40ssword p@ssword ${btoa('ada:p@ssword')} proxy:3128`, { https_proxy: url })).toBe(
      '[redacted] [redacted] [redacted] proxy:3128',
    );
  },
);
