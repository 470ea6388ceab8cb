// Whether a name, or a value, is that of a secret.

/**
 * `certain`: such as `password`. `likely`: such as `token`, which parsers and tables have too.
 * `possible`: such as `api_key_eu`, whose value counts only if it looks generated.
 */
export type Secrecy = 'certain' | 'likely' | 'possible';

/** Every secret's name has one of these. */
export const NAME_HINT = /pass|pw|secret|token|key|cred|auth|cookie|sig|pat\b/i;

/** The patterns below read a name in snake case. */
const oneOf = (words: string) => `(?:${words.trim().split(/\s+/).join('|')})`;
const PASSWORD = 'pass_?(?:word|wd|phrase|code)';
const KEY = `${oneOf('api access secret private ssh signing encryption auth license subscription (?:storage|azure)_account')}_?key`;
const TOKEN = `${oneOf('access auth api bearer refresh session security bot private sas slack github gitlab vault')}_?token`;
const SHORT = `(?:^|_)${oneOf('db pg sql mysql smtp mail ftp sftp ssh redis proxy admin root user key store')}_?(?:pass|pwd?)`;
const CERTAIN = new RegExp(
  `(?:${PASSWORD}|secret|${KEY}|${TOKEN}|${SHORT}|(?:^|_)pwd|authorization)$|^dbt_env_secret_`,
);
const LIKELY = /token$|credentials?$|(?:^|_)(?:cookie|creds)$|^(?:pass|pw|auth|account_key)$/;
const POSSIBLE = new RegExp(
  `${PASSWORD}|${KEY}|account_key_|(?:^|_)(?:secrets?|tokens?|credentials?)(?:_|$)|(?:^|_)(?:pass|pw|pat|auth|sig|signature)$`,
);
/** As in `DB_PASSWORD_PROD`. */
const VARIANT = new RegExp(
  `(?:_${oneOf('prod production dev staging test qa ci old new ro rw value string base b64 base64 pem raw plain confirm confirmation v?\\d+')}){1,3}$|\\d+$`,
);
/** It says something about a secret, and does not hold one. */
const ABOUT = new RegExp(
  `^(?!dbt_env_secret_)(?:.*_)?${oneOf(`hash hashed count id ids name file path dir url uri endpoint type length at date time expiry ttl arn ref env
     version address symbol policy format stdin user username sql csv py yml yaml json md`)}$|` +
    `(?:^|_)${oneOf('is has no use ask num max min total page next continuation hashed')}_(?:${PASSWORD}|pass|secrets?|tokens?)$`,
);
/** In capitals, these are environment variables, and not columns. */
const VARIABLE = /^[A-Z\d_]+_(?:TOKEN|PASS|PW|PAT)$/;
const KEY_VARIABLE =
  /^(?![A-Z\d_]*(?:UNIQUE|PRIMARY|FOREIGN|SURROGATE|SORT|DIST|PARTITION|CLUSTER|PUBLIC|CACHE|IDEMPOTENCY)_KEY)[A-Z\d_]+_KEY$/;
const MAX_NAME_LENGTH = 100;

export function classifyName(written: string): Secrecy | undefined {
  const name = written.slice(-MAX_NAME_LENGTH);
  if (!NAME_HINT.test(name)) return undefined;
  const whole = name
    .replace(/([a-z\d])([A-Z])/g, '$1_$2')
    .toLowerCase()
    .replace(/[^a-z\d]+/g, '_')
    .replace(/^_|_$/g, '');
  const stem = whole.replace(VARIANT, '');
  if (ABOUT.test(stem)) return undefined;
  if (CERTAIN.test(stem) || VARIABLE.test(name)) return 'certain';
  if (LIKELY.test(stem)) return 'likely';
  return POSSIBLE.test(stem) || KEY_VARIABLE.test(name) ? 'possible' : undefined;
}

/** A variable, a template, a format string or a mask. */
const PLACEHOLDER =
  /^(?:\$?\{\{|\{%|\$[{(]|\$(?:[A-Z_][A-Z\d_]*|[a-z_]+|\d)$|%\(\w+\)s|%[sdr]$|%[A-Z_]+%$|\{[a-z_.]*\}$|<[A-Za-z _-]+>$|\(\[|\(\.[*+]|\[\^|[*.…%?]*$)/;
const SETTING = /^(?:true|false|yes|no|on|off|null|none|nil|undefined|~)$/i;

export function isPlaceholder(value: string): boolean {
  return PLACEHOLDER.test(value) || SETTING.test(value);
}

const SQL_TYPE =
  /^(?:n?(?:var)?char2?|character varying|text|string|u?(?:big|small)?int(?:eger|\d\d?)?|float\d*|bool(?:ean)?|uuid|bytea?|bytes|blob|(?:var)?binary|variant|number|numeric|str)(?:\([\d, ]*\)?)?$/i;

export function isTypeName(value: string): boolean {
  return SQL_TYPE.test(value);
}

/** Such as `t1.address_line_2`. */
const COMPOUND_NAME = /^[a-z]+\d{0,3}(?:[_.]+(?:[a-z]+\d{0,3}|\d{1,4}))+$/i;

/** It is unlike a word, a name, a number or a date. */
export function looksGenerated(value: string): boolean {
  if (value.length < 6 || /\s|^\d{4}-\d\d-\d\d|^[./~]*\/|:\/\//.test(value)) return false;
  if (!/[a-z]/i.test(value) || COMPOUND_NAME.test(value) || isTypeName(value)) return false;
  return /[\d!@#$%^&]/.test(value) || (value.match(/[a-z][A-Z]/g)?.length ?? 0) >= 4;
}

/** For a value that is known to be a literal, as in JSON. */
export function isSecretLiteral(secrecy: Secrecy, value: string): boolean {
  if (isPlaceholder(value)) return false;
  if (secrecy === 'possible') return looksGenerated(value);
  // Not a ticker or a SQL keyword, a count such as dbt's `PASS=12`, punctuation or a file.
  return secrecy === 'certain' || !/^(?:[A-Z]{2,6}|\d{1,5}|\W+|[\w./~-]+\.(?:json|pem|ya?ml))$/.test(value);
}
