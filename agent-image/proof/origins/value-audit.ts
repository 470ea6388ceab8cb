// Runs a column's old and new expression side by side on every input row, so that rows which production has
// never held are checked too.
import { isDeepStrictEqual } from 'node:util';
import { type Column, countWhere, findTable, queryCounts, unlessSqlError } from '../../sandbox/warehouse.js';
import type { Derivation, Ref } from '../../sql/trace.js';
import type { ProofContext } from '../comparison.js';
import { dateFormatIn, dateSpellings, shapeOf } from '../values/dates.js';
import { isPlaceholder } from '../values/placeholders.js';

type Pieces = Derivation['pieces'];

export interface Account {
  /** The table and columns that it reads, in words. */
  input: string;
  /** Rows with a real value to read. */
  values: number;
  /** Rows where the old expression failed, or gave something else. */
  disputed: number;
  /** Real values that come out as NULL. */
  blanked: number;
  /** Placeholders and NULLs that come out as a value. */
  invented: number;
  placeholders: number;
  nulls: number;
  /** The ways of writing a value that no cast reads. */
  oddShapes: number;
  /** The new expression equals the old one, once placeholders are NULL and dates are spelt the old way. */
  matchesReading: boolean;
  /** The other spellings of a date, if the values leave no doubt about them. */
  spellings: string[];
}

export async function accountOf(
  bench: ProofContext,
  before: Derivation,
  after: Derivation,
): Promise<Account | undefined> {
  const whole = after.isAggregate
    ? undefined
    : await unlessSqlError(evaluate(bench, before.pieces, after.pieces));
  const core = whole ? undefined : wrappedColumn(before.pieces, after.pieces);
  return whole ?? (core && unlessSqlError(evaluate(bench, ...core)));
}

/** When all that changed is what surrounds one column. */
function wrappedColumn(before: Pieces, after: Pieces): [Pieces, Pieces] | undefined {
  const extra = after.length - before.length;
  const at = before.findIndex(
    (piece, index) =>
      typeof piece === 'object' &&
      isDeepStrictEqual(before.slice(0, index), after.slice(0, index)) &&
      isDeepStrictEqual(before.slice(index + 1), after.slice(index + 1 + extra)),
  );
  return at < 0 || extra < 1 ? undefined : [before.slice(at, at + 1), after.slice(at, at + 1 + extra)];
}

async function evaluate(
  { warehouse, candidate }: ProofContext,
  before: Pieces,
  after: Pieces,
): Promise<Account | undefined> {
  const { dialect } = warehouse;
  const { quote } = dialect;
  const isText = (type: string) => dialect.parseType(type).kind === 'text';
  const refs = [...before, ...after].filter((piece) => typeof piece === 'object');
  const source = candidate.lineage.graph.get(refs[0]?.table ?? '');
  const table = findTable(candidate.tables, source?.relation);
  if (!source || !table || refs.some((ref) => ref.table !== source.id)) return undefined;
  const columnOf = (ref: Ref) =>
    table.columns.find(({ name }) => name.toLowerCase() === ref.column) ?? { name: ref.column, type: '' };
  const inputs = table.columns.filter((column) => refs.some((ref) => columnOf(ref) === column));
  const texts = inputs.filter(({ type }) => isText(type)).map(({ name }) => quote(name));
  const from = warehouse.nameOf('sandbox', table);
  const sqlOf = (pieces: Pieces, read = ({ name }: Column) => quote(name)) =>
    `(${pieces.map((piece) => (typeof piece === 'string' ? piece : read(columnOf(piece)))).join(' ')})`;
  const typeOf = async (sql: string) =>
    (await warehouse.query(`select ${sql} from ${from} limit 0`)).columns[0]?.type;

  const orNull = (sql: string) => dialect.orNull(sql, texts);
  const [old, now] = [sqlOf(before), sqlOf(after)];
  const [oldType, newType] = [await unlessSqlError(typeOf(old)), await typeOf(now)];
  // Text that a later model casts is compared as that model would read it.
  const asBefore = (sql: string) =>
    !oldType ? 'null' : isText(oldType) ? `cast(${sql} as ${newType})` : sql;
  const fails = (sql: string) => (oldType ? dialect.fails(asBefore(sql), texts) : 'true');
  const agrees = (sql: string) =>
    `(not ${fails(sql)} and ${orNull(asBefore(sql))} is not distinct from ${orNull(now)})`;
  const isMarker = `coalesce(${texts.map((each) => isPlaceholder(dialect, each)).join(' or ') || 'false'}, false)`;
  const isNull = `(${inputs.map(({ name }) => `${quote(name)} is null`).join(' or ')})`;
  const isValue = `(not ${isMarker} and not ${isNull})`;

  const [text] = texts.length === 1 ? texts : [];
  const found =
    text && oldType
      ? await dateSpellings(warehouse, `select ${text} as v from ${from} where ${isValue} and ${fails(old)}`)
      : undefined;
  const spellings = found?.every((formats) => formats.length === 1) ? found.flat() : [];
  const oldSpelling = dateFormatIn(before) ?? dialect.literal(dialect.dateFormat('%Y-%m-%d %H:%M:%S.%f'));
  const respelt = spellings.map((format) =>
    dialect.formattedTime(dialect.parsedTime(text ?? '', [format]), oldSpelling),
  );
  const blank = ({ name, type }: Column) =>
    isText(type)
      ? `(case when ${isPlaceholder(dialect, quote(name))} then null else ${quote(name)} end)`
      : quote(name);
  const reading = (column: Column) =>
    quote(column.name) === text && respelt.length > 0
      ? `coalesce(${respelt.join(', ')}, ${blank(column)})`
      : blank(column);
  // The old code may read 03/04 without failing, and take the day for the month.
  const isRespelt = respelt.length > 0 ? `coalesce(${respelt.join(', ')}, null) is not null` : 'false';

  const isOdd = text
    ? `${isValue} and try_cast(${text} as double) is null and try_cast(${text} as timestamp) is null and try_cast(${text} as boolean) is null`
    : 'false';
  const conditions = [
    isValue,
    `not ${agrees(old)}`,
    `${isValue} and ${orNull(now)} is null and not ${agrees(old)}`,
    `not ${isValue} and not ${agrees(old)} and ${orNull(now)} is not null and (${orNull(now)} is distinct from ${orNull(sqlOf(after, blank))} or not ${fails(old)})`,
    `${isMarker} and not ${agrees(old)}`,
    isNull,
    `(${isRespelt} or not ${agrees(old)}) and not ${agrees(sqlOf(before, reading))}`,
  ];
  const shapes = `count(distinct case when ${isOdd} then ${shapeOf(dialect, text ?? "''")} end)`;
  const [
    values = 0,
    disputed = 0,
    blanked = 0,
    invented = 0,
    placeholders = 0,
    nulls = 0,
    unread = 0,
    oddShapes = 0,
  ] = await queryCounts(warehouse, `select ${conditions.map(countWhere).join(', ')}, ${shapes} from ${from}`);
  const input = `${source.name}.${inputs.map(({ name }) => name).join(', ')}`;
  return {
    input,
    values,
    disputed,
    blanked,
    invented,
    placeholders,
    nulls,
    oddShapes,
    spellings,
    matchesReading: unread === 0,
  };
}
