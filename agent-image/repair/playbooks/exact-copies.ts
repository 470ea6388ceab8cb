import { count } from '../../../lib/util/text.js';
import { findUniqueKey } from '../../proof/diff/keys.js';
import { queryCounts, unlessSqlError } from '../../sandbox/warehouse.js';
import { matchKeywordCase } from '../../sql/column-uses.js';
import { shortName } from '../../sql/names.js';
import type { Grammar } from '../../sql/parser.js';
import { tokensOf } from '../../sql/selects.js';
import { throughSubquery, usesOfTable } from '../../sql/table-uses.js';
import { is, splice, toIdentifier, tokenEnd } from '../../sql/tokens.js';
import { type FailureContext, type Input, type Playbook, tableNames } from './playbook.js';

/** A source has duplicate rows, with the same id and the same values. Dropping them loses nothing. */
export const exactCopies: Playbook = {
  name: 'exact-copies',
  async attempt(context) {
    const { fault, build } = context;
    const isRepeat = fault.node?.kind === 'test' || context.error.is('duplicate_rows');
    if (!fault.node || !isRepeat) return [];
    const sources = build.graph.upstream([fault.node]).filter(({ kind }) => kind === 'source');
    for (const source of context.withTables(sources)) {
      const copies = await findDuplicates(context, source);
      if (!copies) continue;
      const { rows, key, stamps, where } = copies;
      const table = shortName(source.table);
      const cause = `\`${table}\` has ${count(rows, 'exact duplicate row')}: they were loaded twice.${await context.describeOrigin(source, where)}`;
      await context.learn({ root_cause: cause, owner: source.node.owner });
      const edits = new Map<string, string>();
      for (const reader of build.graph.getChildren(source.node).filter(({ kind }) => kind === 'model')) {
        const text = await context.readSql(reader);
        if (reader.file) edits.set(reader.file, dropDuplicates(text, context.grammar, source, key, stamps));
      }
      const apart = stamps.length > 0 ? `, apart from ${stamps.join(' and ')}` : '';
      const evidence = [
        `Rows that share ${key.join(', ')} are equal in every column${apart}. Without the duplicates, ${key.join(', ')} is unique.`,
      ];
      return [{ edits, title: `Drop exact duplicate rows from ${table}`, cause, evidence }];
    }
    return [];
  },
};

async function findDuplicates({ workspace: { warehouse } }: FailureContext, { node, table }: Input) {
  const from = warehouse.sqlName('sandbox', table);
  const loaders = table.columns
    .filter(
      ({ name, type }) => name.startsWith('_') && warehouse.dialect.parseType(type).kind === 'timestamp',
    )
    .map(({ name }) => name);
  const columns = table.columns.filter(({ name }) => !loaders.includes(name));
  const distinct = `(select distinct ${columns.map(({ name }) => warehouse.dialect.quote(name)).join(', ')} from ${from})`;
  const sizes = [from, distinct, `(select distinct * from ${from})`].map(
    (rows) => `(select count(*) from ${rows})`,
  );
  const [all = 0, kept = 0, stamped = 0] =
    (await unlessSqlError(queryCounts(warehouse, `select ${sizes.join(', ')}`))) ?? [];
  // Two equal rows with no id may be two real events.
  const key =
    all > kept ? await findUniqueKey(warehouse, distinct, columns, node.keys, { idsOnly: true }) : undefined;
  if (!key) return undefined;
  const list = key.map(warehouse.dialect.quote).join(', ');
  return {
    rows: all - kept,
    key,
    stamps: stamped > kept ? loaders : [],
    where: `(${list}) in (select ${list} from ${from} group by ${list} having count(*) > 1)`,
  };
}

function dropDuplicates(
  sql: string,
  grammar: Grammar,
  { node }: Input,
  key: string[],
  stamps: string[],
): string {
  const uses = usesOfTable(sql, grammar, tableNames(node));
  const cased = (keywords: string) => matchKeywordCase(sql, keywords);
  const select = uses[0]?.select;
  const tokens = select ? tokensOf(select, select) : [];
  const names =
    select?.items.flatMap((item) => (item.star ? ['*'] : tokensOf(select, item).map(toIdentifier))) ?? [];
  const keepsKey = names.includes('*')
    ? stamps.length === 0
    : key.every((part) => names.includes(part.toLowerCase())) &&
      !stamps.some((stamp) => names.includes(stamp.toLowerCase()));
  const isRowByRow =
    select?.sources.length === 1 &&
    !tokens.some((token) => is(token, 'group', 'over', 'distinct', 'limit', 'count', 'sum'));
  const keyword = select?.tokens[select.modifiers.from - 1];
  if (is(keyword, 'select') && uses.length === 1 && isRowByRow && keepsKey) {
    const end = tokenEnd(keyword);
    return splice(sql, [{ start: end, end, text: ` ${cased('distinct')}` }]);
  }
  if (stamps.length === 0) return throughSubquery(sql, uses, cased('distinct *'));
  // Keeps each row's first load time, so that an incremental model does not load it again.
  const window = `${cased('over (partition by')} ${key.join(', ')})`;
  const firsts = stamps.map((stamp) => `${cased('min')}(${stamp}) ${window} ${cased('as')} ${stamp}`);
  return throughSubquery(sql, uses, `${cased('distinct * replace')} (${firsts.join(', ')})`);
}
