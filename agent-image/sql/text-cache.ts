/** In characters of source text. */
const CAPACITY = 500_000;

/** What was computed from the most recently used texts. */
export class TextCache<Value> {
  private readonly entries = new Map<string, { value: Value }>();
  private size = 0;

  get(variant: string, text: string, compute: () => Value): Value {
    const key = `${variant}:${text}`;
    const entry = this.entries.get(key) ?? { value: compute() };
    if (!this.entries.delete(key)) this.size += key.length;
    this.entries.set(key, entry);
    for (const oldest of this.entries.keys()) {
      if (this.size <= CAPACITY || oldest === key) break;
      this.entries.delete(oldest);
      this.size -= oldest.length;
    }
    return entry.value;
  }
}
