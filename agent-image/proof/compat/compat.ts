import { posix } from 'node:path';
import type { Compat, Consumer } from '../../../lib/contracts/proof.js';
import { tableNamed } from '../../lineage/reads.js';
import type { Node } from '../../pipelines/graph.js';
import { faultsOf } from '../../pipelines/pipeline.js';
import { readProject } from '../../repo/dbt-project.js';
import { findQueryError, findTable } from '../../sandbox/warehouse.js';
import { tablesRead } from '../../sql/names.js';
import { describeFault } from '../../workspace.js';
import { named } from '../consumers/impact.js';
import { areSame, replayInstead, type Stage } from '../consumers/replay.js';
import type { Drifts } from '../drift/drift.js';
import type { Evidence } from '../evidence.js';
import { type Mapping, mappingsOf } from './intents.js';
import { filesOf, viewNameOf } from './views.js';

/** Views that give the consumers which a change breaks their old results. The sandbox must hold the change's build. */
export async function compatOf(
  evidence: Evidence,
  drifts: Drifts,
  stage: Stage,
  consumers: Consumer[],
): Promise<Compat | undefined> {
  const { workspace, lineage, revision } = evidence;
  const hurt = stage.replayed.filter(({ replay }) => /^(broken|changed)$/.test(replay.outcome));
  const unmapped = consumers
    .filter(
      ({ name, kind, impact }) =>
        impact === 'broken' && kind !== 'model' && !hurt.some(({ replay }) => replay.consumer === name),
    )
    .map(({ name }) => `${name} has no query on record, so no view can be proven for it.`);
  const mappings = mappingsOf(evidence, drifts);
  const tablesOf = (sql: string) =>
    tablesRead(sql).flatMap(({ parts }) => tableNamed(stage.catalog, parts)?.node ?? []);
  const needed = new Set(
    hurt.flatMap(({ query }) => tablesOf(query.sql)).filter((node) => mappings.has(node)),
  );
  for (const node of needed) {
    const mapping = mappings.get(node);
    if (typeof mapping === 'string') unmapped.push(mapping);
    if (typeof mapping !== 'object' || mapping.intent.kind === 'rename') continue;
    for (const { id } of evidence.before.inputsOf(mapping.old)) {
      const input = lineage.graph.get(id);
      if (input && mappings.has(input)) needed.add(input);
    }
  }
  const chosen = [...mappings].flatMap(([node, mapping]) =>
    needed.has(node) && typeof mapping === 'object' ? [mapping] : [],
  );
  const files = await filesFor(evidence, chosen, unmapped);
  const built = files.size > 0 ? await build(evidence, files, unmapped) : undefined;

  const viewOf = (node: Node) => {
    const mapping = chosen.find((each) => each.node.id === node.id);
    return mapping && built?.graph.find(viewNameOf(mapping))?.relation;
  };
  const replay: Compat['replay'] = [];
  for (const { query, replay: was } of hurt) {
    const { consumer, base, candidate } = was;
    const result = built && (await replayInstead(stage, query, viewOf));
    const is_restored = Boolean(base?.status === 'ran' && result && areSame(base, result));
    if (result && base)
      replay.push({ consumer, query: query.name, base, candidate, compat: result, is_restored });
    if (!is_restored) unmapped.push(`No view gives the ${named(query.name)} of ${consumer} its old result.`);
  }
  if (!built || !replay.some(({ is_restored }) => is_restored))
    return unmapped.length > 0 ? { views: [], replay, unmapped } : undefined;
  const views = chosen.map((mapping) => ({ name: viewNameOf(mapping), intent: mapping.intent }));
  return { views, replay, unmapped, patch: await workspace.repository.diff(revision, built.revision) };
}

async function filesFor(
  evidence: Evidence,
  chosen: Mapping[],
  unmapped: string[],
): Promise<Map<string, string>> {
  const { warehouse, repository, job } = evidence.workspace;
  const { path } = job.spec.pipeline;
  const tables = await warehouse.tables('base');
  const plain = new Set<string>();
  const names = chosen.flatMap((mapping) => [
    ...[mapping.node.name, viewNameOf(mapping)].map(warehouse.dialect.folded),
    mapping.node.relation?.schema ?? '',
    ...(findTable(tables, mapping.old.relation)?.columns ?? []).map(({ name }) => name),
    ...(evidence.effects.find(({ node }) => node === mapping.node)?.change.added_columns ?? []),
  ]);
  for (const name of new Set(names)) {
    const bare = name.toLowerCase();
    const mayBeBare = /^[a-z_]\w*$/.test(bare) && warehouse.dialect.folded(bare) === name;
    // A reserved word needs its quotes.
    if (
      mayBeBare &&
      !(await findQueryError(warehouse, `select ${bare} from (select 1 as ${warehouse.dialect.quote(name)})`))
    )
      plain.add(name);
  }
  const testFolder = posix.join(path, (await readProject(posix.join(repository.tree, path))).tests);
  const files = new Map(
    chosen.flatMap((mapping) => {
      const columns = findTable(tables, mapping.old.relation)?.columns ?? [];
      const others = chosen.filter((other) => other !== mapping);
      return [
        ...filesOf(mapping, { evidence, others, columns, testFolder, isPlain: (name) => plain.has(name) }),
      ];
    }),
  );
  const existing = await repository.files(evidence.revision);
  const taken = [...files.keys()].filter((file) => existing.has(file));
  if (taken.length === 0) return files;
  unmapped.push(`The change already has ${taken.join(', ')}, so no view was written.`);
  return new Map();
}

async function build(
  { workspace, revision: head }: Evidence,
  files: Map<string, string>,
  unmapped: string[],
) {
  const { repository, pipeline } = workspace;
  await workspace.say('Building compatibility views, and replaying their readers');
  const revision = await repository.edit(head, files);
  const compiled = await pipeline.compile(revision);
  const only = compiled.graph.nodes.filter(({ file }) => file && files.has(file));
  const built = compiled.fatal ? compiled : await pipeline.build(revision, { only });
  const faults = faultsOf(built);
  unmapped.push(...faults.map((fault) => `The generated ${describeFault(workspace, fault)}`));
  return faults.length > 0 ? undefined : { revision, graph: built.graph };
}
