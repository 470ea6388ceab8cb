import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { type Proof, worstVerdict } from '../../lib/contracts/proof.js';
import { findMatchingRule, type MeasuredFact } from '../../lib/contracts/rules.js';
import { UsageError } from '../../lib/util/errors.js';
import { packageRoot } from '../../lib/util/paths.js';
import { findPersonalColumns, isCertified, isPii } from '../lineage/labels.js';
import type { Labels, Node } from '../pipelines/graph.js';
import { sameName, shortName } from '../sql/names.js';
import type { Workspace } from '../workspace.js';
import { type Fact, type JudgedFact, type MeasuredChange, NOT_CHECKED } from './evidence.js';
import { findPolicies, parsePolicy, type PolicyFile } from './policy-file.js';

type Lineages = Pick<MeasuredChange, 'before' | 'after'>;

export interface Policy extends Pick<PolicyFile, 'rules' | 'budget'> {
  /** From the repository's root. Absent for the shipped policy. */
  file?: string;
}

/** From the base commit, so that a change cannot weaken the policy that applies to it. */
export async function loadPolicy({ repository, base, job }: Workspace): Promise<Policy> {
  async function read(file: string): Promise<string> {
    const text = await repository.read(base, file);
    if (text === undefined) throw new UsageError(`${file}: is a link. Commit the policy itself there.`);
    return text;
  }
  const files = [...(await repository.files(base)).keys()];
  for await (const { file, text } of findPolicies(files, job.spec.pipeline.path, read))
    return { ...parsePolicy(text, file), file };
  return defaultPolicy();
}

export async function defaultPolicy(): Promise<Policy> {
  const file = join(packageRoot, 'workflows', 'policy.yml');
  return parsePolicy(await readFile(file, 'utf8'), file);
}

/** No policy lets what was not checked pass. */
const NOT_CHECKED_RULES = NOT_CHECKED.map((condition): Policy['rules'][number] => ({
  name: 'not-checked',
  when: { condition },
  // oxlint-disable-next-line unicorn/no-thenable -- `then` is the policy file's key, not a function.
  then: 'warn',
}));

/** Each fact that a rule matches, with that rule; the verdict; and what is needed to reproduce that verdict. */
export function applyPolicy(
  policy: Policy,
  facts: Fact[],
  project: Lineages,
): Pick<Proof, 'verdict' | 'grounds'> & { judged: JudgedFact[] } {
  const labelled = labelFacts(facts, project);
  const passes = (measured: MeasuredFact) =>
    (findMatchingRule(policy.rules, measured)?.then ?? 'pass') === 'pass';
  const needed = NOT_CHECKED_RULES.filter((rule) =>
    labelled.some((each) => each.condition === rule.when.condition && passes(each)),
  );
  const rules = [...policy.rules, ...needed];
  const judged = facts.flatMap((fact, at) => {
    const rule = labelled[at] && findMatchingRule(rules, labelled[at]);
    return rule ? [{ ...fact, rule: rule.name, verdict: rule.then }] : [];
  });
  return {
    verdict: worstVerdict(judged.map(({ verdict }) => verdict)),
    judged,
    grounds: { rules, facts: labelled },
  };
}

function labelFacts(facts: Fact[], { before, after }: Lineages): MeasuredFact[] {
  const personal = findPersonalColumns(after);
  return facts.map(({ condition, column, rows, node: own }) => {
    // A change cannot escape a rule by removing a label.
    const nodes = [own, ...[before, after].map(({ graph }) => graph.get(own?.id ?? ''))].filter(
      (node) => node !== undefined,
    );
    const all = (list: (node: Node) => string[]) => [...new Set(nodes.flatMap(list))];
    const isPersonal = (node: Node) =>
      (column ? [column] : after.getColumns(node)).some(
        (each) => personal(node, each) || isPii(columnLabels(node, each)),
      );
    return {
      condition,
      column,
      rows,
      names: all(({ name, relation }) => (relation ? [name, relation.name, shortName(relation)] : [name])),
      tags: all((node) => [...(node.tags ?? []), ...(columnLabels(node, column).tags ?? [])]),
      is_certified: nodes.some((node) => isCertified(node)),
      is_pii: nodes.some(isPersonal),
    };
  });
}

function columnLabels({ columns = [] }: Node, column = ''): Partial<Labels> {
  return columns.find(({ name }) => sameName(name, column)) ?? {};
}
