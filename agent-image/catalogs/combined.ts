import type { OutsideCatalog, OutsideReader } from './outside-catalog.js';

/** Queries every catalog. A gap in one stays a gap, whatever the others return. */
export function combineCatalogs(...given: (OutsideCatalog | undefined)[]): OutsideCatalog | undefined {
  const catalogs = given.filter((catalog) => catalog !== undefined);
  if (catalogs.length < 2) return catalogs[0];
  return {
    async findReaders(tables, project) {
      const answers = await Promise.all(catalogs.map((catalog) => catalog.findReaders(tables, project)));
      return {
        readers: answers.map(({ readers }) => readers).reduce(mergeReaders),
        unknown: answers.flatMap(({ unknown }) => unknown),
        gaps: answers.flatMap(({ gaps = [] }) => gaps),
        labels: answers.flatMap(({ labels = [] }) => labels),
      };
    },
    async findTerms(names, tables) {
      const answers = await Promise.all(
        catalogs.flatMap((catalog) => catalog.findTerms?.(names, tables) ?? []),
      );
      return {
        terms: answers.flatMap(({ terms }) => terms),
        unknown: answers.flatMap(({ unknown }) => unknown),
      };
    },
  };
}

/** Catalogs differ on what to call a table, and on the case of its name. */
const readerKey = ({ name, kind }: OutsideReader) =>
  `${/^dataset$|(table|view)$/.test(kind) ? 'table' : kind} ${name.toLowerCase()}`;

function mergeReaders(known: OutsideReader[], more: OutsideReader[]): OutsideReader[] {
  const rest = new Set(more);
  const both = known.map((reader) => {
    const duplicate = [...rest].find((other) => readerKey(other) === readerKey(reader));
    if (!duplicate) return reader;
    rest.delete(duplicate);
    const union = (a: string[] = [], b: string[] = []) => [...new Set([...a, ...b])];
    return {
      ...reader,
      owners: union(reader.owners, duplicate.owners),
      tags: union(reader.tags, duplicate.tags),
      reads: [...reader.reads, ...duplicate.reads],
      queries: [...reader.queries, ...duplicate.queries],
      // A view is fully described by its definition. A user may have run queries that only one catalog recorded.
      isWhollyKnown: reader.isWhollyKnown && (reader.kind !== 'user' || duplicate.isWhollyKnown),
    };
  });
  return [...both, ...rest];
}
