// One change: build both sides on today's rows and on later ones, and grade midwatch's verdict by what differs.
import { join, posix } from 'node:path';
import { MAIN } from './copy/checkout.js';
import type { Copy, State } from './copy/copy.js';
import { loadRows } from './data/load-rows.js';
import { laterSteps } from './data/new-rows.js';
import { MUTATIONS } from './edits/mutations.js';
import { REWRITES } from './edits/rewrites.js';
import { type Differs, gradeChange } from './grades.js';
import type { Healthy } from './healthy.js';
import { CHANGE_BRANCH, type Subject } from './midwatch.js';
import { compare, describe } from './oracle/compare.js';
import { buildExpected, type Expected } from './oracle/expected.js';
import type { Code, Edit, EditKinds } from './project.js';
import type { ChangeResult } from './results.js';
import type { Kind } from './schedule.js';
import { shuffle } from './seeded.js';

export interface Change {
  edit: Edit;
  /** It was written to alter nothing. */
  isRewrite: boolean;
}

interface Comparison {
  rows: Differs;
  from: State;
  expected: Expected;
}

/** Every change that the code allows, by kind and in the seed's order. Two mutations take a turn for each rewrite. */
export function listChanges(code: Code, seed: number): Kind<Change>[] {
  const toKinds = (kinds: EditKinds, isRewrite: boolean) => {
    const listed = Object.entries(kinds).map(([name, list]) => ({
      name,
      candidates: shuffle(list(code), seed, name).map((edit) => ({ edit, isRewrite })),
    }));
    return shuffle(
      listed.filter(({ candidates }) => candidates.length > 0),
      seed,
      'changes',
    );
  };
  const [mutations, rewrites] = [toKinds(MUTATIONS, false), toKinds(REWRITES, true)];
  return Array.from({ length: Math.max(1, mutations.length) * Math.max(1, rewrites.length) }, (_, turn) =>
    [
      mutations[(2 * turn) % mutations.length],
      mutations[(2 * turn + 1) % mutations.length],
      rewrites[turn % rewrites.length],
    ].flatMap((kind) => kind ?? []),
  ).flat();
}

export class ChangeDrill {
  /** The descriptions of the changes that failed today's build. */
  readonly unbuilt = new Set<string>();

  private constructor(
    private readonly today: State,
    private readonly comparisons: Comparison[],
  ) {}

  static async prepare(copy: Copy, healthy: Healthy, seed: number, folder: string): Promise<ChangeDrill> {
    const { state: today, inputs, hasIncremental } = healthy;
    const later = await loadRows(copy, healthy, laterSteps(inputs, seed), join(folder, 'later'));
    const comparisons: Comparison[] = [];
    for (const [rows, from] of [
      ['today', today],
      ['later', later],
    ] as const) {
      for (const fullRefresh of hasIncremental ? [false, true] : [false]) {
        const state = join(folder, `expected-${rows}-${fullRefresh}`);
        const expected = await buildExpected(copy, { from, state, inputs, fullRefresh });
        if (expected.build.failures.length === 0) comparisons.push({ rows, from, expected });
      }
    }
    return new ChangeDrill(today, comparisons);
  }

  /** Returns nothing for a change that fails today's build or is not as `wanted`, or a mutation that alters nothing. */
  async run(
    copy: Copy,
    { edit, isRewrite }: Change,
    subject: Subject,
    wanted?: Differs,
  ): Promise<ChangeResult | undefined> {
    if (wanted && isRewrite !== (wanted === 'never')) return undefined;
    let differs: Differs = 'never';
    let problem: string | undefined;
    for (const [at, { rows, from, expected }] of this.comparisons.entries()) {
      await commitChange(copy, edit, from);
      const build = await copy.build(expected);
      if (at === 0 && build.failures.length > 0) {
        this.unbuilt.add(edit.description);
        return undefined;
      }
      const differences = await compare(copy, build, expected);
      if (differences.length === 0) continue;
      [differs, problem] = [rows, describe(differences)];
      break;
    }
    if ((differs === 'never' && !isRewrite) || (wanted && differs !== wanted)) return undefined;

    await proposeChange(copy, edit, this.today);
    const facts = {
      description: edit.description,
      differs,
      patch: await copy.checkout.git('diff', MAIN, CHANGE_BRANCH, '--'),
    };
    const reply = await subject.check(copy);
    if ('error' in reply) return { ...facts, grade: 'error', problem: reply.error };
    const { verdict, findings, unchecked } = reply.report;
    const said = [...findings.map(({ message }) => message), ...unchecked];
    return { ...facts, grade: gradeChange(differs, verdict), verdict, findings: [...new Set(said)], problem };
  }
}

/** Leaves the copy as midwatch finds it: on the base, with the change on a branch. */
export async function proposeChange(copy: Copy, edit: Edit, from: State): Promise<void> {
  await commitChange(copy, edit, from);
  await copy.checkout.switchTo(MAIN);
}

async function commitChange(copy: Copy, { files }: Edit, from: State): Promise<void> {
  await copy.restore(from);
  await copy.checkout.switchTo(CHANGE_BRANCH, MAIN);
  await copy.checkout.commit(`Update ${posix.parse(Object.keys(files)[0] ?? '').name}`, files);
}
