import { parsePatch } from 'diff';

/** One run of changed lines. Each line ends with a newline, even the last of a file that has none. */
export interface Hunk {
  file: string;
  removed: string;
  added: string;
}

/** The files in a git diff made with `--no-renames`. A binary file has no hunks. */
export function parseDiff(diff: string): { file: string; hunks: Hunk[] }[] {
  return parsePatch(diff).flatMap(({ oldFileName, newFileName, isDelete, hunks }) => {
    const file = (isDelete ? oldFileName : newFileName)?.replace(/^[ab]\//, '');
    if (file === undefined) return [];
    const side = (lines: string[], sign: string) =>
      lines.map((line) => (line.startsWith(sign) ? `${line.slice(1)}\n` : '')).join('');
    return {
      file,
      hunks: hunks.map(({ lines }) => ({ file, removed: side(lines, '-'), added: side(lines, '+') })),
    };
  });
}
