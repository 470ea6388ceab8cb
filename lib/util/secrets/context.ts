// Tells a secret's value from the SQL, code or sentence that may follow the same name.
import { classifyName, isTypeName, type Secrecy } from './names.js';
import { isPassphrase, type Site, startsLine, type Value } from './values.js';

interface Candidate extends Site, Value {
  secrecy: Secrecy;
  /** The text just after the value. */
  after: string;
}

const IN_CONDITION = /\b(?:where|and|or|on|when|having|not|select|if|iff)[\s(]+(?:"?\w+"?\.)?["`]?$/i;
/** Among arguments, or SQL's assignments. */
const IN_LIST = /(?:[(,]|\bset)\s*$/i;
const IN_FLOW_MAPPING = /[,{] ?$/;
/** Before the name in `.option("password", "x")`, or in a list of pairs. */
const IN_PAIR = /(?:\.(?:option|config|put|set\w*)|\[|\), )\(["']$/;
const FROM_PARSER =
  /\b(?:unexpected|expected|unrecogni[sz]ed|unknown|illegal|invalid|offending|near|at|next) $/i;
/** What follows a string in code: `'token=' || id`. */
const AFTER_STRING = /^(?:\s|\|\||[,)\]+~;]\s|[,)\];]$|\)\W|,\d)/;
const QUALIFIED_NAME = /^(?:\w{1,3}|self)\./;
const FUNCTION = String.raw`[a-z_.]+|[A-Z_.]+|[a-z_.]*(?:md5|sha\d+)|[A-Za-z_.]{0,60}[a-z][A-Z][a-z]+|[\w.]{1,60}\.[A-Za-z_]+|Optional`;
/** A call, an index, an attribute, a cast or a bind parameter. */
const EXPRESSION = new RegExp(
  String.raw`^(?:(?:${FUNCTION})[([](?!redacted)|[a-z_]+\d?(?:\.[a-zA-Z_]+)+$|[\w.]+::|:[a-z_]+$)`,
);
const COLLECTION = /^[([{](?!redacted)/;
const TWO_WORDS = /^[A-Z]?[a-z]+ [A-Za-z]+(?![\w=:])/;
/** As in `Binder Error`, `AccessDeniedException` and dbt's `Got 3 results`. */
const STARTS_ERROR =
  /^(?:(?:[A-Z][A-Za-z]+ ){0,2}(?=[A-Za-z.]*[A-Z])[A-Za-z.]*(?:Error|Exception|Denied|NotFound)(?:[\s:(]|$)|Got \d+ (?:result|row))/;
const NAMES_NODE = /\b(?:[Mm]odel|[Tt]est|[Tt]ask|seed|snapshot|table|column) $/;
const STARTS_SENTENCE = new RegExp(
  `^(?:${`a an the is are was not no must should cannot can could does has may will if to for from in of or and with as this too
    required missing invalid incorrect wrong expired empty unset failed error denied permission connection timeout unable
    field option flag argument parameter authentication access case select`
    .split(/\s+/)
    .join('|')})(?: |$)`,
  'i',
);

/** Lowers the name's secrecy to what the text around it allows. `undefined`: there is no value here. */
export function weighContext(site: Site, value: Value, secrecy: Secrecy, after: string): Secrecy | undefined {
  const candidate = { ...site, ...value, secrecy, after };
  return value.quote ? weighQuoted(candidate) : weighBare(candidate);
}

function weighQuoted(candidate: Candidate): Secrecy | undefined {
  const { name, before, separator, syntax, text, quote, after, secrecy } = candidate;
  const line = before.slice(before.lastIndexOf('\n') + 1);
  const mayCloseString = line.split(quote).length % 2 === 0 && !separator.includes(quote);
  if (mayCloseString && AFTER_STRING.test(text)) return undefined;
  if (syntax === 'colon' && isTypeName(text)) return undefined;
  const isCondition = IN_CONDITION.test(before);
  const isColumn = after.startsWith('".') || (isCondition && quote === '"' && syntax === 'spaced');
  const isMarkdown = quote === '`' && (secrecy !== 'certain' || syntax === 'space' || line.includes('`'));
  if (isColumn || isMarkdown) return 'possible';
  if (syntax === 'space') return isClause(candidate) ? secrecy : 'possible';
  const isAboutData = isCondition || FROM_PARSER.test(before) || QUALIFIED_NAME.test(name);
  return secrecy === 'likely' && isAboutData ? 'possible' : secrecy;
}

/** SQL's `PASSWORD 'x'`, and not `secret "warehouse" not found` or `in ('password', 'sso')`. */
function isClause({ name, before, separator, secrecy }: Candidate): boolean {
  if (separator.includes(',')) return secrecy === 'certain' && IN_PAIR.test(before);
  if (/["'`]$/.test(before)) return false;
  return /pass/i.test(name) || (/_|^[A-Z]+$/.test(name) && !FROM_PARSER.test(before));
}

function weighBare(candidate: Candidate): Secrecy | undefined {
  const { before, syntax, text, start, after, secrecy } = candidate;
  // It follows a scheme, such as `Bearer`.
  if (start > 0)
    return STARTS_SENTENCE.test(text) || /^[A-Z_]+_(?:TOKEN|KEY)$/.test(text) ? undefined : 'certain';
  if (syntax === 'equals') return weighEquals(candidate);
  if (EXPRESSION.test(text) || COLLECTION.test(text) || STARTS_SENTENCE.test(text) || isTypeName(text))
    return undefined;
  if (syntax === 'colon') return weighColon(candidate);
  if (syntax === 'flag') return weighFlag(candidate);
  if (syntax === 'space') return secrecy === 'certain' && !/^[(,]/.test(after) ? 'possible' : undefined;
  const isCode =
    IN_CONDITION.test(before) ||
    IN_LIST.test(before) ||
    QUALIFIED_NAME.test(candidate.name) ||
    /^\w+\.\w+ |\s(?:\|\||[+*=-])\s/.test(text + after.slice(0, 4)) ||
    (secrecy === 'likely' && /^[a-z_]+$/i.test(text) && /[A-Z_]/.test(text));
  return isCode ? 'possible' : secrecy;
}

function weighEquals({ name, before, text, secrecy }: Candidate): Secrecy | undefined {
  if (/^(?:OLD)?PWD$/.test(name) && /^(?:\/|[A-Z]:\\)/.test(text)) return undefined;
  const isCondition = IN_CONDITION.test(before);
  if (name === name.toUpperCase() && !isCondition) return secrecy;
  if (EXPRESSION.test(text) || (COLLECTION.test(text) && secrecy !== 'certain')) return undefined;
  const isVariable = text === name || (/^[a-z]+(?:_[a-z]+)+$/.test(text) && classifyName(text) !== undefined);
  if (isVariable && IN_LIST.test(before)) return undefined;
  // A sentence has "and" too, so a password must be beside what looks like a column.
  const isColumn =
    secrecy !== 'certain' || isVariable || /^\w+[_.]\w+$/.test(text) || QUALIFIED_NAME.test(name);
  return isCondition && isColumn ? 'possible' : secrecy;
}

function weighFlag(candidate: Candidate): Secrecy | undefined {
  const { name, text, after, secrecy } = candidate;
  // A usage line, or a SQL comment.
  if (text === name.toUpperCase().replaceAll('-', '_')) return undefined;
  return TWO_WORDS.test(text + after) && (secrecy === 'likely' || startsLine(candidate))
    ? 'possible'
    : secrecy;
}

function weighColon(candidate: Candidate): Secrecy | undefined {
  const { name, before, separator, text, after, secrecy } = candidate;
  // Part of a path, a URL or an ARN; a line number; a count.
  if (separator === ':' && (/[:/]$/.test(before) || /^(?:\d{1,4}(?::\d+)?$|\/)/.test(text))) return undefined;
  if (/^(?:\d{1,3}|\d{1,3}(?:,\d{3})+) \w/.test(text + after)) return undefined;
  if (STARTS_ERROR.test(text + after)) return undefined;
  if (NAMES_NODE.test(before) && /^[a-z]+[_.]/.test(name)) return 'possible';
  // JSON has no bare values but numbers, so this is a sentence about a quoted name.
  if (/^\\*["'`]/.test(separator)) return /^\d+$/.test(text) ? secrecy : 'possible';
  if (/cookie$/i.test(name) && text.includes('=')) return 'certain';
  const isKey = startsLine(candidate) || IN_FLOW_MAPPING.test(before) || isPassphrase(candidate, text);
  const isSentence = TWO_WORDS.test(text + after);
  if (secrecy === 'likely') return isKey && !isSentence && !text.includes(' ') ? secrecy : 'possible';
  return isSentence && !isKey && /[a-z]/.test(name) ? 'possible' : secrecy;
}
