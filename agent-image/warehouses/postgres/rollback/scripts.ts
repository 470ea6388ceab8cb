// The two scripts of a rollback. Each is one transaction.
import { createHash } from 'node:crypto';
import { dollarQuote, MAX_NAME_BYTES } from '../../../../lib/warehouses/postgres/sql-text.js';
import { ansiQuote, literal } from '../../../sql/names.js';
import { type LocalName, localName } from '../catalog-sql.js';
import type { ProductionObject } from '../copy/inventory.js';
import type { Details } from './details.js';
import { isDerived, isTable, type RestorePlan, sortByNeeds } from './plan.js';

const NOUNS: Partial<Record<ProductionObject['kind'], string>> = {
  view: 'view',
  materialized: 'materialized view',
  function: 'routine',
};
/** Of `Definition`: the first that needs no rows, and triggers and rules. */
const [CONSTRAINTS, TRIGGERS] = [2, 5];

const nounOf = ({ kind }: ProductionObject) => NOUNS[kind] ?? 'table';
/** A parent by inheritance keeps its children's rows apart, and a partitioned table has no others. */
const ownRows = (table: ProductionObject) =>
  `${table.kind === 'partitioned' ? '' : 'only '}${localName(table)}`;

export class RollbackScripts {
  /** The snapshot's table of statements that create views and functions again. Their text stays in production. */
  readonly definitionsTable: string;
  readonly derived: Details[];
  /** A materialized view cannot be refilled, but its rows are saved too. */
  readonly saved: ProductionObject[];
  private readonly recreated: Details[];
  private readonly filled: Details[];

  constructor(
    private readonly plan: RestorePlan,
    private readonly details: Details[],
    readonly schema: string,
    rewritten: ProductionObject[],
  ) {
    this.definitionsTable = localName({ schema, name: 'definitions' });
    this.recreated = details.filter(({ object }) => plan.recreated.includes(object));
    this.derived = this.recreated.filter(({ object }) => isDerived(object));
    // A partition's rows come with its parent's.
    const isInParent = ({ needs }: ProductionObject): boolean =>
      needs.some(
        ({ kind, object }) =>
          kind === 'parent' &&
          object.kind === 'partitioned' &&
          (plan.filled.includes(object) || isInParent(object)),
      );
    this.filled = plan.filled.flatMap((table) =>
      isInParent(table) ? [] : details.filter(({ object }) => object === table),
    );
    const materialized = this.derived.filter(
      ({ object, isPopulated }) =>
        object.kind === 'materialized' && isPopulated && rewritten.includes(object),
    );
    this.saved = [...this.filled, ...materialized].map(({ object }) => object);
  }

  /** PostgreSQL would cut a long name short, and two tables could then share it. */
  copyOf(table: LocalName): string {
    const name = `${table.schema}__${table.name}`;
    const isDistinct =
      Buffer.byteLength(name) <= MAX_NAME_BYTES && name.indexOf('__') === name.lastIndexOf('__');
    const hash = createHash('sha256').update(localName(table)).digest('hex').slice(0, 8);
    const shortened = `${table.name.replace(/\W/g, '').slice(0, MAX_NAME_BYTES - hash.length - 1)}_${hash}`;
    return localName({ schema: this.schema, name: isDistinct ? name : shortened });
  }

  /** The foreign keys that point to a restored table, apart from those that are created with their own table. */
  get foreignKeys(): Details['foreignKeys'] {
    const recreated = new Set(this.plan.recreated.map(localName));
    const all = this.details.flatMap(({ foreignKeys }) => foreignKeys);
    return [...new Map(all.map((each) => [localName(each) + each.key, each])).values()].filter(
      (each) => !recreated.has(localName(each)),
    );
  }

  /** Those that a recreated table joins again. */
  get publications(): Details['publications'] {
    return this.recreated.flatMap(({ publications }) => publications);
  }

  /** It fails if the snapshot exists: run again after deploying, it would replace the good rows with the bad. */
  snapshot(): string[] {
    if (this.saved.length + this.derived.length === 0) return [];
    const definitions = this.derived.map((each, at) => `\n  (${at + 1}, ${selectDefinition(each)})`);
    return toScript('begin isolation level repeatable read', [
      // A policy that would hide rows is then an error.
      'set local row_security = off',
      `create schema ${ansiQuote(this.schema)}`,
      ...this.saved.map((table) => `create table ${this.copyOf(table)} as table ${ownRows(table)}`),
      ...when(definitions, [
        'set local search_path = pg_catalog',
        `create table ${this.definitionsTable} (step, statement) as values${definitions.join(',')}`,
      ]),
    ]);
  }

  restore(): string[] {
    const { derived, foreignKeys, recreated } = this;
    const tables = recreated.filter((each) => !derived.includes(each));
    const loop = `declare s text; begin for s in select statement from ${this.definitionsTable} order by step loop execute s; end loop; end`;
    return toScript('begin', [
      // While it waits for a lock, it blocks every reader.
      "set local lock_timeout = '30s'",
      // ON DELETE would otherwise reach the rows of other tables.
      ...foreignKeys.map(
        (each) => `alter table if exists ${localName(each)} drop constraint if exists ${ansiQuote(each.key)}`,
      ),
      ...this.drop(),
      ...define(tables, 0, CONSTRAINTS),
      ...this.fill(),
      ...define(tables, CONSTRAINTS, TRIGGERS),
      ...foreignKeys.map(
        (each) => `alter table ${localName(each)} add constraint ${ansiQuote(each.key)} ${each.sql}`,
      ),
      ...when(derived, [doBlock(loop)]),
      ...define(tables, TRIGGERS),
      ...define(derived, 1),
      ...recreated.flatMap(({ settings }) => settings),
      // A build that replaces a table loses its grants, even if the columns stay.
      ...this.details.flatMap(({ grants }) => grants),
      ...recreated
        .filter(({ object }) => object.kind !== 'sequence')
        .map(
          ({ object, sqlName, owner }) => `alter ${nounOf(object)} ${sqlName} owner to ${ansiQuote(owner)}`,
        ),
      // A refresh runs as the view's owner, so it comes last.
      ...derived
        .filter(({ object, isPopulated }) => object.kind === 'materialized' && isPopulated)
        .map(({ sqlName }) => `refresh materialized view ${sqlName}`),
    ]);
  }

  /** It works on a relation that the change has rebuilt, and on one that it has not reached. */
  private drop(): string[] {
    const { added, builtViews, builtTables } = this.plan;
    const nounInBuild = (relation: LocalName) => builtViews.get(localName(relation))?.kind;
    const targets = [
      ...this.recreated
        .filter(({ object }) => object.kind !== 'sequence')
        .map(({ object, sqlName }) => ({
          key: localName(object),
          name: object.kind === 'function' ? sqlName : localName(object),
          was: nounOf(object),
          now: builtTables.has(localName(object)) ? 'table' : (nounInBuild(object) ?? nounOf(object)),
          needs: object.needs.map((link) => localName(link.object)),
        })),
      ...added.map((relation) => {
        const [key, noun] = [localName(relation), nounInBuild(relation) ?? 'table'];
        return { key, name: key, was: noun, now: noun, needs: [] };
      }),
    ];
    const tables = targets.filter(({ was, now }) => was === 'table' && now === 'table');
    const others = targets.filter((each) => !tables.includes(each));
    const listNeeded = ({ key, needs }: (typeof targets)[number]) => {
      const keys = [...(builtViews.get(key)?.reads.map(localName) ?? []), ...needs];
      return others.filter((other) => keys.includes(other.key));
    };
    return [
      ...sortByNeeds(others, listNeeded)
        .toReversed()
        .map(({ name, was, now }) =>
          was === now
            ? `drop ${now} if exists ${name}`
            : doBlock(
                `begin drop ${now} if exists ${name}; exception when wrong_object_type then drop ${was} ${name}; end`,
              ),
        ),
      ...when(tables, [`drop table if exists ${tables.map(({ name }) => name).join(', ')}`]),
    ];
  }

  private fill(): string[] {
    const kept = this.filled.filter((each) => !this.recreated.includes(each));
    const triggers = kept.flatMap((each) => each.triggers);
    return [
      // A table with checks that are still pending cannot be altered.
      ...when([...triggers, ...this.foreignKeys], ['set constraints all immediate']),
      ...triggers.map(({ table, name }) => `alter table ${table} disable trigger ${ansiQuote(name)}`),
      ...when(kept, [`truncate ${kept.map(({ object }) => ownRows(object)).join(', ')}`]),
      ...this.filled.flatMap((table) => this.insert(table)),
      ...triggers.map(
        ({ table, name, isAlways }) =>
          `alter table ${table} enable${isAlways ? ' always' : ''} trigger ${ansiQuote(name)}`,
      ),
    ];
  }

  private insert({ object, columns, serials, hasGenerated, hasIdentity }: Details): string[] {
    const name = localName(object);
    const list = columns.map(ansiQuote).join(', ');
    const [into, values] = hasGenerated ? [` (${list})`, list] : ['', '*'];
    const overriding = hasIdentity ? ' overriding system value' : '';
    return [
      `insert into ${name}${into}${overriding} select ${values} from ${this.copyOf(object)}`,
      // The build may have restarted the sequence.
      ...serials.map(
        (column) =>
          `select setval(s, greatest(nextval(s), (select max(${ansiQuote(column)}) from ${name}))) from pg_get_serial_sequence(${literal(name)}, ${literal(column)}) as s`,
      ),
    ];
  }
}

/** An expression for the statement that creates a view or a function. */
function selectDefinition({ object, sqlName, options }: Details): string {
  if (object.kind === 'function') return `pg_get_functiondef(${literal(sqlName)}::regprocedure)`;
  const head = literal(`create ${nounOf(object)} ${sqlName}${options ? ` with (${options})` : ''} as`);
  const query = `pg_get_viewdef(${literal(sqlName)})`;
  return object.kind === 'view'
    ? `${head} || ${query}`
    : `${head} || rtrim(${query}, ';') || ' with no data'`;
}

/** The statements of the stages from `first` up to `end`. A sequence's value would be outdated by the time of a restore. */
function define(objects: Details[], first: number, end = Infinity): string[] {
  return objects
    .flatMap(({ definitions }) => definitions)
    .filter(
      ({ object, stage }) => stage >= first && stage < end && (stage === 0 || object.kind !== 'sequence'),
    )
    .toSorted((a, b) => a.stage - b.stage || Number(isTable(b.object)) - Number(isTable(a.object)))
    .map(({ sql }) => sql.replace(/;$/, ''));
}

const doBlock = (body: string) => `do ${dollarQuote(body)}`;
const when = (items: unknown[], statements: string[]) => (items.length > 0 ? statements : []);

function toScript(begin: string, statements: string[]): string[] {
  return [[begin, ...statements, 'commit'].map((statement) => `${statement};`).join('\n')];
}
