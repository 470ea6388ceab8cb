/** The items of `after` that `before` does not account for. A second copy counts as added. */
export function added<T>(before: T[], after: T[], keyOf: (item: T) => string = String): T[] {
  const left = new Map<string, number>();
  for (const key of before.map(keyOf)) left.set(key, (left.get(key) ?? 0) + 1);
  return after.filter((item) => {
    const copies = left.get(keyOf(item)) ?? 0;
    left.set(keyOf(item), copies - 1);
    return copies <= 0;
  });
}
