import { escape, unescape } from 'node:querystring';
import { PROXY_VARIABLES } from './proxy.js';
import { redactNamed } from './secrets/named.js';
import { classifyName, isSecretLiteral, looksGenerated } from './secrets/names.js';
import { REDACTED, redactShapes } from './secrets/shapes.js';

export { REDACTED };

const SECRET_NAME = /KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL/i;
const URL_NAMES = ['SMTP_URL', ...PROXY_VARIABLES];
/** Shorter values, such as `true`, would blank out ordinary words. */
const MIN_SECRET_LENGTH = 6;
const MAX_PASSES = 5;
/** Raw, or as JSON, Python or a shell writes it. */
const COLOUR = new RegExp(String.raw`(?:\x1b|\\{1,4}(?:u001[bB]|x1[bB]|033|e))\[[\d;]{0,40}[mK]`, 'g');
/** In a query, an ODBC string or a libpq string: the only names that leave no doubt in code. */
const CONNECTION_PASSWORD =
  /(?<=[?&;](?:password|pwd|token|access_token|api_?key|sig)=)\w[^\s&;'"]{5,}|(?<=\b(?:host|port|user|dbname)=\S{1,200} password=)\w[^\s'"]*/gi;

/** Hides the values of secret-looking environment variables, anything shaped like a credential, and values named as one. */
export function redact(text: string, env: NodeJS.ProcessEnv = process.env): string {
  return createRedactor(env)(text);
}

/** `redact` for many texts, since reading the environment costs more than redacting a short one. It also hides `known`. */
export function createRedactor(env = process.env, known: string[] = []): (text: string) => string {
  const values = listSecretValues(env, known);
  return (text) => redactText(text, values);
}

/** Hiding one value can change how the next is read, and a second redaction must find nothing. */
function redactText(text: string, values: string[], passes = MAX_PASSES): string {
  const result = redactBetweenColours(redactNamed(redactCredentials(text, values)), values);
  return result === text || passes === 1 ? result : redactText(result, values, passes - 1);
}

/** A text loses its colour codes only if they keep a secret from being found. */
function redactBetweenColours(text: string, values: string[]): string {
  const plain = text.replace(COLOUR, '');
  if (plain === text) return text;
  const result = redactNamed(redactCredentials(plain, values));
  return result === plain ? text : result;
}

/** Few names count here: code may well compare a column named `token` with a literal. */
export function hasCredential(code: string, env = process.env): boolean {
  return redactCode(code, listSecretValues(env)) !== code;
}

function redactCode(code: string, values: string[]): string {
  return redactCredentials(code, values).replace(CONNECTION_PASSWORD, REDACTED);
}

function redactCredentials(text: string, values: string[]): string {
  return redactShapes(values.reduce((rest, value) => rest.replaceAll(value, REDACTED), text));
}

/** The longest first. */
function listSecretValues(env: NodeJS.ProcessEnv, known: string[] = []): string[] {
  // Reading a value of `process.env` is slow, and `Object.keys` reads them all.
  return Object.getOwnPropertyNames(env)
    .flatMap((name) => {
      if (SECRET_NAME.test(name) && !name.endsWith('_FILE')) return listEncodings(env[name]?.trim() ?? '');
      return URL_NAMES.includes(name) ? extractPasswords(env[name] ?? '') : [];
    })
    .concat(known.flatMap(listEncodings))
    .filter((value) => value.length >= MIN_SECRET_LENGTH && !REDACTED.includes(value))
    .sort((a, b) => b.length - a.length);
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

/** A copy of JSON-like data with every string redacted. A `patch` must still apply, so few names count in it. */
export function redactAll<T>(data: T, env = process.env, { keepsPatches = true } = {}): T {
  const values = listSecretValues(env);
  return mapStrings(data, (text, key) =>
    keepsPatches && key === 'patch' ? redactCode(text, values) : redactText(text, values),
  );
}

export function mapStrings<T>(data: T, change: (text: string, key: string) => string): T {
  return JSON.parse(JSON.stringify(data), (key, value: unknown) =>
    typeof value === 'string' ? change(value, key) : value,
  ) as T;
}

/**
 * A copy of a user's data, such as dbt's variables, without the values whose keys name a secret.
 * `secrets` has those that can be hidden elsewhere too: a weak password may equal a table's name.
 */
export function extractSecretFields<T>(data: T): { rest: T; secrets: string[] } {
  const secrets: string[] = [];
  function visit(value: unknown, name: string): unknown {
    // As in `["--password", "x"]`.
    if (Array.isArray(value)) return value.map((item, at) => visit(item, asFlag(value[at - 1]) ?? name));
    if (value && typeof value === 'object') {
      // As in `{"name": "DB_PASSWORD", "value": "x"}`.
      const label = 'name' in value && typeof value.name === 'string' ? value.name : name;
      return Object.fromEntries(
        Object.entries(value).map(([key, item]) => [key, visit(item, key === 'value' ? label : key)]),
      );
    }
    if (typeof value !== 'string' && typeof value !== 'number') return value;
    const secrecy = classifyName(name);
    if (!secrecy || !isSecretLiteral(secrecy, String(value))) return value;
    if (looksGenerated(String(value))) secrets.push(String(value));
    return REDACTED;
  }
  return { rest: visit(data, '') as T, secrets };
}

const asFlag = (item: unknown) => (typeof item === 'string' && /^--?[\w-]+$/.test(item) ? item : undefined);

/** midwatch's own credentials and settings, which no pipeline may read. */
export function isReservedVariable(name: string): boolean {
  return /^(ANTHROPIC_|MIDWATCH_|DATAHUB_GMS_TOKEN|SLACK_(BOT_TOKEN|SIGNING_SECRET)|SMTP_URL|GH_TOKEN|GITHUB_(TOKEN|READ_TOKEN|COMMENT_TOKEN|WEBHOOK_SECRET|APP_))/i.test(
    name,
  );
}

export function pickVariables(names: readonly string[], env = process.env): Record<string, string> {
  return Object.fromEntries(names.flatMap((name) => (env[name] === undefined ? [] : [[name, env[name]]])));
}
