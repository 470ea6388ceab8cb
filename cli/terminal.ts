import { styleText } from 'node:util';
import { CONTROLS, stripControls } from '../lib/util/text.js';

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
