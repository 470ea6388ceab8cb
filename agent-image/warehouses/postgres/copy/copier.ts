// Decides what to fetch from production, when a statement first needs it. Each fetch becomes a step that every
// database of the sandbox applies in the same order, so that all sides start from the same rows.
import { join } from 'node:path';
import { withoutLiterals } from '../../../../lib/row-values.js';
import { count, number } from '../../../../lib/util/text.js';
import { type BlindSpot, SqlError } from '../../../sandbox/warehouse.js';
import { shortName } from '../../../sql/names.js';
import { type Definition, readDefinitions } from './definitions.js';
import { hasRows, type Inventory, isRelation, type ProductionObject, withLinked } from './inventory.js';
import type { Mention, MentionFinder } from './mentions.js';
import { LockTimeout, type Production } from './production.js';
import { measureBytes, OverBudget, type SavedRows, saveRows } from './rows.js';

export type CopyStep = { definitions: Definition[] } | { table: ProductionObject; rows?: SavedRows };

export interface CopySettings {
  database: string;
  /** For the files of rows. */
  folder: string;
  maxBytes: number;
  /** Production's own builds use this login, so row-level security hides nothing that they see. */
  isProjectLogin: boolean;
}

const MEGABYTE = 1024 * 1024;
const BRIEF_LOCK_MS = 20;

export class Copier {
  readonly steps: CopyStep[] = [];
  /** Why an object is not in the sandbox, as a clause. */
  readonly missing = new Map<ProductionObject, string>();
  private readonly defined = new Set<ProductionObject>();
  private readonly fetched = new Set<ProductionObject>();
  private readonly used = new Set<ProductionObject>();
  /** How a table's copy differs from production's table, as a clause. */
  private readonly caveats = new Map<ProductionObject, string>();
  private readonly bodies = new Map<ProductionObject, Mention[]>();
  private copiedBytes = 0;
  private firstSnapshot?: number;

  constructor(
    private readonly production: Production,
    readonly inventory: Inventory,
    private readonly finder: MentionFinder,
    private readonly settings: CopySettings,
  ) {}

  /** Adds the steps that these mentions need. `apply` runs the steps so far in the sandbox. */
  async fetch(mentions: Mention[], apply: () => Promise<void>): Promise<void> {
    const seen = new Set<string>();
    const tables = new Set<ProductionObject>();
    // A function's body is known only once it is defined, so this goes one level at a time.
    for (let level = mentions; level.length > 0;) {
      level = level.filter(({ object, use }) => seen.size < seen.add(`${use} ${object.id}`).size);
      await this.define(level);
      const reached = level.filter(({ use }) => use !== 'definition');
      for (const { object } of reached) {
        this.used.add(object);
        if (hasRows(object) && !this.fetched.has(object)) tables.add(object);
      }
      level = reached.flatMap((mention) => this.follow(mention));
    }
    await apply();
    for (const table of tables) await this.fetchRows(table);
    await apply();
  }

  /** The object that an error's name can mean, if no statement has asked for it. */
  findUnused(name: string): ProductionObject | undefined {
    const meant = this.finder.findByName(name);
    const isUnused = (object: ProductionObject) =>
      hasRows(object) ? !this.used.has(object) : !this.defined.has(object);
    return meant.every(isUnused) ? meant[0] : undefined;
  }

  blindSpots(): BlindSpot[] {
    return [...this.used].filter(isRelation).flatMap((object) => {
      const [reason, caveat] = [this.missing.get(object), this.caveats.get(object)];
      const what = reason ? `was not copied to the sandbox: ${reason}` : caveat;
      const relation = { database: this.settings.database, schema: object.schema, name: object.name };
      return what ? [{ relation, what: `${shortName(object)} ${what}` }] : [];
    });
  }

  /** What else a read or a write of this object uses. */
  private follow({ object, use }: Mention): Mention[] {
    const isWrite = use === 'write';
    const needs = object.needs.flatMap(({ object: needed, kind }): Mention[] => {
      if (kind === 'parent' || kind === 'owner' || (kind !== 'uses' && !isWrite)) return [];
      // A partition also needs its parent, and a table's row type is not its rows.
      if (kind === 'uses' && isRelation(needed) && ['table', 'partitioned'].includes(object.kind)) return [];
      return [{ object: needed, use: kind !== 'foreign_key' && isWrite ? 'write' : 'read' }];
    });
    const dependents = object.neededBy.filter(
      ({ kind }) => kind === 'parent' || (kind === 'foreign_key' && isWrite),
    );
    return [
      ...needs,
      ...dependents.map((link) => ({ object: link.object, use })),
      ...(this.bodies.get(object) ?? []),
    ];
  }

  private async define(mentions: Mention[]): Promise<void> {
    const wanted = mentions
      .map(({ object }) => object)
      .filter((object) => !isRelation(object) || !this.defined.has(object));
    const objects = [...withLinked(wanted)].filter((object) => !this.defined.has(object));
    if (objects.length === 0) return;
    const read = (group: ProductionObject[], setting = '') =>
      this.production.read(describe(group), async (client) => {
        await client.query(setting);
        return readDefinitions(client, group);
      });
    const definitions = await read(objects, `set local lock_timeout = ${BRIEF_LOCK_MS * 10}`).catch(
      async (error: unknown) => {
        if (!(error instanceof LockTimeout)) throw error;
        // The run waits only for what it uses, and does without the definitions of other locked tables.
        const used = this.listUsed(mentions);
        const found = await read(objects.filter((object) => used.has(object)));
        for (const object of objects.filter((each) => !used.has(each)))
          await read([object], `set local lock_timeout = ${BRIEF_LOCK_MS}`).then(
            (more) => found.push(...more),
            (failure: unknown) => {
              if (!(failure instanceof LockTimeout)) throw failure;
              this.missing.set(object, 'production had it locked');
            },
          );
        return found;
      },
    );
    const found = new Set(definitions.map(({ object }) => object));
    for (const object of objects) {
      this.defined.add(object);
      if (!found.has(object) && !this.missing.has(object))
        this.missing.set(object, 'production dropped it during this run');
    }
    for (const { object, sql } of definitions.filter((each) => each.object.kind === 'function'))
      this.bodies.set(object, this.finder.find(sql));
    this.steps.push({ definitions });
  }

  private listUsed(mentions: Mention[]): Set<ProductionObject> {
    const used = new Set(mentions.filter(({ use }) => use !== 'definition').map(({ object }) => object));
    for (const { needs } of used) for (const { object, kind } of needs) if (kind === 'uses') used.add(object);
    return used;
  }

  /** A parent can be read only when all of its partitions are there. */
  private async fetchRows(table: ProductionObject): Promise<void> {
    if (this.fetched.has(table)) return;
    const parts = new Set([table]);
    for (const { neededBy } of parts)
      for (const { object, kind } of neededBy) if (kind === 'parent') parts.add(object);
    const [, ...children] = parts;
    const pending = [...parts].filter((part) => !this.fetched.has(part));
    const reason =
      this.missing.get(table) ??
      (pending.every(({ isReadable }) => isReadable)
        ? await this.checkBudget(pending)
        : "midwatch's login may not read it");
    if (!reason) for (const child of children) await this.fetchRows(child);
    const problem =
      reason ?? children.map((child) => this.missing.get(child)).find(Boolean) ?? (await this.save(table));
    this.fetched.add(table);
    if (!problem) return;
    this.missing.set(table, problem);
    // Its partitions are not needed now, and each says so if it is read.
    for (const child of children.filter((each) => !this.fetched.has(each))) {
      this.fetched.add(child);
      this.missing.set(child, `it is part of ${shortName(table)}, and ${problem}`);
    }
  }

  private async checkBudget(tables: ProductionObject[]): Promise<string | undefined> {
    const bytes = await this.production.read(describe(tables), (client) => measureBytes(client, tables));
    return this.copiedBytes + bytes > this.settings.maxBytes
      ? this.overBudget(`its ${toMegabytes(bytes)} MB are`)
      : undefined;
  }

  private overBudget(subject: string): string {
    const { maxBytes } = this.settings;
    const left =
      this.copiedBytes >= MEGABYTE ? `the ${toMegabytes(maxBytes - this.copiedBytes)} MB left of ` : '';
    return `${subject} over ${left}the budget of ${number(maxBytes / MEGABYTE)} MB (MIDWATCH_POSTGRES_MAX_COPY_MB)`;
  }

  /** Returns why it could not. */
  private async save(table: ProductionObject): Promise<string | undefined> {
    const { production, settings } = this;
    const file = join(settings.folder, `rows-${this.steps.length}`);
    const result = await production
      .read(shortName(table), (client) =>
        saveRows(client, table, file, settings.maxBytes - this.copiedBytes, (pid) => production.cancel(pid)),
      )
      .catch((error: unknown) => {
        if (error instanceof OverBudget) return this.overBudget('it is');
        if (error instanceof SqlError)
          return `production could not read it (${withoutLiterals(error.message)})`;
        throw error;
      });
    if (typeof result === 'string') return result;
    this.copiedBytes += result?.bytes ?? 0;
    this.steps.push({ table, rows: result });
    this.firstSnapshot ??= production.snapshot;
    if (table.kind === 'view')
      this.caveats.set(
        table,
        "was copied as rows, because midwatch's login may not read the tables behind it",
      );
    if (production.snapshot !== this.firstSnapshot)
      this.caveats.set(
        table,
        'was copied from a later snapshot than other tables, because production rebuilt a table or ended the first snapshot',
      );
    if (result?.isFiltered && !settings.isProjectLogin)
      this.caveats.set(table, "has row-level security, so midwatch's login may not see all of its rows");
    return undefined;
  }
}

const toMegabytes = (bytes: number) => number(Math.ceil(bytes / MEGABYTE));

function describe([first, ...others]: ProductionObject[]): string {
  const name = first ? shortName(first) : 'its catalog';
  return others.length > 0 ? `${name} or one of ${count(others.length, 'other object')}` : name;
}
