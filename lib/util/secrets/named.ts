// Credentials that are recognised by the name that they are given. The text may be a log, a sentence, SQL or a diff.
import { weighContext } from './context.js';
import { classifyName, isPlaceholder, isSecretLiteral, NAME_HINT } from './names.js';
import { REDACTED } from './shapes.js';
import { readSeparator, readValue, type Site } from './values.js';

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
  String.raw`((?:\bauth=|BasicAuth)\(['"][^\s'"]{1,100}['"], ?(?=['"]))(${ARGUMENT})`,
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
  const isQueryKey = site.name === 'key' && /[?&]$/.test(site.before);
  const secrecy = isQueryKey ? 'possible' : classifyName(qualifier + site.name);
  if (!secrecy) return false;
  const value = readValue(site, rest);
  if (isPlaceholder(value.text)) return false;
  const weighed = weighContext(site, value, secrecy, rest.slice(value.start + value.text.length));
  return weighed !== undefined && isSecretLiteral(weighed, value.text);
}
