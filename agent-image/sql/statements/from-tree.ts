// What a statement does, by the parser's tree. The tree says which names are tables; the tokens say how they are spelt.
import type { ast } from '@polyglot-sql/sdk';
import { outermost } from '../names.js';
import { type Grammar, parseStatements } from '../parser.js';
import { is, type Token, tokenEnd } from '../tokens.js';
import {
  cteKey,
  type Effect,
  type StatementKind,
  type TableName,
  tableNameAt,
  type Write,
} from './effect.js';

type TableRef = Pick<ast.TableRef, 'name' | 'schema' | 'catalog'>;
type With = NonNullable<ast.Select['with']>;

interface Target extends Pick<Write, 'how'> {
  table: TableRef | undefined;
  isTemporary?: boolean;
  renamedTo?: TableRef;
}

export interface TreeEffect extends Effect {
  /** Where the tree has a table, a CTE's name or a file. */
  starts: Set<number>;
}

/** The statements that this reader knows, by the name of their node. */
const KINDS: [StatementKind, string][] = [
  ['query', 'select union intersect except subquery values pivot'],
  ['insert', 'insert multitable_inserts'],
  ['merge', 'merge'],
  ['update', 'update'],
  ['delete', 'delete'],
  ['truncate', 'truncate'],
  ['copy', 'copy'],
  ['create', 'create_table create_view'],
  ['alter', 'alter_table alter_view'],
  ['drop', 'drop_table drop_view'],
  [
    'object',
    'create_schema drop_schema create_database drop_database create_index drop_index create_sequence',
  ],
  ['object', 'drop_sequence create_type drop_type create_function drop_function comment grant revoke'],
  ['transaction', 'transaction commit rollback'],
  ['session', 'set_statement use install'],
  ['inspect', 'describe summarize show analyze'],
];
const KIND_OF_NODE = new Map(
  KINDS.flatMap(([kind, nodes]) => nodes.split(' ').map((node) => [node, kind] as const)),
);

/** `undefined` if the parser rejects the statement, or leaves any of it as raw text or as a node not known here. */
export function readTree(tokens: Token[], grammar: Grammar): TreeEffect | undefined {
  const trees = parse(tokens, grammar);
  const [node = '', body] = Object.entries(trees?.[0] ?? {})[0] ?? [];
  const kind = KIND_OF_NODE.get(node);
  if (!trees || !kind) return undefined;
  const found = new Findings(grammar);
  found.visit(kind === 'object' || node === 'analyze' ? withoutSubject(body) : trees, []);
  if (found.hasRawText) return undefined;

  const offset = tokens[0]?.start ?? 0;
  const indexAt = new Map(tokens.map(({ start }, index) => [start - offset, index]));
  const startOf = ({ catalog, schema, name }: TableRef) => (catalog ?? schema ?? name).span?.start ?? -1;
  let isLocated = true;
  const locate = (table: TableRef | undefined): TableName[] => {
    const index = (table && indexAt.get(startOf(table))) ?? -1;
    const name = tableNameAt(tokens, index, grammar);
    const isFile = tokens[index]?.kind === 'string';
    isLocated &&= isFile || (!!table && !!name?.parts.join('.').endsWith(table.name.name.toLowerCase()));
    return name ? [name] : [];
  };
  const writes = found.targets.flatMap(({ table, how, isTemporary = false, renamedTo }) =>
    locate(table).map((name) => ({
      ...name,
      how,
      isTemporary,
      renamedTo: renamedTo && locate(renamedTo)[0],
    })),
  );
  const written = new Set(found.targets.flatMap(({ table, renamedTo }) => [table, renamedTo]));
  const reads = found.tables
    .filter((table) => !written.has(table))
    .flatMap((table) =>
      locate(table).map((name) => ({ ...name, alias: name.alias ?? found.aliases.get(table) })),
    )
    .toSorted((a, b) => a.start - b.start);
  const starts = new Set([...found.tables, ...found.cteUses].map((table) => offset + startOf(table)));
  return isLocated ? { kind, reads, writes, starts } : undefined;
}

/** The statement's tree. The parser knows some queries only outside a CREATE, which then gives two trees. */
function parse(tokens: Token[], grammar: Grammar): ast.Expression[] | undefined {
  const parseOne = (text: string) => {
    const trees = parseStatements(text, grammar);
    return trees?.length === 1 ? trees : undefined;
  };
  // Without comments, on whose ends the parser and the warehouses can disagree.
  const text = tokens
    .map((token, at) => ' '.repeat(at > 0 ? token.start - tokenEnd(tokens[at - 1]) : 0) + token.text)
    .join('');
  const whole = parseOne(text);
  const as = is(tokens[0], 'create') ? outermost(tokens, 0, 'as') : -1;
  if (whole || as < 0) return whole;
  const cut = tokenEnd(tokens[as]) - (tokens[0]?.start ?? 0);
  const head = parseOne(`${text.slice(0, cut)} select 1`);
  const query = parseOne(' '.repeat(cut) + text.slice(cut));
  const isQuery = KIND_OF_NODE.get(Object.keys(query?.[0] ?? {})[0] ?? '') === 'query';
  return head && query && isQuery ? [...head, ...query] : undefined;
}

/** An index's table, or a sequence's name, is neither read nor written. */
function withoutSubject(body: unknown): unknown {
  return isRecord(body) ? { ...body, name: null, table: null, this: null } : body;
}

class Findings {
  readonly tables: TableRef[] = [];
  readonly cteUses: TableRef[] = [];
  readonly aliases = new Map<TableRef, string>();
  readonly targets: Target[] = [];
  hasRawText = false;

  constructor(private readonly grammar: Grammar) {}

  /** Goes through every field, so that a table is found in clauses that this file does not name. */
  visit(value: unknown, ctes: string[]): void {
    if (Array.isArray(value)) return value.forEach((each) => this.visit(each, ctes));
    if (!isRecord(value)) return;
    const clause = [value.with, isRecord(value.with_) && value.with_.with].find(isWith);
    if (isTableRef(value)) this.addTable(value, ctes);
    if (isNode(value)) {
      this.hasRawText ||= 'command' in value || ('raw' in value && hidesQuery(value.raw.sql));
      this.targets.push(...targetsOf(value));
      // `PIVOT t ON ...` has its table as a column.
      if ('pivot' in value && 'column' in value.pivot.this) {
        const { name, table } = value.pivot.this.column;
        this.addTable({ name, schema: table, catalog: null }, this.visibleIn(value.pivot.with, ctes));
      }
    }
    clause?.ctes.forEach((cte, at) => {
      const visible = (count: number) =>
        this.visibleIn({ ...clause, ctes: clause.ctes.slice(0, count) }, ctes);
      // A recursive CTE sees itself only after its UNION.
      if (!clause.recursive || !('union' in cte.this)) return this.visit(cte.this, visible(at));
      this.visit(cte.this.union.left, visible(at));
      this.visit({ ...cte.this.union, left: null }, visible(at + 1));
    });
    const visible = this.visibleIn(clause, ctes);
    for (const [key, child] of Object.entries(value)) {
      const isSkipped = key === 'span' || /^references$/i.test(key) || (clause && /^with_?$/.test(key));
      if (!isSkipped) this.visit(child, visible);
    }
  }

  private visibleIn(clause: With | null | undefined, outer: string[]): string[] {
    return clause ? [...outer, ...clause.ctes.map(({ alias }) => this.keyOf(alias))] : outer;
  }

  private addTable(table: TableRef & { alias?: ast.Identifier | null }, ctes: string[]): void {
    const isCte = !table.schema && ctes.includes(this.keyOf(table.name));
    (isCte ? this.cteUses : this.tables).push(table);
    if (table.alias) this.aliases.set(table, table.alias.name.toLowerCase());
  }

  private keyOf({ name, quoted }: ast.Identifier): string {
    return cteKey(name, quoted, this.grammar);
  }
}

/** The parser keeps some options and expressions as text. */
function hidesQuery(text: string): boolean {
  return /\b(select|from|table)\b/i.test(text);
}

function targetsOf(node: ast.Expression): Target[] {
  const changed = (table: TableRef | undefined): Target => ({ table, how: 'change' });
  if ('create_table' in node) {
    const { name, temporary, if_not_exists, as_select, columns, table_modifier } = node.create_table;
    const how = if_not_exists && !as_select && columns.length > 0 ? 'define' : 'table';
    return [{ table: name, how, isTemporary: temporary || /temp|volatile/i.test(table_modifier ?? '') }];
  }
  if ('create_view' in node)
    return [{ table: node.create_view.name, how: 'view', isTemporary: node.create_view.temporary }];
  if ('select' in node && node.select.into)
    return [{ table: tableIn(node.select.into.this), how: 'table', isTemporary: node.select.into.temporary }];
  if ('insert' in node)
    return [{ table: node.insert.table, how: node.insert.overwrite ? 'table' : 'change' }];
  if ('update' in node) return [changed(node.update.table)];
  if ('delete' in node) return [changed(node.delete.table)];
  if ('merge' in node) return [changed(tableIn(node.merge.this))];
  if ('truncate' in node)
    return [node.truncate, ...node.truncate.extra_tables].map(({ table }) => changed(table));
  if ('copy' in node) return node.copy.kind ? [changed(tableIn(node.copy.this))] : [];
  if ('drop_table' in node) return node.drop_table.names.map((table) => ({ table, how: 'drop' }));
  if ('drop_view' in node) return [{ table: node.drop_view.name, how: 'drop' }];
  const altered =
    'alter_table' in node ? node.alter_table : 'alter_view' in node ? node.alter_view : undefined;
  if (!altered) return [];
  const [action] = altered.actions;
  if (typeof action !== 'object') return [changed(altered.name)];
  if ('SwapWith' in action) return [altered.name, action.SwapWith].map(changed);
  const renamedTo =
    'RenameTable' in action ? action.RenameTable : 'Rename' in action ? action.Rename : undefined;
  return [{ ...changed(altered.name), renamedTo }];
}

/** Inside its alias or its list of columns. */
function tableIn(node: ast.Expression | null): TableRef | undefined {
  if (node && 'alias' in node) return tableIn(node.alias.this);
  if (node && 'schema' in node) return tableIn(node.schema.this);
  return node && 'table' in node ? node.table : undefined;
}

function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null;
}

/** A node is an object with one key, which is its kind. */
function isNode(value: object): value is ast.Expression {
  const fields = Object.values(value);
  return fields.length === 1 && isRecord(fields[0]);
}

function isTableRef(value: object): value is ast.TableRef {
  return 'name' in value && 'schema' in value && 'catalog' in value;
}

function isWith(value: unknown): value is With {
  return isRecord(value) && 'ctes' in value;
}
