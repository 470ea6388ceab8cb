import type { Derivation } from '../../sql/trace.js';
import type { Dialect } from '../../sandbox/dialect.js';
import { countWhere, type Warehouse } from '../../sandbox/warehouse.js';

const ORDERS = ['%d %m %Y', '%m %d %Y', '%Y %m %d', '%d %m %y', '%m %d %y', '%d %b %Y', '%d %b %y'];
const WRITTEN = [
  '%d %b %Y',
  '%d %B %Y',
  '%b %d %Y',
  '%B %d %Y',
  '%b %d, %Y',
  '%B %d, %Y',
  '%a, %d %b %Y',
  '%Y%m%d',
];
const DAYS = [
  ...['/', '-', '.'].flatMap((mark) => ORDERS.map((order) => order.replaceAll(' ', mark))),
  ...WRITTEN,
];
const TIMES = [
  ' %H:%M:%S',
  ' %H:%M',
  ' %I:%M %p',
  ' %I:%M:%S %p',
  'T%H:%M:%S',
  ' %H:%M:%S.%f',
  '%H%M%S',
  'T%H%M%S',
];
const MAX_SHAPES = 4;

/** SQL for what text looks like, whatever its digits and letters. */
export function shapeOf({ replacedAll }: Dialect, text: string): string {
  return replacedAll(replacedAll(text, '[0-9]+', '9'), '[A-Za-z]+', 'a');
}

/**
 * For each way in which the values of `query` (one column, `v`) are written, the formats that read them all as
 * dates. Formats that read them alike count as one, so two mean that the values cannot tell day from month.
 */
export async function dateSpellings(warehouse: Warehouse, query: string): Promise<string[][] | undefined> {
  const { dialect } = warehouse;
  const { rows, isCut } = await warehouse.query(
    `select distinct ${shapeOf(dialect, 'v')} from (${query}) order by 1`,
    { rows: MAX_SHAPES },
  );
  if (isCut) return undefined;
  const spellings: string[][] = [];
  for (const shape of rows.map(([cell]) => cell ?? '')) {
    const formats = (
      shape.includes(':') || !shape.includes('9', 1)
        ? DAYS.flatMap((day) => ['', ...TIMES].map((time) => day + time))
        : DAYS
    ).map(dialect.dateFormat);
    const read = (format: string) => dialect.parsedTime('v', [format]);
    const measures = formats.map(
      (format) =>
        `case when ${countWhere(`year(${read(format)}) between 1900 and 2200`)} = count(*) then sum(hash(v, ${read(format)})) end`,
    );
    const [results = []] = (
      await warehouse.query(
        `select ${measures.join(', ')} from (select distinct v from (${query})) where ${shapeOf(dialect, 'v')} = ${dialect.literal(shape)}`,
      )
    ).rows;
    const fitting = formats.filter(
      (_, at) => results[at] !== null && results.indexOf(results[at] ?? null) === at,
    );
    if (fitting.length === 0) return undefined;
    spellings.push(fitting);
  }
  return spellings;
}

/** The date format in an expression, as it is written. */
export function dateFormatIn(pieces: Derivation['pieces']): string | undefined {
  return pieces.filter((piece) => typeof piece === 'string').find((piece) => /^'.*(%[Yy]|YY|yy)/.test(piece));
}
