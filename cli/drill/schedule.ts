// Which cases run, and on which copy.
import { inTurns } from '../../lib/util/turns.js';
import type { Case } from './results.js';

/** A kind gives up its turn after so many candidates that were not usable. */
const TRIES_PER_TURN = 3;

export interface Kind<Candidate> {
  name: string;
  /** In the order in which they are tried. */
  candidates: Candidate[];
}

interface Schedule<Worker, Candidate, Result> {
  workers: Worker[];
  /** They take turns in this order. A kind may be listed twice. */
  kinds: Kind<Candidate>[];
  count: number;
  /** Returns nothing for a candidate that is not usable, such as a fault with no effect. */
  run: (worker: Worker, candidate: Candidate) => Promise<Result | undefined>;
  onResult: (result: Case & Result) => void;
}

/** Runs until `count` candidates were usable, or none is left. Which those are does not depend on the workers' speed. */
export async function runCases<Worker, Candidate, Result>({
  workers,
  kinds,
  count,
  run,
  onResult,
}: Schedule<Worker, Candidate, Result>): Promise<void> {
  const queues = new Map(kinds.map((kind) => [kind, { next: 0, inTurn: inTurns() }]));
  const hasMore = () => [...queues].some(([kind, { next }]) => next < kind.candidates.length);
  let [turns, claimed] = [0, 0];

  async function takeTurn(worker: Worker, kind: Kind<Candidate>, queue: { next: number }): Promise<boolean> {
    for (const candidate of kind.candidates.slice(queue.next, queue.next + TRIES_PER_TURN)) {
      const [id, started] = [caseId(kind, queue.next++), Date.now()];
      const result = await run(worker, candidate);
      if (!result) continue;
      onResult(toCase(id, started, result));
      return true;
    }
    return false;
  }

  async function work(worker: Worker): Promise<void> {
    while (claimed < count && hasMore()) {
      const kind = kinds[turns++ % kinds.length];
      const queue = kind && queues.get(kind);
      if (!kind || !queue) return;
      claimed++;
      if (!(await queue.inTurn(() => takeTurn(worker, kind, queue)))) claimed--;
    }
  }
  const stopOthers = (error: unknown) => {
    claimed = Infinity;
    throw error;
  };
  await allEnded(workers.map((worker) => work(worker).catch(stopOthers)));
}

/** As `Promise.all`, but it fails only once all have ended, so that none still writes to a folder being deleted. */
export async function allEnded<T extends unknown[] | []>(work: T) {
  await Promise.allSettled(work);
  return Promise.all(work);
}

function caseId({ name }: Kind<unknown>, index: number): string {
  return `${name}.${index + 1}`;
}

export function findCase<Candidate>(kinds: Kind<Candidate>[], id: string): Candidate | undefined {
  return kinds.flatMap((kind) => kind.candidates.filter((_, at) => caseId(kind, at) === id))[0];
}

export function toCase<Result>(id: string, started: number, result: Result): Case & Result {
  return {
    id,
    kind: id.replace(/\.\d+$/, ''),
    ...result,
    seconds: Math.round((Date.now() - started) / 100) / 10,
  };
}
