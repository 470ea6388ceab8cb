import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { UsageError } from '../../lib/errors.js';
import { packageRoot } from '../../lib/package-root.js';
import { type Finding, worstOf } from '../../lib/proof.js';
import { isCertified, isPii, personalColumns } from '../catalog/labels.js';
import type { Labels, Node } from '../pipelines/graph.js';
import { sameName, shortName } from '../sql/names.js';
import type { Workspace } from '../workspace/workspace.js';
import type { Evidence, Fact } from './evidence.js';
import { isSomethingElse, parsePolicy, type PolicyFile, policyPaths, type When } from './policy-file.js';

export interface Policy extends Pick<PolicyFile, 'rules' | 'budget'> {
  /** From the repository's root. Absent for the shipped policy. */
  file?: string;
}

/** From the base commit, so that a change cannot weaken its own judge. */
export async function loadPolicy({ repository, base, job }: Workspace): Promise<Policy> {
  const files = await repository.files(base);
  for (const file of policyPaths(job.spec.pipeline.path).filter((path) => files.has(path))) {
    const text = await repository.read(base, file);
    if (text === undefined) throw new UsageError(`${file}: is a link. Commit the policy itself there.`);
    if (!isSomethingElse(text)) return { ...parsePolicy(text, file), file };
  }
  return defaultPolicy();
}

export async function defaultPolicy(): Promise<Policy> {
  const file = join(packageRoot, 'workflows', 'policy.yml');
  return parsePolicy(await readFile(file, 'utf8'), file);
}

/** One finding for each fact that a rule matches, from the worst such rule. Among equals, the first. */
export function judge({ rules }: Policy, facts: Fact[], { before, lineage }: Evidence): Finding[] {
  const personal = personalColumns(lineage);
  return facts.flatMap((fact) => {
    // A change cannot escape a rule by taking a label off.
    const versions = [fact.node, ...[before, lineage.graph].map((graph) => graph.get(fact.node?.id ?? ''))];
    const nodes = versions.filter((node) => node !== undefined);
    const isPersonal = nodes.some((node) =>
      (fact.column ? [fact.column] : lineage.columnsOf(node)).some(
        (column) => personal(node, column) || isPii(labelsOf(node, column)),
      ),
    );
    const matching = rules.filter(({ when }) => matches(when, fact, nodes, isPersonal));
    const verdict = worstOf(matching.map((rule) => rule.then));
    const rule = matching.find(({ then }) => then === verdict);
    return rule ? [{ rule: rule.name, verdict, message: fact.message }] : [];
  });
}

function matches(when: When, fact: Fact, nodes: Node[], isPersonal: boolean): boolean {
  const { condition, certified, pii, tag, table, more_than } = when;
  return (
    condition === fact.condition &&
    (certified === undefined || certified === nodes.some((node) => isCertified(node))) &&
    (pii === undefined || pii === isPersonal) &&
    (tag === undefined || nodes.some((node) => hasTag(node, fact.column, tag))) &&
    (table === undefined || nodes.some((node) => isNamed(node, table))) &&
    // What could not be counted may be any number.
    (more_than === undefined || (fact.rows ?? Infinity) > more_than)
  );
}

function labelsOf({ columns = [] }: Node, column = ''): Partial<Labels> {
  return columns.find(({ name }) => sameName(name, column)) ?? {};
}

function hasTag(node: Node, column: string | undefined, tag: string): boolean {
  return [node, labelsOf(node, column)].some(({ tags = [] }) => tags.some((other) => sameName(other, tag)));
}

function isNamed({ name, relation }: Node, pattern: string): boolean {
  const parts = pattern.split(/\*+/).map((part) => part.replace(/[^\w]/g, '\\$&'));
  const expression = new RegExp(`^${parts.join('.*')}$`, 'i');
  const spellings = relation ? [name, relation.name, shortName(relation)] : [name];
  return spellings.some((spelling) => expression.test(spelling));
}
