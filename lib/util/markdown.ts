// `prose`, `code`, `codeBlock` and `plainLine` take untrusted text. The rest arrange what those return.
import { stripControls } from './text.js';

/** A zero-width space. GitHub finds mentions and references after rendering, so a backslash stops neither. */
const BREAK = '\u200B';
const ISSUE = String.raw`(?:#|GH-|/issues/|/pulls?/)(?=\d)`;
const TRIGGERS = new RegExp(
  String.raw`(?<![a-z\d])@(?=\w)|${ISSUE}|\[(?=(?:skip|no|ci|actions)[ -](?:ci|skip|actions)\])`,
  'gi',
);
const CLOSING_WORD = new RegExp(
  String.raw`(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)(?=[:\s]+\S{0,300}?${ISSUE})`,
  'gi',
);
/** An automatic link can swallow the backslash or backtick after it, so addresses are shown as code. */
const SPAN_OR_URL = /((?<!`)`[^`]+`(?!`)|(?:[a-z]{0,10}:\/\/|www\.)(?:[^\s`]*[^\s`.,;)])?)/i;
/** An underscore inside a word is never emphasis, and `stg_orders` should stay readable in a terminal. */
const MARKUP = /[\\`*[\]~$]|(?<![a-z\d])_|_(?![a-z\d])|&(?=#?\w+;)/gi;

const printable = (text: string) => stripControls(text, '\uFFFD');

function oneLine(text: string): string {
  return printable(text).replace(/\s+/g, ' ').trim();
}

/** One line for a title or a commit message. It mentions nobody, refers to no issue and skips no CI. */
export function plainLine(text: string): string {
  return oneLine(text).replace(TRIGGERS, `$&${BREAK}`);
}

/** One line that renders as it was written, except that `spans` and addresses render as code. */
export function prose(text: string): string {
  return oneLine(text)
    .split(SPAN_OR_URL)
    .map((part, index) =>
      index % 2 === 1
        ? `\`${part.replaceAll('`', '')}\``
        : part.replace(TRIGGERS, `$&${BREAK}`).replace(MARKUP, '\\$&').replaceAll('<', '&lt;'),
    )
    .join('')
    .replace(/`(?=`)/g, `\`${BREAK}`)
    .replace(CLOSING_WORD, `$&${BREAK}`)
    .replace(/^[#>+=-]/, '\\$&')
    .replace(/^(\d+)([.)])(?= |$)/, '$1\\$2');
}

/** The text made safe for code, and a fence longer than any run of backticks in it. */
function fenced(text: string, shortestFence: number): [string, string] {
  const inert = text
    // A squash merge can turn the description into a commit message, where closing keywords work even inside code.
    .replace(CLOSING_WORD, `$&${BREAK}`)
    // GitHub's parser stops counting backticks in very long fences.
    .replace(/`{20}(?=`)/g, `$&${BREAK}`);
  const runs = inert.match(/`+/g) ?? [];
  return [inert, '`'.repeat(runs.reduce((length, run) => Math.max(length, run.length + 1), shortestFence))];
}

export function code(text: string): string {
  const [inert, fence] = fenced(oneLine(text) || ' ', 1);
  return fence.length === 1 ? `\`${inert}\`` : `${fence} ${inert} ${fence}`;
}

export function codeBlock(text: string, language = 'text'): string {
  // Only the last newline goes: a diff may end with a blank line of context.
  const [inert, fence] = fenced(printable(text).replace(/\n$/, ''), 3);
  return `${fence}${language}\n${inert}\n${fence}`;
}

/** Joins blocks, leaving out the absent ones. */
export function blocks(...parts: (string | false | undefined)[]): string {
  return parts.filter(Boolean).join('\n\n');
}

/** A section that is closed until the reader opens it. `title` is trusted. With no content, there is no section. */
export function fold(title: string, ...parts: (string | false | undefined)[]): string {
  const content = blocks(...parts);
  return content && blocks(`<details>\n<summary>${title}</summary>`, content, '</details>');
}

export function quote(markdown: string): string {
  return markdown.replace(/^/gm, '> ').replace(/^> $/gm, '>');
}

export function bullets(items: string[]): string {
  return items.map((item) => listItem('- ', item)).join('\n');
}

export function numbered(items: string[]): string {
  return items.map((item, index) => listItem(`${index + 1}. `, item)).join('\n');
}

function listItem(marker: string, item: string): string {
  return marker + item.replace(/\n(?=[^\n])/g, `\n${' '.repeat(marker.length)}`);
}

export function table(header: string[], rows: string[][]): string {
  return [header, header.map(() => '---'), ...rows]
    .map((cells) => `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`)
    .join('\n');
}
