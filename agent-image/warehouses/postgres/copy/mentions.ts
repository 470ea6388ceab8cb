// Which of production's objects a script names. It errs towards too many; a table that it misses refuses to be read.
import { dottedNameAt } from '../../../sql/names.js';
import { readStatement, splitStatements } from '../../../sql/statements/index.js';
import { is, toIdentifier, type Token, words } from '../../../sql/tokens.js';
import { type Inventory, isRelation, type ProductionObject } from './inventory.js';

/** `definition`: only the catalog is asked about it. */
export type Use = 'definition' | 'read' | 'write';

export interface Mention {
  object: ProductionObject;
  use: Use;
}

const BEFORE_TABLE =
  words(`into update table view exists only truncate references on like copy analyze vacuum lock
  sequence index inherit inherits partition of setof from join using cluster`);
const BEFORE_WRITTEN = words('into update truncate copy');
/** In such a statement, a string may be code, or a table's name. */
const RUNS_STRINGS = words(`do function procedure execute regclass to_regclass nextval setval currval
  pg_get_serial_sequence crosstab query_to_xml pg_relation_size pg_total_relation_size pg_table_size`);
const CATALOGS = words(
  'information_schema pg_tables pg_views pg_matviews pg_class pg_indexes pg_sequences pg_proc pg_type',
);
const CATALOG_FILTER =
  /\b(schemaname|nspname|\w+_schema|(rel|table|view|index|pro|typ)_?name)\W{0,3}\s*(=|i?like\b|in\b)|\bpg_rewrite\b/i;
const MAX_DEPTH = 4;

export class MentionFinder {
  /** Where a name without a schema may be. It only grows, since a session can change its path at any time. */
  private readonly path: Set<string>;

  constructor(
    private readonly inventory: Inventory,
    searchPath: string[],
  ) {
    this.path = new Set(searchPath.map((schema) => schema.toLowerCase()));
  }

  find(script: string, depth = 0): Mention[] {
    return splitStatements(script, 'postgresql').flatMap((tokens) => {
      const names = new Set(tokens.flatMap((token) => toIdentifier(token) ?? []));
      const strings = tokens.filter(({ kind }) => kind === 'string').map(({ text }) => unquote(text));
      if (names.has('search_path') || strings.includes('search_path'))
        for (const name of [...names, ...strings.flatMap((text) => text.toLowerCase().split(/[\s,"]+/))])
          this.path.add(name);
      const has = (list: Set<string>) => [...names].some((name) => list.has(name));
      const code = has(RUNS_STRINGS) && depth < MAX_DEPTH ? strings : [];
      const asksCatalog = has(CATALOGS) && !/^(drop|alter)$/i.test(tokens[0]?.text ?? '');
      return [
        ...this.findNames(tokens, depth > 0),
        ...code.flatMap((text) => this.find(text, depth + 1)),
        ...(asksCatalog ? this.findListed(strings, CATALOG_FILTER.test(script)) : []),
        ...this.findWholeSchemas(tokens, names),
      ];
    });
  }

  /** A name as an error prints it, with or without its schema. */
  findByName(dotted: string): ProductionObject[] {
    const [name = '', schema] = dotted.toLowerCase().split('.').reverse();
    const isIn = (place: string) => (schema ? place === schema : this.path.has(place));
    return this.inventory.named(name).filter((object) => isIn(object.schema.toLowerCase()));
  }

  /** `isInString`: it may be procedural code, or only a name, so a table can stand anywhere in it. */
  private findNames(tokens: Token[], isInString: boolean): Mention[] {
    let readAt: Set<number> | undefined;
    const isRead = (start: number) =>
      (readAt ??= new Set(readStatement(tokens, 'postgresql').reads.map((name) => name.start))).has(start);
    const isQuery = tokens.some((token) => is(token, 'select'));
    return tokens.flatMap((token, at) => {
      const { parts = [], next = at } = (!is(tokens[at - 1], '.') && dottedNameAt(tokens, at)) || {};
      const before = tokens.slice(Math.max(0, at - 3), at).map(({ text }) => text.toLowerCase());
      const [last = '', second] = before.filter((word) => word !== 'only').reverse();
      const isWritten =
        BEFORE_WRITTEN.has(last) || (last === 'from' && second === 'delete') || is(tokens[0], 'truncate');
      const fitsHere = (object: ProductionObject) => {
        if (object.kind === 'function') return is(tokens[next], '(') || !isQuery;
        if (!isRelation(object) || isInString || !isQuery || isWritten) return true;
        // In a query the same word may be a column or a CTE.
        return (BEFORE_TABLE.has(last) && !/^(from|join|on|using)$/.test(last)) || isRead(token.start);
      };
      return parts.flatMap((name, index) =>
        this.inventory
          .named(name)
          .filter((object) => {
            const schema = object.schema.toLowerCase();
            return index > 0 ? parts[index - 1] === schema : this.path.has(schema) && fitsHere(object);
          })
          .map((object): Mention => ({ object, use: isWritten ? 'write' : 'read' })),
      );
    });
  }

  /** What a query on the catalog can list. Its strings are taken as patterns for schemas, and then as names. */
  private findListed(strings: string[], isFiltered: boolean): Mention[] {
    const patterns = strings.map(likePattern);
    const inSchemas = this.inventory.objects.filter(({ schema }) =>
      patterns.some((each) => each.test(schema)),
    );
    const named = strings.flatMap((text) => this.inventory.named(text.toLowerCase()));
    const both = named.filter((object) => inSchemas.includes(object));
    const listed = isFiltered
      ? [both, inSchemas, named].find(({ length }) => length > 0)
      : this.inventory.objects;
    return (listed ?? []).map((object) => ({ object, use: 'definition' }));
  }

  /** A renamed schema takes its tables' rows along. */
  private findWholeSchemas([verb, noun]: Token[], names: Set<string>): Mention[] {
    if (!is(noun, 'schema') || !(is(verb, 'drop') || names.has('rename'))) return [];
    return this.inventory.objects
      .filter(({ schema }) => names.has(schema.toLowerCase()))
      .map((object) => ({ object, use: is(verb, 'drop') ? 'definition' : 'read' }));
  }
}

export function unquote(text: string): string {
  const tag = /^\$[^$]*\$/.exec(text)?.[0];
  return tag
    ? text.slice(tag.length, -tag.length)
    : text.slice(text.indexOf("'") + 1, -1).replaceAll("''", "'");
}

function likePattern(text: string): RegExp {
  const source = text.replace(/%+|\\?\W|_/g, (part) => {
    if (part === '_') return '.';
    return part.startsWith('%') ? '.*' : `\\${part.slice(-1)}`;
  });
  return new RegExp(`^${source}$`, 'is');
}
