import { styleText } from 'node:util';
import { clip, CONTROLS, stripControls } from '../../lib/util/text.js';

export type Style = Parameters<typeof styleText>[0];

/** All untrusted text (logs, rows, model output) must go through this before it is printed. */
export function printable(text: string): string {
  return stripControls(text.replace(/\r\n?/g, '\n'));
}

export function oneLine(text: string): string {
  return printable(text).replace(/\s+/g, ' ').trim();
}

export function styled(style: Style, text: string, stream: NodeJS.WriteStream = process.stdout): string {
  return stream.isTTY && stream.hasColors() ? styleText(style, text, { validateStream: false }) : text;
}

export function print(text: string): void {
  console.log(printable(text));
}

/** JSON.stringify escapes only the ASCII controls. */
export function printJson(document: unknown): void {
  const escape = (character: string) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  console.log(JSON.stringify(document, null, 2).replace(CONTROLS, escape));
}

export function duration(ms: number): string {
  const seconds = Math.round(ms / 1000);
  return seconds < 60 ? `${seconds}s` : `${Math.floor(seconds / 60)}m ${seconds % 60}s`;
}

export function dollars(amount: number): string {
  return `$${amount.toFixed(2)}`;
}

export function printTable(table: string[][]): void {
  const rows = table.map((row) => row.map((cell) => clip(oneLine(cell), 60)));
  const widths = rows.reduce<number[]>(
    (most, row) => row.map((cell, i) => Math.max(most[i] ?? 0, cell.length)),
    [],
  );
  const pad = (cell: string, i: number) => cell.padEnd(widths[i] ?? 0);
  for (const row of rows) print(row.map(pad).join('  ').trimEnd());
}

const INTERRUPTS = { SIGINT: 'Ctrl-C', SIGTERM: 'SIGTERM', SIGHUP: 'SIGHUP (terminal closed)' };

export function progressPrinter(): (message: string) => void {
  const start = Date.now();
  return (message) => {
    const elapsed = styled('dim', duration(Date.now() - start).padStart(7), process.stderr);
    console.error(`${elapsed}  ${oneLine(message)}`);
  };
}

/** Every signal is caught, not only the first: npm forwards a Ctrl-C that the terminal has already sent. */
export function onInterrupt(cancel: (by: string) => Promise<void>): () => void {
  const removers = Object.entries(INTERRUPTS).map(([signal, by]) => {
    // A store error here also fails the run's own loop, which cleans up and reports it.
    const listener = () => void cancel(by).catch(() => {});
    process.on(signal, listener);
    return () => process.off(signal, listener);
  });
  return () => removers.forEach((remove) => remove());
}
