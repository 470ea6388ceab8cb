import type { Side } from '../../sandbox/warehouse.js';
import { canMean, type Relation } from '../../sql/names.js';
import type { Statement } from '../../sql/statements/index.js';
import { is, toIdentifier } from '../../sql/tokens.js';

/** The names that statements wrote on the way from production to each side, so that only those tables need comparing. */
export class WriteLog {
  /** For each side, the dotted names by their last part. */
  private readonly sides = new Map<Side, Map<string, string[][]>>();
  /** Until a statement changes that, an unqualified name is in the schema `main`. */
  private hasSearchPath = false;

  /** Any name in a statement of an unknown kind counts as written. */
  add({ kind, tokens, writes }: Statement): void {
    this.hasSearchPath ||=
      is(tokens[0], 'use') ||
      (is(tokens[0], 'set') && tokens.some((token) => is(token, 'search_path', 'schema')));
    const targets = writes
      .filter(({ isTemporary }) => !isTemporary)
      .flatMap(({ parts, renamedTo }) => [
        parts,
        ...(renamedTo ? [parts.with(-1, renamedTo.parts.at(-1) ?? '')] : []),
      ])
      .map((parts) => (parts.length === 1 && !this.hasSearchPath ? ['main', ...parts] : parts));
    const named = kind === 'other' ? tokens.map((token) => [toIdentifier(token) ?? '']) : [];
    const written = this.sides.get('sandbox') ?? new Map<string, string[][]>();
    this.sides.set('sandbox', written);
    for (const parts of [...targets, ...named]) {
      const last = parts.at(-1) ?? '';
      const known = written.get(last) ?? [];
      if (!known.some((other) => String(other) === String(parts))) written.set(last, [...known, parts]);
    }
  }

  has(side: Side, relation: Relation): boolean {
    const names = this.sides.get(side)?.get(relation.name.toLowerCase()) ?? [];
    return names.some((parts) => canMean(parts, relation));
  }

  /** In lower case: the last part of each name that any side has written. */
  names(): Set<string> {
    return new Set([...this.sides.values()].flatMap((written) => [...written.keys()]));
  }

  copySide(from: Side, to: Side): void {
    this.sides.set(to, new Map(this.sides.get(from)));
  }
}
