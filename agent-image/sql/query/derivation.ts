/** A column of one of the query's tables. `*` stands for the table's set of rows. */
export interface Ref {
  table: string;
  column: string;
}

export interface Derivation {
  /** The expression's tokens over the query's tables, with CTEs, subqueries and aliases written out. */
  pieces: (string | Ref)[];
  /** What else can change it: the joins, filters and groups that pick the rows it is computed from. */
  controls: Ref[];
  /** It is computed from several rows. */
  isAggregate: boolean;
  /** Part of it was not understood, so `controls` has every column and the rows of every table that the query reads. */
  isUnknown?: boolean;
  /** What was not understood in `pieces` themselves: each name that no table has, and ANYTHING for the rest. */
  unresolved?: string[];
}

/** Stands for code that may read any column. */
export const ANYTHING = '*';

/** Chains of CTEs can double an expression at each step. */
const MAX_PIECES = 200_000;

export const directRefs = ({ pieces }: Derivation): Ref[] =>
  pieces.filter((piece) => typeof piece !== 'string');

/** Within a trace, each column is one object. */
export const allDependencies = (derivation: Derivation): Ref[] => [
  ...new Set([...directRefs(derivation), ...derivation.controls]),
];

/** The expression in brackets, with each column as `read` writes it. */
export const writeSql = (pieces: Derivation['pieces'], read: (ref: Ref) => string): string =>
  `(${pieces.map((piece) => (typeof piece === 'string' ? piece : read(piece))).join(' ')})`;

export const plain = (...pieces: Derivation['pieces']): Derivation => ({
  pieces,
  controls: [],
  isAggregate: false,
});

export const unknown = (name = ANYTHING): Derivation => ({ ...plain(), isUnknown: true, unresolved: [name] });

/** Writes the parts one after another. */
export function joined(parts: (Derivation | string)[]): Derivation {
  const whole = plain();
  const controls = new Set<Ref>();
  for (const part of parts) {
    if (typeof part === 'string') {
      whole.pieces.push(part);
      continue;
    }
    for (const piece of part.pieces) whole.pieces.push(piece);
    if (whole.pieces.length > MAX_PIECES) throw new RangeError('The expression is too long to trace.');
    for (const ref of part.controls) controls.add(ref);
    whole.isAggregate ||= part.isAggregate;
    if (part.isUnknown) whole.isUnknown = true;
    if (part.unresolved) whole.unresolved = [...new Set([...(whole.unresolved ?? []), ...part.unresolved])];
  }
  return { ...whole, controls: [...controls] };
}

export const separated = (separator: string, parts: Derivation[]): Derivation =>
  joined(parts.flatMap((part) => [separator, part]).slice(1));

export const bracketed = (part: Derivation) => (part.pieces.length > 1 ? joined(['(', part, ')']) : part);

/** Joined to another derivation, it makes that one depend on the parts without being computed from them. */
export function asControl(...parts: (Derivation | undefined)[]): Derivation {
  const controls = [...new Set(parts.flatMap((part) => (part ? allDependencies(part) : [])))];
  return { ...plain(), controls, ...(parts.some((part) => part?.isUnknown) && { isUnknown: true }) };
}
