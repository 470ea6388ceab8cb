// Turns replacements within one file into edits.
import { splice, type Splice } from '../../../agent-image/sql/tokens.js';
import type { Slip } from '../project.js';
import type { Span } from './outline.js';

export interface TextFile {
  path: string;
  text: string;
}

export interface Change {
  splices: Splice[];
  /** For a change that its first splice does not explain. */
  summary?: string;
  renamed?: Slip['renamed'];
}

export const replace = ({ start, end }: Span, text: string): Change => ({ splices: [{ start, end, text }] });
export const insert = (at: number, text: string) => replace({ start: at, end: at }, text);
export const remove = (start: number, end: number) => replace({ start, end }, '');

export function together(summary: string, changes: Change[]): Change {
  return { summary, splices: changes.flatMap(({ splices }) => splices) };
}

export function swap(first: Span & { text: string }, second: Span & { text: string }): Change {
  const summary = `${quote(first.text)} and ${quote(second.text)} changed places`;
  return together(summary, [replace(first, second.text), replace(second, first.text)]);
}

/** Leaves out repeats and changes that change nothing. */
export function toEdits<File extends TextFile>(files: File[], find: (file: File) => Change[]): Slip[] {
  return files.flatMap((file) => {
    const distinct = new Map(find(file).map((change) => [JSON.stringify(change.splices), change]));
    return [...distinct.values()]
      .filter(({ splices }) => splices.some(({ start, end, text }) => file.text.slice(start, end) !== text))
      .map((change) => toEdit(file, change));
  });
}

function toEdit({ path, text }: TextFile, { splices, summary, renamed }: Change): Slip {
  const [first = { start: 0, end: 0, text: '' }] = splices;
  const line = text.slice(0, first.start).split('\n').length;
  return {
    description: `${path}:${line}: ${summary ?? describe(text.slice(first.start, first.end), first.text)}`,
    ...(renamed && { renamed }),
    // A large project has many thousands of candidates, and only a few are ever read.
    get files() {
      const newline = text.includes('\r\n') ? '\r\n' : '\n';
      const fitted = splices.map((each) => ({ ...each, text: each.text.replace(/\r?\n/g, newline) }));
      return { [path]: splice(text, fitted) };
    },
  };
}

function describe(before: string, after: string): string {
  if (before.trim() === '') return `added ${quote(after)}`;
  return after.trim() === '' ? `removed ${quote(before)}` : `${quote(before)} became ${quote(after)}`;
}

export function quote(code: string): string {
  const line = code.trim().replace(/\s+/g, ' ');
  return `\`${line.length > 70 ? `${line.slice(0, 67)}...` : line}\``;
}
