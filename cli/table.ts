import { clip } from '../lib/util/text.js';
import { oneLine, print } from './terminal.js';

export function printTable(table: string[][]): void {
  const rows = table.map((row) => row.map((cell) => clip(oneLine(cell), 60)));
  const widths = rows.reduce<number[]>(
    (most, row) => row.map((cell, i) => Math.max(most[i] ?? 0, cell.length)),
    [],
  );
  for (const row of rows)
    print(
      row
        .map((cell, i) => cell.padEnd(widths[i] ?? 0))
        .join('  ')
        .trimEnd(),
    );
}
