// Credentials that are recognised by the name that they are given. The text may be a log, a sentence, SQL or a diff.
import {
  classifyName,
  isPlaceholder,
  isSecretLiteral,
  isTypeName,
  looksGenerated,
  NAME_HINT,
  type Secrecy,
} from './names.js';
import { REDACTED } from './shapes.js';
import { readSeparator, readValue, type Site, startsLine, type Value } from './values.js';

/** A value is judged by this much text on each side of its name, which keeps the time linear. */
const CONTEXT = 120;

const ARGUMENT = String.raw`(?:'[^'\n]{1,200}'|"[^"\n]{1,200}"|[^\s'"]{1,200})`;
/** Each has a group for what comes before the password, and one for the password. */
const PHRASES = [
  String.raw`(\b(?:IDENTIFIED|identified)\s{1,20}(?:(?:WITH|with) \S{1,40} )?(?:BY|by)\s{1,20}(?:PASSWORD )?(?=['"]))(${ARGUMENT})`,
  String.raw`(\b(?:IDENTIFIED BY|user \S{1,40} identified by) (?!PASSWORD |RANDOM ))([^\s'";]{1,200})`,
  String.raw`(\bcurl\b[^\n]{0,200}? (?:-u ?|--user[ =])['"]?[^\s:]{0,100}:)([^\s'"]{1,200})`,
  String.raw`(\b(?:mysql|mysqldump|mariadb) (?:[^\n]{0,200}? )??-p)(${ARGUMENT})`,
  String.raw`(\b(?:sshpass -p|(?:docker|az) login(?: [^\n]{0,200}?)?? -p|(?:sqlcmd|bcp)(?: [^\n]{0,200}?)?? -P|redis-cli(?: [^\n]{0,200}?)?? -a) )(${ARGUMENT})`,
  String.raw`(\bmachine \S{1,200}\s{1,20}login \S{1,100}\s{1,20}password )(\S{1,200})`,
].map((source) => new RegExp(source, 'g'));

export function redactNamed(text: string): string {
  return redactAssignments(PHRASES.reduce((rest, phrase) => rest.replace(phrase, redactPhrase), text));
}

function redactPhrase(all: string, start: string, argument: string): string {
  const quote = /^['"]/.exec(argument)?.[0] ?? '';
  const value = quote ? argument.slice(1, -1) : argument;
  return isPlaceholder(value) ? all : start + quote + REDACTED + quote;
}

function redactAssignments(text: string): string {
  if (!NAME_HINT.test(text)) return text;
  // An escaped line break or a colour code is not part of the name that follows it.
  const words = /\\[nrt]|\[[\d;]{1,12}m|(\w[\w.-]*)/g;
  let [result, copied] = ['', 0];
  for (let word; (word = words.exec(text));) {
    const [, name] = word;
    if (!name || !NAME_HINT.test(name)) continue;
    const joint = readSeparator(text, words.lastIndex);
    if (!joint) continue;
    const site = { name, before: text.slice(Math.max(0, word.index - CONTEXT), word.index), ...joint };
    const at = words.lastIndex + joint.separator.length;
    if (!isSecret(site, text.slice(at, at + CONTEXT))) continue;
    const value = readValue(site, text.slice(at));
    result += text.slice(copied, at + value.start) + REDACTED;
    copied = words.lastIndex = at + value.start + value.text.length;
  }
  return result + text.slice(copied);
}

function isSecret(site: Site, rest: string): boolean {
  // As in "API key: ...".
  const qualifier = /^(?:key|token)$/i.test(site.name) ? (/\b[a-z]+ $/i.exec(site.before)?.[0] ?? '') : '';
  const secrecy = classifyName(qualifier + site.name);
  if (!secrecy) return false;
  const value = readValue(site, rest);
  if (isPlaceholder(value.text)) return false;
  const judge = value.quote ? judgeQuoted : judgeBare;
  const judged = judge(site, value, secrecy, rest.slice(value.start + value.text.length));
  return judged !== undefined && isSecretLiteral(judged, value.text);
}

/** Lowers the name's secrecy to what the text around it allows. `undefined`: there is no value here. */
type Judge = (site: Site, value: Value, secrecy: Secrecy, after: string) => Secrecy | undefined;

const IN_CONDITION = /\b(?:where|and|or|on|when|having|not|select|if|iff)[\s(]+(?:"?\w+"?\.)?["`]?$/i;
const FROM_PARSER =
  /\b(?:unexpected|expected|unrecogni[sz]ed|unknown|illegal|invalid|offending|near|at|next) $/i;
/** What follows a string in code: `'token=' || id`. */
const AFTER_STRING = /^(?:\s*(?:\|\||[,)\]+~;]\s|[,)\];]$|\)\W|,\d)|\s|,\s*$)/;

const judgeQuoted: Judge = (site, { text, quote }, secrecy, after) => {
  const { name, before, separator, syntax } = site;
  const isInString =
    before.slice(before.lastIndexOf('\n') + 1).split(quote).length % 2 === 0 && !separator.includes(quote);
  if (isInString && AFTER_STRING.test(text)) return undefined;
  const isCondition = IN_CONDITION.test(before);
  // A quoted column, or a name in Markdown.
  if (quote === '`' || after.startsWith('".') || (isCondition && quote === '"' && syntax === 'spaced'))
    return 'possible';
  if (syntax === 'colon' && isTypeName(text)) return undefined;
  if (syntax === 'space') {
    // SQL's `PASSWORD 'x'`, and not `secret "warehouse" not found` or `in ('password', 'sso')`.
    const isClause =
      /^(?:pass(?:word|phrase)|[A-Z_]+|\w+_\w+)$/i.test(name) &&
      (/pass|_/i.test(name) || name === name.toUpperCase());
    return isClause && !separator.includes(',') && !FROM_PARSER.test(before) && !/["'`]$/.test(before)
      ? secrecy
      : 'possible';
  }
  const isAboutData = isCondition || FROM_PARSER.test(before) || /^\w{1,3}\./.test(name);
  return secrecy === 'likely' && isAboutData ? 'possible' : secrecy;
};

/** A call, an index, an attribute, a cast or a bind parameter. */
const EXPRESSION =
  /^(?:(?:[a-z_.]+|[A-Z_.]+|[a-z_.]*(?:md5|sha\d+)|[A-Za-z_.]{0,60}[a-z][A-Z][a-z]+|[\w.]{1,60}\.[A-Za-z_]+|Optional)[([](?!redacted)|[a-z_]+\d?(?:\.[a-zA-Z_]+)+$|[\w.]+::|:[a-z_]+$|[([{](?!redacted))/;
const STARTS_SENTENCE = new RegExp(
  `^(?:${`a an the is are was not no must should cannot can could does has may will if to for from in of or and with as this
    required missing invalid incorrect wrong expired empty unset failed error denied permission connection timeout unable
    field option flag argument parameter authentication access case select`
    .split(/\s+/)
    .join('|')})(?: |$)`,
  'i',
);

const judgeBare: Judge = (site, { text, start }, secrecy, after) => {
  const { name, before, separator, syntax } = site;
  // It follows a scheme, such as `Bearer`.
  if (start > 0)
    return STARTS_SENTENCE.test(text) || /^[A-Z_]+_(?:TOKEN|KEY)$/.test(text) ? undefined : 'certain';
  if (/^(?:OLD)?PWD$/.test(name) && /^(?:\/|[A-Z]:\\)/.test(text)) return undefined;
  const isCondition = IN_CONDITION.test(before);
  if (syntax === 'equals' && !isCondition && name === name.toUpperCase()) return secrecy;
  if (EXPRESSION.test(text) && !(syntax === 'equals' && /^\{.*\}$/.test(text))) return undefined;
  if (isCondition && syntax !== 'colon' && syntax !== 'flag') return 'possible';
  // An argument or a SQL assignment, whose value is a variable or a column.
  const isInList = /(?:[(,]|\bset)\s*$/i.test(before);
  if (syntax === 'equals') return isInList && namesSecret(text, name) ? undefined : secrecy;
  if (syntax === 'space') return secrecy === 'certain' && !/^[(,]/.test(after) ? 'possible' : undefined;
  if (STARTS_SENTENCE.test(text) || isTypeName(text)) return undefined;
  if (syntax === 'flag') return text === name.toUpperCase().replaceAll('-', '_') ? undefined : secrecy;
  if (syntax === 'spaced') {
    const isCode =
      isInList ||
      /^(?:\w{1,3}|self)\./.test(name) ||
      /^\w+\.\w+ |\s(?:\|\||[+*=-])\s/.test(text + after.slice(0, 4));
    return isCode || (secrecy === 'likely' && /^[a-z_]+$/i.test(text) && !/^[a-z]+$/.test(text))
      ? 'possible'
      : secrecy;
  }
  // Part of a path, a URL or an ARN, or a line number.
  if (separator === ':' && (/[:/]$/.test(before) || /^(?:\d{1,4}(?::\d+)?$|\/)/.test(text))) return undefined;
  if (/^[\d,]+ \w/.test(text + after)) return undefined;
  // JSON has no bare values but numbers, so this is a sentence about a quoted name.
  if (/^\\*["'`]/.test(separator)) return /^\d+$/.test(text) ? secrecy : 'possible';
  if (/cookie$/i.test(name) && text.includes('=')) return 'certain';
  if (secrecy === 'likely') return startsLine(site) && !text.includes(' ') ? secrecy : 'possible';
  return !startsLine(site) &&
    /^[A-Z]?[a-z]+ [A-Za-z]+(?![\w=:])/.test(text + after) &&
    /[a-z]/.test(name) &&
    !/[,{] ?$/.test(before)
    ? 'possible'
    : secrecy;
};

function namesSecret(value: string, name: string): boolean {
  return value === name || (/^[a-z]+(?:_[a-z]+)+$/.test(value) && classifyName(value) !== undefined);
}
