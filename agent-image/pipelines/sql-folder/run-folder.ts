import { readFile } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { count, withoutBom } from '../../../lib/util/text.js';
import { SandboxLimit, SqlError, type Warehouse } from '../../sandbox/warehouse.js';
import type { Node } from '../graph.js';
import type { Build, BuildResult } from '../pipeline.js';
import { folderGraph, type FolderStep } from './folder-graph.js';

const IGNORED_FOLDERS = /(^|\/)(node_modules|target|\.[^/]+)\//;

/** A build in which nothing has run yet. */
interface Folder extends Build {
  steps: FolderStep[];
}
type Database = Pick<Warehouse, 'run' | 'query'>;

export interface SqlLanguage extends Pick<Warehouse, 'home' | 'dialect' | 'listViewInputs'> {
  /** For a warehouse whose files can define tasks or procedures. Otherwise each file is one step, read by itself. */
  splitSteps?: (files: Map<string, string>, home: Warehouse['home']) => FolderStep[];
}

/** Whether the folder at `path` would run this file. */
export function isPipelineSqlFile(path: string, file: string): boolean {
  if (!/\.sql$/i.test(file)) return false;
  const inside = posix.relative(path, file);
  return !inside.startsWith('../') && !IGNORED_FOLDERS.test(inside);
}

/** Reads the SQL files under `path`. It and `listed` are relative to `root`. */
export async function loadFolder(
  root: string,
  path: string,
  listed: string[],
  { home, dialect, splitSteps, listViewInputs }: SqlLanguage,
): Promise<Folder> {
  const files = new Map<string, string>();
  for (const file of listed) {
    if (!isPipelineSqlFile(path, file)) continue;
    const text = await readFile(join(root, file), 'utf8').catch(() => '');
    // UTF-16, read as UTF-8, contains no valid statement.
    if (text.trim() && !text.includes('\0')) files.set(file, withoutBom(text));
  }
  const steps = splitSteps?.(files, home) ?? [...files].map(([file, script]) => ({ id: file, file, script }));
  const folder = { path, steps, home, grammar: dialect.grammar, folded: dialect.folded };
  const named = folderGraph(folder);
  const outsideViews = [];
  for (const { kind, relation: view } of named.nodes) {
    const inputs = view && kind === 'source' ? await listViewInputs?.(view) : undefined;
    if (view && inputs?.length) outsideViews.push({ view, inputs });
  }
  const graph = outsideViews.length > 0 ? folderGraph({ ...folder, outsideViews }) : named;
  const cycle = graph.unordered.filter((node) => graph.upstream(graph.getParents(node)).includes(node));
  const error = `Circular dependency between these files: ${cycle.map(({ file }) => file).join(', ')}.`;
  const fatal = cycle.length > 0 ? { error, file: cycle[0]?.file } : undefined;
  return { steps, graph, results: new Map(), fatal };
}

/** Runs the models in order, then the tests. */
export async function runFolder(folder: Folder, database: Database, only?: Node[]): Promise<Build> {
  const { graph, results, steps, fatal } = folder;
  const stepsById = new Map(steps.map((step) => [step.id, step]));
  const selected = fatal ? [] : graph.nodes.filter(({ id }) => !only || only.some((node) => node.id === id));
  // A computed name can mean any table, so its script waits for all that do not need it.
  const waiting = new Set(graph.downstream(graph.nodes.filter(({ readsProject }) => readsProject)));
  const ordered = selected.toSorted((a, b) => Number(waiting.has(a)) - Number(waiting.has(b)));
  for (const kind of ['model', 'test']) {
    for (const node of ordered.filter((other) => other.kind === kind)) {
      const isBlocked = node.parents.some((id) => /fail|skipped/.test(results.get(id)?.status ?? ''));
      if (isBlocked) results.set(node.id, { status: 'skipped', message: '' });
      else results.set(node.id, await run(database, node, stepsById.get(node.id)));
    }
  }
  return folder;
}

/** A file's other tables have no script of their own. */
async function run(database: Database, node: Node, step: FolderStep | undefined): Promise<BuildResult> {
  const { script, prelude, refusal } = step ?? {};
  try {
    if (refusal) throw new SandboxLimit(refusal);
    if (node.kind === 'test' && node.sql) {
      const rows = Number(
        (await database.query(`select count(*) from (${node.sql}\n) as failures`)).rows[0]?.[0],
      );
      if (rows > 0) return { status: 'fail', message: `The test returned ${count(rows, 'row')}.` };
    } else if (script) {
      if (prelude) await database.run(prelude);
      await database.run(script);
      if (node.kind === 'test') return { status: 'fail', message: 'A test must be exactly one query.' };
    }
    return { status: 'pass', message: '' };
  } catch (error) {
    if (error instanceof SqlError) return { status: 'fail', message: error.message };
    throw error;
  }
}
