// Mutations of numbers, strings, dates and units.
import { type Change, replace } from './changes.js';
import { contains } from './outline.js';
import { calls, search, type SqlFile } from './sql-files.js';

const UNITS: Partial<Record<string, string>> = {
  second: 'minute',
  minute: 'hour',
  hour: 'day',
  day: 'week',
  week: 'month',
  month: 'quarter',
  quarter: 'year',
  year: 'month',
};

/** Values near this one that are likely to be valid in its place. */
export function nearbyStrings(value: string): string[] {
  const unit = UNITS[value.toLowerCase()];
  if (unit) return [unit];
  if (/^\d{4}-\d\d-\d\d/.test(value))
    return [value.replace(/(?<=^.{8})\d\d/, (day) => (day === '01' ? '02' : '01'))];
  if (/^\d/.test(value)) return [value.replace(/^\d+/, (digits) => String(Number(digits) + 1))];
  if (/[{}\\]|%[a-z]\b/i.test(value)) return [];
  if (value.trim() === '') return [value === '' ? ' ' : ''];
  const recased = value === value.toLowerCase() ? value.toUpperCase() : value.toLowerCase();
  return [recased, value.slice(0, -1).replace(/'+$/, '')];
}

export function constants(file: SqlFile): Change[] {
  const positions = search(file, /\b(?:group|order)\s+by\s+[\d\s,]+/).map(([list]) => list);
  const types = calls(file, 'decimal|numeric|varchar');
  const fixed = [...positions, ...types.map(({ whole }) => whole)];
  const numbers = search(file, /(?<![\w.¶])\d+(?:\.(\d+))?(?![\w.¶])/)
    .filter(([number]) => !fixed.some((span) => contains(span, number)))
    .flatMap(([number, decimals]) => {
      const value = Number(number.text);
      const places = decimals.text.length;
      const nearby = [value + 10 ** -places, ...(value >= 10 ? [value * 10] : value >= 1 ? [value - 1] : [])];
      return nearby.map((other) => replace(number, other.toFixed(places)));
    });
  return [
    ...numbers,
    ...search(file, /'·*'/).flatMap(([string]) =>
      nearbyStrings(string.text.slice(1, -1)).map((value) => replace(string, `'${value}'`)),
    ),
    ...types.flatMap(({ whole, name, args: [precision, scale] }) =>
      precision && Number(scale?.text) > 0
        ? [Number(scale?.text) - 1, 0].map((less) =>
            replace(whole, `${name.text}(${precision.text}, ${less})`),
          )
        : [],
    ),
    ...search(file, /(?<=\binterval\s+\S+\s+)[a-z]+/).flatMap(([unit]) => {
      const other = UNITS[unit.masked.replace(/s$/, '')];
      return other ? [replace(unit, other)] : [];
    }),
    ...search(file, /\b(?:true|false)\b/).map(([flag]) => replace(flag, String(flag.masked !== 'true'))),
  ];
}
