import { join } from 'node:path';
import { UsageError } from '../../lib/util/errors.js';
import { clip, count } from '../../lib/util/text.js';
import { ChangeDrill, listChanges, proposeChange } from './change-drill.js';
import { Copy, SlowBuild } from './copy/copy.js';
import type { Original } from './copy/original.js';
import { describeFaults } from './faults/fault.js';
import { FaultDrill } from './faults/fault-drill.js';
import { listFaults } from './faults/list-faults.js';
import type { Differs } from './grades.js';
import { buildHealthy, type Healthy } from './healthy.js';
import type { Subject } from './midwatch.js';
import type { Case, Results } from './results.js';
import { allEnded, findCase, runCases, toCase } from './schedule.js';

/** A build is stopped once it has taken both this long, and so many times as long as the healthy project's. */
const SLOW_BUILD = { seconds: 60, times: 10 };
const MAX_LIST_LENGTH = 300;

export interface Plan {
  original: Original;
  seed: number;
  /** An empty folder for all of the drill's files. */
  folder: string;
  /** How many cases run at once. */
  jobs: number;
  signal: AbortSignal;
  say: (message: string) => void;
}

export type Findings = Pick<Results, 'faults' | 'changes' | 'notes'>;

/** The copies of one project, and its cases. */
export class Drill {
  private constructor(
    private readonly plan: Plan,
    private readonly copies: [Copy, ...Copy[]],
    private readonly healthy: Healthy,
  ) {}

  static async open(plan: Plan): Promise<Drill> {
    const { original, folder, jobs, signal, say } = plan;
    say(
      `Building a copy of ${original.spec.pipeline.id} at ${original.commit.slice(0, 7)}, with seed ${plan.seed}`,
    );
    const open = (at: number) => Copy.open(original, folder, join(folder, `copy-${at + 1}`), signal);
    const copies: [Copy, ...Copy[]] = [await open(0)];
    try {
      while (copies.length < jobs) copies.push(await open(copies.length));
      const started = Date.now();
      const healthy = await buildHealthy(copies[0], original, folder);
      const seconds = Math.ceil((Date.now() - started) / 1000);
      for (const copy of copies) copy.maxSeconds = Math.max(SLOW_BUILD.seconds, SLOW_BUILD.times * seconds);
      return new Drill(plan, copies, healthy);
    } catch (error) {
      await closeAll(copies);
      throw error;
    }
  }

  /** How the copy differs from production. */
  get notes(): string[] {
    return this.healthy.notes;
  }

  /** Adds each result to `findings` as it comes, so that an interrupted drill keeps them. */
  async run(
    subject: Subject,
    { differs, ...counts }: { faults: number; changes: number; differs?: Differs },
    findings: Findings,
  ): Promise<void> {
    const { copies: workers, plan, healthy } = this;
    const [first, second = first] = workers;
    plan.say(
      `Making up new rows for ${count(healthy.inputs.length, 'input table')}, and building the right tables`,
    );
    const preparing = counts.faults > 0 ? this.prepareFaults(first) : undefined;
    if (second === first) await preparing;
    const [faults, changes] = await allEnded([
      preparing,
      counts.changes > 0 ? this.prepareChanges(second) : undefined,
    ]);

    const collect =
      <Result extends Case & { grade: string; description: string }>(
        noun: string,
        list: Result[],
        total: number,
      ) =>
      (result: Result) =>
        plan.say(
          `${noun} ${list.push(result)} of ${total}: ${result.grade.replace('_', ' ')}, ${result.id}: ${result.description}`,
        );
    if (faults)
      await runCases({
        workers,
        kinds: await listFaults(healthy, first.checkout, plan.seed),
        count: counts.faults,
        run: (copy, candidate) => faults.run(copy, candidate, subject).catch(skipIfSlow),
        onResult: collect('Fault', findings.faults, counts.faults),
      });
    if (changes)
      await runCases({
        workers,
        kinds: listChanges(healthy.code, plan.seed),
        count: counts.changes,
        run: (copy, candidate) => changes.run(copy, candidate, subject, differs).catch(skipIfSlow),
        onResult: collect('Change', findings.changes, counts.changes),
      });

    findings.notes.push(
      ...describeSkipped('fault', 'that the warehouse would not stage', faults?.unstaged),
      ...describeSkipped('change', "that failed today's build", changes?.unbuilt),
    );
    if (healthy.inputs.length === 0)
      findings.notes.push(
        'The project reads no source table or seed with rows, so there were no upstream faults and no later rows.',
      );
    for (const [noun, list, total] of [
      ['fault', findings.faults, counts.faults],
      ['change', findings.changes, counts.changes],
    ] as const) {
      if (list.length < total)
        findings.notes.push(
          `The project has only ${count(list.length, noun)} to try, of the ${total} asked for.`,
        );
    }
  }

  async runOne(id: string, subject: Subject, findings: Findings): Promise<void> {
    const { copy, faults, change } = await this.find(id);
    const faultDrill = faults && (await this.prepareFaults(copy));
    const changeDrill = change && (await this.prepareChanges(copy));
    const started = Date.now();
    const fault = faults && (await faultDrill?.run(copy, faults, subject));
    const judged = change && (await changeDrill?.run(copy, change, subject));
    if (fault) findings.faults.push(toCase(id, started, fault));
    else if (judged) findings.changes.push(toCase(id, started, judged));
    else throw unusable(id);
  }

  /** Leaves a case as midwatch would find it. */
  async stage(id: string): Promise<{ copy: Copy; command: 'fix' | 'check'; description: string }> {
    const { copy, faults = [], change } = await this.find(id);
    if (change) {
      await proposeChange(copy, change.edit, this.healthy.state);
      return { copy, command: 'check', description: change.edit.description };
    }
    if (!(await (await this.prepareFaults(copy)).fail(copy, faults))) throw unusable(id);
    return { copy, command: 'fix', description: describeFaults(faults) };
  }

  close(): Promise<void> {
    return closeAll(this.copies);
  }

  private async find(id: string) {
    const {
      copies: [copy],
      healthy,
      plan,
    } = this;
    const faults = findCase(await listFaults(healthy, copy.checkout, plan.seed), id);
    const change = faults ? undefined : findCase(listChanges(healthy.code, plan.seed), id);
    if (faults || change) return { copy, faults, change };
    throw new UsageError(
      `--case "${id}" is not a case of this project. Give an id that a drill of this commit printed, such as typo.3.`,
    );
  }

  private prepareFaults(copy: Copy): Promise<FaultDrill> {
    return FaultDrill.prepare(copy, this.healthy, this.plan.seed, this.plan.folder);
  }

  private prepareChanges(copy: Copy): Promise<ChangeDrill> {
    return ChangeDrill.prepare(copy, this.healthy, this.plan.seed, this.plan.folder);
  }
}

async function closeAll(copies: Copy[]): Promise<void> {
  await Promise.all(copies.map((copy) => copy.close()));
}

function describeSkipped(noun: string, reason: string, descriptions = new Set<string>()): string[] {
  if (descriptions.size === 0) return [];
  const list = clip([...descriptions].sort().join('; '), MAX_LIST_LENGTH);
  return [`Skipped ${count(descriptions.size, noun)} ${reason}: ${list}`];
}

function unusable(id: string): UsageError {
  return new UsageError(
    `--case ${id} cannot be applied or has no effect, so a drill skips it. Check --seed.`,
  );
}

function skipIfSlow(error: unknown): undefined {
  if (error instanceof SlowBuild) return undefined;
  throw error;
}
