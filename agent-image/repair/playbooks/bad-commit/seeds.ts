// Mistakes in a seed's file.
import { count } from '../../../../lib/util/text.js';
import { splice, type Splice } from '../../../sql/tokens.js';
import type { Candidate } from './candidate.js';
import type { EditedFile } from './edited-files.js';

interface Cell {
  value: string;
  start: number;
}

/** The cells below each heading. */
function readColumns(csv: string): Map<string, Cell[]> {
  const rows: Cell[][] = [[]];
  for (const { 1: quoted, 2: plain = '', 3: separator, index } of csv.matchAll(
    /(?:"((?:[^"]|"")*)"|([^,\r\n]*))(,|\r?\n|$)/g,
  )) {
    rows.at(-1)?.push({ value: quoted ?? plain, start: index + Number(quoted !== undefined) });
    if (separator !== ',') rows.push([]);
  }
  const [headings = [], ...body] = rows;
  return new Map(
    headings.map(({ value }, at) => [value.trim(), body.flatMap((row) => (row[at]?.value ? row[at] : []))]),
  );
}

/** A spreadsheet reads a code such as 007 as a number, and saves it as 7. */
export function findLostZeros({ file, text, versions }: EditedFile): Candidate[] {
  const hasZero = ({ value }: Cell) => /^0\d+$/.test(value);
  const columns = readColumns(text);
  return versions.flatMap(({ commit, before }) => {
    const lost = [...readColumns(before)].flatMap(([name, old]) => {
      const cells = columns.get(name) ?? [];
      const kept = new Set(cells.map(({ value }) => value));
      const had = new Set(old.map(({ value }) => value));
      const gone = old.filter((cell) => hasZero(cell) && !kept.has(cell.value));
      const codes = new Map(gone.map(({ value }) => [value.replace(/^0+(?=\d)/, ''), value]));
      // Two codes that differ only in their zeros cannot be told apart any more.
      if (codes.size < new Set(gone.map(({ value }) => value)).size) return [];
      if (![...codes.keys()].some((value) => kept.has(value))) return [];
      // Where every code had the same length, a new row has lost its zeros too.
      const [width = 0, otherWidth] = new Set([...had].map(({ length }) => length));
      return cells.flatMap(({ value, start }) => {
        if (had.has(value) || !/^\d+$/.test(value)) return [];
        const code = codes.get(value) ?? (otherWidth === undefined ? value.padStart(width, '0') : value);
        return code === value ? [] : { name, start, end: start + value.length, text: code };
      });
    });
    if (lost.length === 0) return [];
    const names = [...new Set(lost.map(({ name }) => `\`${name}\``))].join(' and ');
    return {
      edits: new Map([[file, splice(text, lost)]]),
      commit,
      file,
      what: `the lost leading zeros of ${names}`,
      did: `dropped the leading zeros from ${lost.length === 1 ? 'a value' : `${lost.length} values`} of ${names}`,
      isFromHistory: true,
    };
  });
}

/** Rows pasted twice. Unless the first column is a key, two equal rows may be two real events. */
export function findRepeatedRows({ file, text, versions }: EditedFile): Candidate[] {
  const repeats = findRepeats(text);
  const edited = splice(text, repeats);
  const [ids = []] = readColumns(edited).values();
  const hasKey = new Set(ids.map(({ value }) => value)).size === ids.length;
  const commit = versions.find(({ before }) => findRepeats(before).length === 0)?.commit;
  if (repeats.length === 0 || !hasKey || !commit) return [];
  const did = `repeated ${count(repeats.length, 'row')}`;
  return [
    { edits: new Map([[file, edited]]), commit, file, what: 'the repeated rows', did, isFromHistory: true },
  ];
}

/** Deletions of the rows that equal an earlier one. A quoted cell may span lines. */
function findRepeats(csv: string): Splice[] {
  const seen = new Set<string>();
  return [...csv.matchAll(/((?:"[^"]*"|[^"\r\n])+)(?:\r?\n)?/g)].flatMap(
    ({ 0: line, 1: row = '', index }) => {
      const isRepeat = seen.has(row);
      seen.add(row);
      return isRepeat ? { start: index, end: index + line.length, text: '' } : [];
    },
  );
}
