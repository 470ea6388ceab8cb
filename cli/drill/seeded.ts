import { createHash } from 'node:crypto';

/** The same seed, label and list always give the same order. */
export function shuffle<T>(items: readonly T[], seed: number, label: string): T[] {
  return items
    .map((item, at) => ({ item, rank: createHash('sha256').update(`${seed} ${label} ${at}`).digest('hex') }))
    .sort((a, b) => (a.rank < b.rank ? -1 : 1))
    .map(({ item }) => item);
}
