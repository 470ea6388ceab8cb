// The night's other failures: those that do not share the cause of the one being repaired.
import { clip, count } from '../../lib/util/text.js';
import type { Conclusion } from '../agent/task.js';
import { type Fault, faultName, isFailedAssertion, listRealFaults } from '../pipelines/pipeline.js';
import { findSuspectCommits } from '../proof/breaking-commit.js';
import { findCause } from './causes/find-cause.js';
import { rowsCause } from './causes/rows-cause.js';
import type { RepairTask } from './repair-task.js';

/** Each costs some queries. The rest are named with no cause. */
const MAX_DIAGNOSED = 5;

/** By the name of what failed. The sandbox must hold the base's build. */
export async function findOtherCauses(repairTask: RepairTask): Promise<Map<string, string>> {
  const { workspace, build, diagnosis } = repairTask;
  const causes = new Map<string, string>();
  for (const { node: name } of diagnosis.extent?.others.slice(0, MAX_DIAGNOSED) ?? []) {
    const fault = listRealFaults(build).find((each) => faultName(each) === name);
    if (!fault) continue;
    const context = await repairTask.loadContext(workspace.base, build, fault);
    const cause = await findCause(context);
    // Only the first failure is built again without each commit, so rows alone may not be the whole cause of this one.
    const [untried] =
      cause && isFailedAssertion(fault) ? await findSuspectCommits(workspace, build, fault) : [];
    if (cause && untried) cause.root_cause += ` Whether a recent commit plays a part was not checked.`;
    causes.set(
      name,
      cause?.root_cause ?? `Its cause is not established. It fails with: ${clip(context.error.summary, 200)}`,
    );
  }
  return causes;
}

/** Tests of one model are taken to share a cause, but each may have its own. The sandbox must hold the base's build. */
export async function explainRelatedTests(repairTask: RepairTask): Promise<void> {
  const { workspace, build, fault: main, diagnosis } = repairTask;
  const titles = new Set([diagnosis.title]);
  const isRelated = (fault: Fault) =>
    fault.node !== main.node && diagnosis.extent?.covers.includes(faultName(fault));
  for (const fault of listRealFaults(build)
    .filter(isFailedAssertion)
    .filter(isRelated)
    .slice(0, MAX_DIAGNOSED)) {
    const context = await repairTask.loadContext(workspace.base, build, fault);
    // A commit that ends the first failure has ended this one too.
    const cause =
      isFailedAssertion(main) && !(await context.findBreakingCommit()) && (await rowsCause(context));
    if (!cause || titles.has(cause.title)) continue;
    titles.add(cause.title);
    await context.learn(cause);
  }
}

/** Adds each failure that is left to the root cause, so that no reader takes the night for mended. */
export function withOtherCauses(conclusion: Conclusion, causes: Map<string, string>): Conclusion {
  const { diagnosis, outcome } = conclusion;
  const left = diagnosis.extent?.others.map(({ node }) => node) ?? [];
  const done = outcome === 'pull_request' ? 'This patch does not fix it.' : 'This run did not fix it.';
  const sentences = left.flatMap((name) => {
    const cause = causes.get(name);
    if (cause === undefined) return [];
    // Two failures with nothing else in common can still have one origin.
    if (diagnosis.root_cause.includes(cause)) return `${name} fails for the same reason.`;
    return `Separately, ${name} fails. ${cause.replace(/[^.]$/, '$&.')} ${done}`;
  });
  const rest = left.filter((name) => !causes.has(name));
  if (rest.length > 0)
    sentences.push(
      `${count(rest.length, 'more failure')}, not diagnosed or fixed: ${clip(rest.join(', '), 300)}.`,
    );
  const root_cause = [diagnosis.root_cause, ...sentences].join('\n\n');
  return { ...conclusion, diagnosis: { ...diagnosis, root_cause } };
}
