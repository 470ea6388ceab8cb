export type ParentMap = Record<string, string[]>;

/** Nearest first. */
export function findAncestors(ids: string[], parents: ParentMap, limit = Infinity): string[] {
  const found = new Set(ids);
  const own = found.size;
  for (const id of found) {
    for (const parent of (Object.hasOwn(parents, id) && parents[id]) || []) {
      if (found.size - own >= limit) return [...found].slice(own);
      found.add(parent);
    }
  }
  return [...found].slice(own);
}
