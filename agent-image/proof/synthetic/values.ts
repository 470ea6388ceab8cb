// Single values, as text: how to make one up, and how to move one by a step.
import { createHash } from 'node:crypto';
import { DAY_MS } from '../../../lib/util/time.js';
import type { DataType } from '../../sandbox/dialect.js';

export type Cell = string | null;

/** What a column's values are. Text that holds numbers, dates or flags counts as those. */
export interface Domain {
  kind: 'number' | 'date' | 'timestamp' | 'boolean' | 'uuid' | 'text' | 'enum' | 'opaque';
  /** For a number: digits after the point, and the most that fit before it. */
  scale: number;
  digits: number;
  isUnsigned?: boolean;
  /** The column's type is text, whatever it holds today. */
  isText?: boolean;
  /** For an enum. */
  values?: string[];
  example?: DataType['example'];
}

const FLOAT_SCALE = 6;
const MAX_DIGITS = 18;
const NUMBER = /^-?(0|[1-9]\d{0,17})(\.\d+)?$/;
const TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d)?[\d.]*\s?(?:Z|[+-][\d:]+|UTC)?)?$/;
const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;

export function findDomain(type: DataType, example: Cell): Domain {
  const { kind, scale = FLOAT_SCALE, digits = MAX_DIGITS, isUnsigned, values } = type;
  const domain = { scale, digits: Math.min(digits, MAX_DIGITS), isUnsigned, values, isText: kind === 'text' };
  if (kind === 'exact' || kind === 'float') return { ...domain, kind: 'number' };
  if (kind === 'nested' || kind === 'other') return { ...domain, kind: 'opaque', example: type.example };
  if (kind !== 'text' || example === null) return { ...domain, kind };
  if (NUMBER.test(example))
    return { ...domain, kind: 'number', scale: example.split('.')[1]?.length ?? 0, digits: MAX_DIGITS };
  if (parseTime(example) !== undefined)
    return { ...domain, kind: example.length > 10 ? 'timestamp' : 'date' };
  if (/^(true|false)$/i.test(example)) return { ...domain, kind: 'boolean' };
  return { ...domain, kind: UUID.test(example) ? 'uuid' : isJson(example) ? 'opaque' : 'text' };
}

export function isTimeDomain({ kind }: Domain): boolean {
  return kind === 'date' || kind === 'timestamp';
}

function isJson(text: string): boolean {
  return /^\s*(\{[^]*\}|\[[^]*\])\s*$/.test(text);
}

/** In milliseconds. The time zone is ignored, as it is when the value is written back. */
export function parseTime(text: string): number | undefined {
  const [, day, minutes = '00:00', seconds = ':00'] = TIME.exec(text) ?? [];
  const time = day ? Date.parse(`${day}T${minutes}${seconds}Z`) : NaN;
  return Number.isNaN(time) ? undefined : time;
}

/** `undefined` outside the years that every warehouse stores. */
export function formatTime({ kind }: Domain, time: number): string | undefined {
  const date = new Date(time);
  const year = date.getUTCFullYear();
  if (!(year >= 1000 && year <= 9999)) return undefined;
  return date
    .toISOString()
    .slice(0, kind === 'date' ? 10 : time % 1000 === 0 ? 19 : 23)
    .replace('T', ' ');
}

/** `undefined` if the column cannot hold it. */
export function formatNumber({ scale, digits, isUnsigned }: Domain, value: number): string | undefined {
  if (!(Math.abs(value) < 10 ** digits) || (isUnsigned && value < 0)) return undefined;
  return value
    .toFixed(Math.min(scale, FLOAT_SCALE))
    .replace(/(\.\d*?)0+$/, '$1')
    .replace(/\.$/, '')
    .replace(/^-0$/, '0');
}

/** Another value of the same form for each number of steps. A step is one, a day, or a suffix. */
export function step(domain: Domain, value: Cell, steps: number): Cell {
  if (value === null || steps === 0) return value;
  if (domain.kind === 'number') {
    const isWhole = /^-?\d+$/.test(value);
    return isWhole
      ? String(BigInt(value) + BigInt(steps))
      : (formatNumber(domain, Number(value) + steps) ?? value);
  }
  if (isTimeDomain(domain)) return formatTime(domain, (parseTime(value) ?? NaN) + steps * DAY_MS) ?? value;
  if (domain.kind === 'boolean') return steps % 2 === 0 ? value : String(!/^t/i.test(value));
  if (domain.kind === 'enum') {
    const { values = [] } = domain;
    return values.at((values.indexOf(value) + steps) % values.length) ?? value;
  }
  if (domain.kind === 'opaque') return value;
  const move = (radix: number) => (digits: string) =>
    Math.abs(parseInt(digits, radix) + steps)
      .toString(radix)
      .padStart(digits.length, '0');
  if (domain.kind === 'uuid') return value.replace(/[\da-f]{8}$/i, (digits) => move(16)(digits).slice(-8));
  if (/\d/.test(value)) return value.replace(/\d{1,9}(?=\D*$)/, move(10));
  // Before the text, a step back also sorts before it.
  return steps < 0 ? `${-steps}${value}` : value.replace(/@|$/, (mark) => `${steps}${mark}`);
}

/** The same seed gives the same choice in every run. */
export function pick<T>(choices: T[], seed: string): T | undefined {
  return choices[createHash('sha256').update(seed).digest().readUInt16BE() % choices.length];
}

const MADE_UP_DAY = Date.UTC(2024, 0, 15, 12);

/** A value that reveals only the form of the real one. `position` makes one column differ from the next. */
export function madeUp(domain: Domain, real: Cell, position: number): Cell {
  const { kind, values, example } = domain;
  if (example !== undefined) return real && example;
  if (kind === 'number') return formatNumber(domain, 10 * (position + 1)) ?? formatNumber(domain, 1) ?? '0';
  if (isTimeDomain(domain)) return formatTime(domain, MADE_UP_DAY + position * DAY_MS) ?? null;
  if (kind === 'boolean') return 'true';
  if (kind === 'uuid') return `00000000-0000-4000-8000-${String(position + 1).padStart(9, '0')}000`;
  if (kind === 'enum') return values?.[0] ?? null;
  const letter = String.fromCharCode(97 + (position % 26));
  const mask = (text: string) =>
    text
      .replace(/\p{N}/gu, '1')
      .replace(/[\p{L}\p{M}]/gu, (old) => (/\p{Lu}/u.test(old) ? letter.toUpperCase() : letter));
  // Keys and keywords give a document its structure.
  const parts =
    /((["'])(?:\\.|(?!\2).)*\2\s*:|\b(?:true|false|null|NULL)\b)|(["'])(?:\\.|(?!\3).)*\3|[\p{L}\p{M}\p{N}]+/gu;
  if (kind === 'opaque') return real && real.replace(parts, (part, kept?: string) => kept ?? mask(part));
  if (real && /^\S+@\S+$/.test(real)) return `${letter}@example.com`;
  return real && /\d/.test(real) ? mask(real) : `Example ${letter.toUpperCase()}`;
}
