/** The items of `after` that are not in `before`. An extra copy counts as added. */
export function added<T>(before: T[], after: T[], toKey: (item: T) => string = String): T[] {
  const left = new Map<string, number>();
  for (const key of before.map(toKey)) left.set(key, (left.get(key) ?? 0) + 1);
  return after.filter((item) => {
    const copies = left.get(toKey(item)) ?? 0;
    left.set(toKey(item), copies - 1);
    return copies <= 0;
  });
}
