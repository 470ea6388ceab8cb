// Corrections of one line of a YAML file.
import { isCollection, parseDocument, visit } from 'yaml';
import { type Correction, insertion } from './candidate.js';

/** What the file says, or `undefined` if it does not parse. */
export function readYamlValue(text: string): string | undefined {
  const document = parseDocument(text, { logLevel: 'silent', uniqueKeys: false });
  let isValid = document.errors.length === 0;
  // A line that has lost its colon or its place can be read as the rest of the name above it.
  visit(document, {
    Pair(_, { key, value }) {
      if (String(key) === 'name' && /\s/.test(String(value)) && !text.includes(String(value)))
        isValid = false;
      // dbt's parser refuses `{{ }}` outside quotes.
      if (isCollection(key)) isValid = false;
    },
    Scalar(key, { type, range }) {
      if (typeof key === 'number' && type === 'PLAIN' && /\n\s*- /.test(text.slice(range?.[0], range?.[1])))
        isValid = false;
    },
  });
  return isValid ? JSON.stringify(document.contents) : undefined;
}

export function findYamlCorrections(text: string): Correction[] {
  const lines = [...text.matchAll(/^([ \t]*)(- +)?([^\s#].*?)[ \t]*$/gm)];
  return lines.flatMap(({ 1: indent = '', 2: dash = '', 3: content = '', index }, at): Correction[] => {
    const start = index + indent.length + dash.length;
    const end = start + content.length;
    const [pair, key = '', value = ''] = /^([\w+.-]+:\s+)(.*)$/.exec(content) ?? [];
    const neighbours = lines.slice(Math.max(0, at - 8), at + 3);
    const widths = neighbours.flatMap(({ 1: spaces = '' }) => [spaces.length, spaces.length + 2]);
    const isNear = (width: number) => indent.includes('\t') || Math.abs(width - indent.length) <= 2;
    const isEntry = dash !== '' || /^[\w+.-]+:(\s|$)/.test(content);
    const indents = [...new Set(isEntry ? widths : [])].filter(isNear).map((width) => ' '.repeat(width));
    const word = /^[\w+-]+(?=\s|$)/.exec(content)?.[0];
    const tight = /^[\w+-]+:(?=\S)/.exec(content)?.[0];
    const last = pair ? value : content;
    const closing = { '"': '"', "'": "'", '[': ']', '{': '}' }[last.charAt(0)];
    const needsQuotes =
      pair && (/:(\s|$)|^(\{\{|[@`*%])/.test(value) || /^(['"]).*\1.*[^'"]$|^'.*'.*'$|^".*".*"$/.test(value));
    const unquoted = value.replace(/^(['"])(.*)\1$/, '$2');
    return [
      ...(needsQuotes
        ? [
            {
              start: start + key.length,
              end,
              text: JSON.stringify(unquoted),
              what: 'a value that needs quotes',
            },
          ]
        : []),
      ...(closing && !last.endsWith(closing)
        ? [insertion(end, closing, /['"]/.test(closing) ? 'a missing quote' : 'a missing bracket')]
        : []),
      ...(word ? [insertion(start + word.length, ':', 'a missing colon')] : []),
      ...(tight ? [insertion(start + tight.length, ' ', 'a missing space after a colon')] : []),
      ...(/^-\w/.test(content) ? [insertion(start + 1, ' ', 'a missing space after a dash')] : []),
      ...indents.map((spaces) => ({
        start: index,
        end: index + indent.length,
        text: spaces,
        what: 'wrong indentation',
      })),
    ];
  });
}

/** An editor that indents with tabs does so on every line. Each width that a tab may stand for is tried. */
export function withoutTabs(text: string): string[] {
  if ((text.match(/^ *\t/gm) ?? []).length < 2) return [];
  return [2, 4, 8].map((width) =>
    text.replace(/^[ \t]+/gm, (indent) => indent.replaceAll('\t', ' '.repeat(width))),
  );
}
