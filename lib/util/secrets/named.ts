// Credentials that are recognised by the name that they are given. The text may be a log, a sentence, SQL or a diff.
import { weighContext } from './context.js';
import { classifyName, isPlaceholder, isSecretLiteral, NAME_HINT } from './names.js';
import { redactPhrases } from './phrases.js';
import { REDACTED } from './shapes.js';
import { readSeparator, readValue, readValues, startsList, type Site } from './values.js';

/** A value is judged by this much text on each side of its name, which keeps the time linear. */
const CONTEXT = 120;

export function redactNamed(text: string): string {
  return redactAssignments(redactPhrases(text));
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
    for (const value of readValues(site, text.slice(at))) {
      result += text.slice(copied, at + value.start) + REDACTED;
      copied = words.lastIndex = at + value.start + value.text.length;
    }
  }
  return result + text.slice(copied);
}

function isSecret(site: Site, rest: string): boolean {
  // As in "API key: ...".
  const qualifier = /^(?:key|token)$/i.test(site.name) ? (/\b[a-z]+ $/i.exec(site.before)?.[0] ?? '') : '';
  const isQueryKey = site.name === 'key' && /[?&]$/.test(site.before);
  // Elsewhere, `passwords` may be a table.
  const name = startsList(site) ? site.name.replace(/(?<=password|passphrase)s$/i, '') : site.name;
  const secrecy = isQueryKey ? 'possible' : classifyName(qualifier + name);
  if (!secrecy) return false;
  const value = readValue(site, rest);
  if (isPlaceholder(value.text)) return false;
  const weighed = weighContext(site, value, secrecy, rest.slice(value.start + value.text.length));
  return weighed !== undefined && isSecretLiteral(weighed, value.text);
}
