import { literal } from '../../sql/names.js';
import { is, type Token } from '../../sql/tokens.js';
import { type Engine, IN_MEMORY, withConnection } from './engine.js';

/**
 * `COPY table FROM file (options)` as an INSERT of values, for a DuckDB whose lock allows no file. A separate
 * connection reads the file. `undefined` unless the options are only words and strings.
 */
export async function seedInsert(engine: Engine, copy: Token[], file: string): Promise<string | undefined> {
  const from = copy.findIndex((token) => is(token, 'from'));
  const [table, options] = [copy.slice(1, from), copy.slice(from + 2)];
  if (!options.every(({ text }) => /^(\w+|'[^']*'|[()[\],])$/.test(text))) return undefined;
  const toSql = (tokens: Token[]) => tokens.map(({ text }) => text).join(' ');
  const delimiter = options.find((_, at) => is(options[at - 1], 'delimiter'))?.text ?? "','";
  const { rows } = await withConnection(engine, IN_MEMORY, async (connection) => {
    await connection.run(`
      create table seed as from read_csv(${literal(file)}, delim = ${delimiter}, header = true, all_varchar = true) limit 0;
      copy seed from ${literal(file)} ${toSql(options)}`);
    return connection.query('from seed', { rows: Number.MAX_SAFE_INTEGER - 1 });
  });
  const values = rows.map((row) => `(${row.map((cell) => (cell === null ? 'null' : literal(cell))).join()})`);
  return rows.length > 0 ? `insert into ${toSql(table)} values ${values.join()}` : 'select 0';
}
