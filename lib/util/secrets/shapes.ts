// Credentials that can be recognised by their own text.
import { createRequire } from 'node:module';

export const REDACTED = '[redacted]';

const KEY_LABEL = String.raw`[A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----`;
/** A line break in a key, which may be escaped, indented or part of a diff. */
const BREAK = String.raw`(?:\s|\\{1,4}[nr]|(?<=\n)-){1,40}`;
const BASE64 = '[A-Za-z0-9+/=]';

/** What secretlint lacks, or finds only when it is whole: logs cut credentials short. */
const SHAPES = [
  /sk-ant-[\w-]{16,}/g,
  /\b(?:gh[opsur]_|github_pat_)\w{20,}/g,
  /\bxox[abeprs]-[\w-]{10,}/g,
  /\b(?:AKIA|ASIA)[A-Z0-9]{16}\b/g,
  /\b(?:glpat-|AIza|ya29\.|GOCSPX-)[\w-]{20,}/g,
  /\b[rs]k_(?:live|test)_[A-Za-z\d]{20,}/g,
  /\bdbt[cu]_(?=[a-z_-]{0,40}[A-Z])[\w-]{40,}/g,
  /(?<![\w-])eyJ[\w-]{10,2000}\.eyJ[\w-]{10,8000}(?:\.[\w-]*)?/g,
  new RegExp(`-----BEGIN ${KEY_LABEL}(?:(?!-----)[^]){0,10000}-{5,6}END ${KEY_LABEL}`, 'g'),
  // A key whose end is cut off.
  new RegExp(
    String.raw`-----BEGIN ${KEY_LABEL}(?:${BREAK}(?:Proc-Type|DEK-Info): [\w,-]+){0,2}` +
      String.raw`(?:(?:${BREAK})?(?:${BASE64}{16,}|(?:MI|b3B)${BASE64}*)){1,200}(?:${BREAK}${BASE64}+(?![\w+/=]| \w))?`,
    'g',
  ),
  /(?<=hooks\.slack\.com\/services\/)[\w/]{20,}/g,
  /(?<=\bBearer )(?=[\w.~+/-]{0,200}\d)[\w.~+/-]{20,}=*/gi,
  // A token as a URL's user.
  /(?<=\bhttps?:\/\/)(?=[\w-]{0,100}\d|\w{20})[\w-]{12,200}(?=(?::|:x-oauth-basic)?@)/g,
  // A URL's password, which may hold an @ or a slash, and that of an Oracle JDBC URL.
  /(?<=:\/\/[^\s/:]{0,100}:)[^\s/@]{1,200}(?:@[^\s/@'",;]{1,100}){0,20}(?=@)/g,
  /(?<=:\/\/[\w.-]{1,100}:)(?!\d+\/|\[)[^\s@'\x22:]{1,200}(?=@\w)/g,
  /(?<=\bjdbc:oracle:\w{3,4}:\w{1,100}\/)[^\s@]{1,200}(?=@)/g,
];
/** It matches with or without the key's last line, so that no text is read twice. */
const KEY_WITHOUT_START = new RegExp(
  `(?<!${BASE64})(?:${BASE64}{1,76}${BREAK}(?=${BASE64}{60}))?(?:${BASE64}{60,}${BREAK}){1,200}(?:${BASE64}+${BREAK})?(-{4,5}END ${KEY_LABEL})?`,
  'g',
);
const KEY_END = new RegExp(`-----END ${KEY_LABEL}`);

/** Long enough for a token of any service. */
const LONG_WORD = /[\w+/.-]{24,4000}/g;

export function redactShapes(text: string): string {
  const rest = SHAPES.reduce((result, shape) => result.replace(shape, REDACTED), text).replace(
    LONG_WORD,
    redactServiceTokens,
  );
  return KEY_END.test(rest) ? rest.replace(KEY_WITHOUT_START, (all, end) => (end ? REDACTED : all)) : rest;
}

type Range = [start: number, end: number];
interface Scanner {
  file?(source: { content: string }): void;
}
interface Rule {
  meta: { type: string };
  create(
    context: { createTranslator(): () => void; report(found: { range: Range }): void },
    options: object,
  ): Scanner;
}

let findTokens: ((word: string) => Range[]) | undefined;

function redactServiceTokens(word: string): string {
  // The long words of a pipeline are paths and names, which seldom have such a run.
  if (!/[A-Za-z\d]{16}|[a-z]\d*[A-Z]/.test(word)) return word;
  findTokens ??= loadSecretlint();
  const ranges = findTokens(word);
  if (ranges.length === 0) return word;
  const edges = ranges.flat();
  return word.slice(0, Math.min(...edges)) + REDACTED + word.slice(Math.max(...edges));
}

/** Loaded on first use. Its rules are called directly, since its engine is asynchronous and obeys comments in the text. */
function loadSecretlint(): (word: string) => Range[] {
  const preset = createRequire(import.meta.url)('@secretlint/secretlint-rule-preset-recommend') as {
    rules: Rule[];
  };
  const found: Range[] = [];
  const context = {
    createTranslator: () => () => {},
    report: ({ range }: { range: Range }) => void found.push(range),
  };
  const scanners = preset.rules
    .filter(({ meta }) => meta.type === 'scanner')
    .map((rule) => rule.create(context, {}));
  return (content) => {
    for (const scanner of scanners) scanner.file?.({ content });
    return found.splice(0);
  };
}
