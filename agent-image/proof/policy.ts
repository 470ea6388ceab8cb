import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { UsageError } from '../../lib/util/errors.js';
import { packageRoot } from '../../lib/util/package-root.js';
import { type Finding, type Proof, worstOf } from '../../lib/contracts/proof.js';
import { type Measured, ruleFor } from '../../lib/contracts/rules.js';
import { isCertified, isPii, personalColumns } from '../lineage/labels.js';
import type { Labels, Node } from '../pipelines/graph.js';
import { sameName, shortName } from '../sql/names.js';
import type { Workspace } from '../workspace.js';
import type { Evidence, Fact } from './evidence.js';
import { parsePolicy, policiesAmong, type PolicyFile } from './policy-file.js';

export interface Policy extends Pick<PolicyFile, 'rules' | 'budget'> {
  /** From the repository's root. Absent for the shipped policy. */
  file?: string;
}

/** From the base commit, so that a change cannot weaken its own judge. */
export async function loadPolicy({ repository, base, job }: Workspace): Promise<Policy> {
  async function read(file: string): Promise<string> {
    const text = await repository.read(base, file);
    if (text === undefined) throw new UsageError(`${file}: is a link. Commit the policy itself there.`);
    return text;
  }
  const files = [...(await repository.files(base)).keys()];
  for await (const { file, text } of policiesAmong(files, job.spec.pipeline.path, read))
    return { ...parsePolicy(text, file), file };
  return defaultPolicy();
}

export async function defaultPolicy(): Promise<Policy> {
  const file = join(packageRoot, 'workflows', 'policy.yml');
  return parsePolicy(await readFile(file, 'utf8'), file);
}

/** One finding for each fact that a rule matches. */
export function judge({ rules }: Policy, facts: Fact[], evidence: Evidence): Finding[] {
  return measuredOf(facts, evidence).flatMap((measured, at) => {
    const rule = ruleFor(rules, measured);
    return rule ? [{ rule: rule.name, verdict: rule.then, message: facts[at]?.message ?? '' }] : [];
  });
}

/** The findings, the verdict, and all that it takes to reach that verdict again. */
export function judgement(
  policy: Policy,
  facts: Fact[],
  evidence: Evidence,
): Pick<Proof, 'verdict' | 'findings' | 'grounds'> {
  const findings = judge(policy, facts, evidence);
  const grounds = { rules: policy.rules, facts: measuredOf(facts, evidence) };
  return { verdict: worstOf(findings.map(({ verdict }) => verdict)), findings, grounds };
}

function measuredOf(facts: Fact[], { before, lineage }: Evidence): Measured[] {
  const personal = personalColumns(lineage);
  return facts.map(({ condition, column, rows, node: own }) => {
    // A change cannot escape a rule by taking a label off.
    const nodes = [own, ...[before, lineage.graph].map((graph) => graph.get(own?.id ?? ''))].filter(
      (node) => node !== undefined,
    );
    const all = (listOf: (node: Node) => string[]) => [...new Set(nodes.flatMap(listOf))];
    const isPersonal = (node: Node) =>
      (column ? [column] : lineage.columnsOf(node)).some(
        (each) => personal(node, each) || isPii(labelsOf(node, each)),
      );
    return {
      condition,
      column,
      rows,
      names: all(({ name, relation }) => (relation ? [name, relation.name, shortName(relation)] : [name])),
      tags: all((node) => [...(node.tags ?? []), ...(labelsOf(node, column).tags ?? [])]),
      is_certified: nodes.some((node) => isCertified(node)),
      is_pii: nodes.some(isPersonal),
    };
  });
}

function labelsOf({ columns = [] }: Node, column = ''): Partial<Labels> {
  return columns.find(({ name }) => sameName(name, column)) ?? {};
}
