import { exactName, literal } from '../../../lib/warehouses/snowflake/names.js';
import { type Session, SnowflakeError } from '../../../lib/warehouses/snowflake/session.js';
import type { BlindSpot } from '../../sandbox/warehouse.js';
import { ansiName, outermost, type Relation, shortName } from '../../sql/names.js';
import { codeTokens } from '../../sql/tokens.js';
import { Governance } from './governance.js';
import { Inventory, memoize, type StoredTable } from './inventory.js';
import type { SandboxSchemas, SchemaLayer } from './layers.js';
import { emptyStream, planStatement } from './sql/plan.js';
import { type NameReference, type Namespace, replaceNames, resolveRelation } from './sql/references.js';
import { splitScript } from './sql/statements.js';

const MAX_VIEW_DEPTH = 40;

/** Copies a table or view into a layer when a statement first uses it. */
export class Copies {
  readonly blindSpots = new Map<string, BlindSpot>();
  private readonly listFrozen = memoize((namespace) => this.inventory.listTables(namespace));
  private readonly listViews = memoize((namespace) => this.inventory.listViews(namespace));
  private readonly listStreams = memoize((namespace) => this.inventory.listStreams(namespace));
  private readonly inventory: Inventory;
  private readonly governance: Governance;

  constructor(
    private readonly session: Session,
    private readonly schemas: SandboxSchemas,
    private readonly signal: AbortSignal,
  ) {
    this.inventory = new Inventory(session, signal);
    this.governance = new Governance(session, signal);
  }

  async listProduction(namespace: Namespace): Promise<StoredTable[]> {
    return isSystem(namespace) ? [] : this.listFrozen(namespace);
  }

  /** What was written to a layer and is still there, under production's names. */
  async listWritten(layer: SchemaLayer): Promise<StoredTable[]> {
    const listTables = layer.isFrozen
      ? this.listFrozen
      : memoize((namespace) => this.inventory.listTables(namespace));
    const tables: StoredTable[] = [];
    for (const relation of layer.written.values()) {
      const there = await listTables(await this.schemas.resolve(layer, relation));
      const table = there.find(({ name }) => name === relation.name);
      if (table) tables.push({ ...table, ...relation });
    }
    return tables;
  }

  /**
   * Where a layer's version of a relation is. `undefined`: there is none, here or in production. Set `mustBeHere` for
   * one that will be written, or named in a view. A table that is only read stays in the layer that has it.
   */
  async locate(
    layer: SchemaLayer,
    relation: Relation,
    mustBeHere: boolean,
    depth = 0,
  ): Promise<Relation | undefined> {
    if (layer.present.has(ansiName(relation))) return this.schemas.resolve(layer, relation);
    const writer = layer.findWriter(relation);
    const table = await this.find(layer, relation);
    const stream =
      table || writer || isSystem(relation)
        ? undefined
        : (await this.listStreams(relation)).get(relation.name);
    if (!table && !writer && !stream) return undefined;

    const owner = writer ?? layer.stack[0] ?? layer;
    const isTable = table && !table.isView;
    const source = isTable && owner !== layer ? await this.locate(owner, relation, true) : undefined;
    if (source && (layer.isFrozen || !mustBeHere)) return source;
    const here = await this.schemas.resolve(layer, relation);
    if (source)
      await this.execute(`create or replace transient table ${ansiName(here)} clone ${ansiName(source)}`);
    else if (isTable) await this.pin(table, here, layer.time);
    else if (table) await this.redefine(layer, table, writer, depth);
    else if (stream) {
      this.noteStream(relation);
      await this.execute(emptyStream(ansiName(here), ansiName(stream)));
    }
    layer.present.add(ansiName(relation));
    return here;
  }

  /** Prepares for a statement that replaces a whole table or view. False when the old one must be copied first. */
  async expectReplacement(layer: SchemaLayer, relation: Relation, isView: boolean): Promise<boolean> {
    if (layer.present.has(ansiName(relation))) return layer.replaced.has(ansiName(relation));
    // Snowflake refuses to replace one kind with the other, and so must the sandbox.
    if ((await this.find(layer, relation))?.isView === !isView) return false;
    layer.replaced.add(ansiName(relation));
    return true;
  }

  /** Forgets the replacements that did not happen. No statement may be under way. */
  async undoFailedReplacements(layer: SchemaLayer): Promise<void> {
    if (layer.replaced.size === 0) return;
    const made = new Set((await this.listWritten(layer)).map(ansiName));
    for (const name of [...layer.replaced].filter((each) => !made.has(each))) {
      layer.written.delete(name);
      layer.present.delete(name);
    }
    layer.replaced.clear();
  }

  noteStream(relation: Relation): void {
    const what = `The unconsumed rows of the stream ${shortName(relation)}, which is empty in the sandbox`;
    this.note({ relation, what });
  }

  private async find(layer: SchemaLayer, relation: Relation): Promise<StoredTable | undefined> {
    const writer = layer.findWriter(relation);
    const tables = await (writer ? this.listWritten(writer) : this.listProduction(relation));
    return tables.find((each) => ansiName(each) === ansiName(relation));
  }

  /** Production's table is cloned once, so that every build of a run has the same inputs. */
  private async pin(table: StoredTable, here: Relation, time: string | undefined): Promise<void> {
    const { survivesClone, blindSpots } = await this.governance.queryProtection(table);
    this.note(...blindSpots);
    const create = `create or replace transient table ${ansiName(here)}`;
    const source = ansiName(table) + (time ? ` at(timestamp => ${literal(time)}::timestamp_tz)` : '');
    // A copy holds the values as the role sees them. Shared and external tables cannot be cloned either.
    const copy = () => this.execute(`${create} as select * from ${source}`);
    if (!survivesClone) return copy();
    return this.execute(`${create} clone ${source}`).catch((error: unknown) =>
      error instanceof SnowflakeError ? copy() : Promise.reject(error),
    );
  }

  /** A cloned view would go on reading production, so it is redefined over the layer's own tables. */
  private async redefine(
    layer: SchemaLayer,
    view: StoredTable,
    writer: SchemaLayer | undefined,
    depth: number,
  ): Promise<void> {
    const home = writer ? await this.schemas.resolve(writer, view) : view;
    const ddl = this.schemas.toProductionNames((await this.listViews(home)).get(view.name) ?? '');
    const tokens = codeTokens(ddl, 'snowflake');
    const body = tokens[outermost(tokens, 1, 'as') + 1]?.start;
    const plan = planStatement(splitScript(body ? ddl.slice(body) : '')[0] ?? '');
    const hidden = writer ? [] : (await this.governance.queryProtection(view)).blindSpots;
    const create = `create or replace view ${ansiName(await this.schemas.resolve(layer, view))}`;

    // Redefining it would drop its policies.
    if (plan.does !== 'query' || hidden.length > 0 || depth > MAX_VIEW_DEPTH) {
      const what = `The inputs of the view ${shortName(view)}, which is read from production`;
      this.note(...hidden, { relation: view, what });
      return this.execute(`${create} as select * from ${ansiName(view)}`);
    }
    const names = new Map<NameReference, string>();
    for (const name of plan.reads) {
      const relation = resolveRelation(name.parts, view);
      names.set(name, ansiName((await this.locate(layer, relation, true, depth + 1)) ?? relation));
    }
    const columns = view.columns.map(({ name }) => exactName(name)).join(', ');
    await this.execute(`${create} (${columns}) as ${replaceNames(plan.sql, names)}`);
  }

  private note(...spots: BlindSpot[]): void {
    for (const spot of spots) this.blindSpots.set(spot.what, spot);
  }

  private async execute(sql: string): Promise<void> {
    await this.session.execute(sql, { signal: this.signal });
  }
}

function isSystem({ database, schema }: Namespace): boolean {
  return database === 'SNOWFLAKE' || schema === 'INFORMATION_SCHEMA';
}
