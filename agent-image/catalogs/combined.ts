import type { OutsideCatalog, OutsideReader } from './outside-catalog.js';

/** Asks them all. What one cannot know stays unknown, whatever another says. */
export function combined(...given: (OutsideCatalog | undefined)[]): OutsideCatalog | undefined {
  const catalogs = given.filter((catalog) => catalog !== undefined);
  if (catalogs.length < 2) return catalogs[0];
  return {
    async readersOf(tables, project) {
      const answers = await Promise.all(catalogs.map((catalog) => catalog.readersOf(tables, project)));
      return {
        readers: answers.map(({ readers }) => readers).reduce(merged),
        unknown: answers.flatMap(({ unknown }) => unknown),
        gaps: answers.flatMap(({ gaps = [] }) => gaps),
        labels: answers.flatMap(({ labels = [] }) => labels),
      };
    },
    async termsOf(names, tables) {
      const answers = await Promise.all(
        catalogs.flatMap((catalog) => catalog.termsOf?.(names, tables) ?? []),
      );
      return {
        terms: answers.flatMap(({ terms }) => terms),
        unknown: answers.flatMap(({ unknown }) => unknown),
      };
    },
  };
}

/** Catalogs differ on what to call a table, and on the case of its name. */
const keyOf = ({ name, kind }: OutsideReader) =>
  `${/^dataset$|(table|view)$/.test(kind) ? 'table' : kind} ${name.toLowerCase()}`;

function merged(known: OutsideReader[], more: OutsideReader[]): OutsideReader[] {
  const rest = new Set(more);
  const both = known.map((reader) => {
    const twin = [...rest].find((other) => keyOf(other) === keyOf(reader));
    if (!twin) return reader;
    rest.delete(twin);
    const union = (a: string[] = [], b: string[] = []) => [...new Set([...a, ...b])];
    return {
      ...reader,
      owners: union(reader.owners, twin.owners),
      tags: union(reader.tags, twin.tags),
      reads: [...reader.reads, ...twin.reads],
      queries: [...reader.queries, ...twin.queries],
      // A view is its definition, whoever else knows of it. A person may have run what only one has seen.
      isWhollyKnown: reader.isWhollyKnown && (reader.kind !== 'user' || twin.isWhollyKnown),
    };
  });
  return [...both, ...rest];
}
