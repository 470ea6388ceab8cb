import { escape, unescape } from 'node:querystring';
import { PROXY_VARIABLES } from './proxy.js';

const SECRET_NAME = /KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL/i;
const URL_NAMES = ['SMTP_URL', ...PROXY_VARIABLES];
/** Shorter values, such as `true`, would blank out ordinary words. */
const MIN_SECRET_LENGTH = 6;
const SECRET_SHAPES = [
  /sk-ant-[\w-]{16,}/g,
  /\b(?:gh[opsur]_|github_pat_)\w{20,}/g,
  /\bxox[abeprs]-[\w-]{10,}/g,
  /\b(?:AKIA|ASIA)[A-Z0-9]{16}\b/g,
  /-----BEGIN [A-Z ]*PRIVATE KEY-----[^]{0,10000}?-----END [A-Z ]*PRIVATE KEY-----/g,
  /\bglpat-[\w-]{20,}/g,
  /\beyJ[\w-]{10,2000}\.eyJ[\w-]{10,8000}\.[\w-]*/g,
  /(?<=hooks\.slack\.com\/services\/)[\w/]{20,}/g,
  /(?<=\bBearer |\bAuthorization: (?:Basic|token) )(?=[\w.~+/-]{0,200}\d)[\w.~+/-]{20,}=*/gi,
  // A URL's password, which may hold an @, and those of a query, an ODBC string and a libpq string.
  /(?<=:\/\/[^\s/:@]{0,100}:)[^\s/@]{1,200}(?:@[^\s/@'",;]{1,100})*(?=@)/g,
  /(?<=[?&;](?:password|pwd|token|access_token|api_?key|sig)=)\w[^\s&;'"]{5,}/gi,
  /(?<=\b(?:host|port|user|dbname)=\S{1,200} password=)\w[^\s'"]*/g,
];

/** Hides the values of secret-looking environment variables, and anything shaped like a credential. */
export function redact(text: string, env: NodeJS.ProcessEnv = process.env): string {
  // Reading a value of `process.env` is slow, and `Object.keys` reads them all.
  const values = Object.getOwnPropertyNames(env)
    .flatMap((name) => {
      if (SECRET_NAME.test(name) && !name.endsWith('_FILE')) return listEncodings(env[name]?.trim() ?? '');
      return URL_NAMES.includes(name) ? extractPasswords(env[name] ?? '') : [];
    })
    .filter((value) => value.length >= MIN_SECRET_LENGTH)
    .sort((a, b) => b.length - a.length);
  const secrets = [...values, ...SECRET_SHAPES];
  return secrets.reduce<string>((rest, secret) => rest.replaceAll(secret, '[redacted]'), text);
}

/** The secret raw, URL-encoded and JSON-escaped, since an error may quote any of them. */
function listEncodings(secret: string): string[] {
  if (secret.length < MIN_SECRET_LENGTH) return [];
  return [...new Set([secret, escape(secret), JSON.stringify(secret).slice(1, -1)])];
}

/** A URL's password: raw, decoded, and as Basic authentication encodes it. */
function extractPasswords(url: string): string[] {
  const [, user, password] = /^([^/:]*):(.*)@/.exec(url.trim().replace(/^[\w+]+:\/\//, '')) ?? [];
  if (!password) return [];
  return [password, unescape(password), Buffer.from(unescape(`${user}:${password}`)).toString('base64')];
}

/** A copy of JSON-like data with every string redacted. */
export function redactAll<T>(data: T, env = process.env): T {
  return JSON.parse(JSON.stringify(data), (_key, value: unknown) =>
    typeof value === 'string' ? redact(value, env) : value,
  ) as T;
}

/** midwatch's own credentials and settings, which no pipeline may read. */
export function isReservedVariable(name: string): boolean {
  return /^(ANTHROPIC_|MIDWATCH_|DATAHUB_GMS_TOKEN|SLACK_(BOT_TOKEN|SIGNING_SECRET)|SMTP_URL|GH_TOKEN|GITHUB_(TOKEN|READ_TOKEN|COMMENT_TOKEN|WEBHOOK_SECRET|APP_))/i.test(
    name,
  );
}

export function pickVariables(names: readonly string[], env = process.env): Record<string, string> {
  return Object.fromEntries(names.flatMap((name) => (env[name] === undefined ? [] : [[name, env[name]]])));
}
