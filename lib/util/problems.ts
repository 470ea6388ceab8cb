import { UsageError } from './errors.js';
import { count } from './text.js';

const MAX_LISTED = 20;

export interface Problem {
  offset: number;
  message: string;
}

/** One line for each problem, as `file:line:column: message`, which editors and terminals can follow. */
export function buildUsageError(sourceName: string, text: string, problems: Problem[]): UsageError {
  const listed = problems.toSorted((a, b) => a.offset - b.offset).slice(0, MAX_LISTED);
  const lines = listed.map(({ offset, message }) => {
    const before = text.slice(0, offset).split(/\r\n?|\n/);
    return `${sourceName}:${before.length}:${(before.at(-1) ?? '').length + 1}: ${message}`;
  });
  const unlisted = problems.length - listed.length;
  if (unlisted > 0) lines.push(`${sourceName}: and ${count(unlisted, 'more problem')}.`);
  return new UsageError(lines.join('\n'));
}

/** Finds leftovers from pasting out of a chat or a web page, which a parser's error would not identify. */
export function findPasteProblem(text: string): Problem | undefined {
  const found = /^```|(?<=^ *|^[^#"'\n]*[:-])\u00A0/m.exec(text);
  if (!found) return undefined;
  const message =
    found[0] === '```'
      ? 'is in a Markdown code block. Remove the lines that start with ```.'
      : 'holds a no-break space. Type an ordinary one in its place.';
  return { offset: found.index, message };
}

/** Like `Promise.all`, but with the problems of every file in one error. */
export async function allOrMergeErrors<T extends readonly unknown[] | []>(tasks: T) {
  const errors = (await Promise.allSettled<readonly unknown[]>(tasks)).flatMap((result): unknown[] =>
    result.status === 'rejected' ? [result.reason] : [],
  );
  if (errors.length > 1 && errors.every((error) => error instanceof UsageError)) {
    throw new UsageError([...new Set(errors.flatMap((error) => error.message.split('\n')))].join('\n'));
  }
  return Promise.all(tasks);
}
