import { z } from 'zod';
import type { Drift } from '../../../lib/contracts/proof.js';
import { clip } from '../../../lib/util/text.js';
import { loadGlossary, termKey } from '../../catalogs/glossary.js';
import type { Node } from '../../pipelines/graph.js';
import { sameName, sameRelation } from '../../sql/names.js';
import type { Fact, MeasuredChange } from '../evidence.js';
import type { Origin } from '../origins/origins.js';

const MAX_QUOTED = 300;
const namesSchema = z.union([z.string().transform((name) => [name]), z.array(z.string())]).catch([]);

const tidy = (text = '') => text.replace(/\s+/g, ' ').trim();
const quote = (text: string) => `"${clip(tidy(text), MAX_QUOTED)}"`;

/** Finds edited definitions, and changed formulas whose definition was not updated. */
export async function findMeaningDrift(measured: MeasuredChange, origins: Origin[]) {
  const { workspace, effects, isRepair, before, revision } = measured;
  const { repository, base, catalog } = workspace;
  const [old, now] = [await loadGlossary(repository, base), await loadGlossary(repository, revision)];
  const edited = [...new Set([...old.terms.keys(), ...now.terms.keys()])].filter(
    (key) => tidy(old.terms.get(key)?.definition) !== tidy(now.terms.get(key)?.definition),
  );
  // A repair's changes are compared with the last good values, which the definitions describe.
  const altered = isRepair ? [] : effects.filter(({ columns }) => columns.length > 0);
  const termName = (key: string) => (now.terms.get(key) ?? old.terms.get(key))?.name ?? key;
  const needsCatalog = edited.length + altered.length > 0;
  const tables = altered.flatMap(({ node }) => node.relation ?? []);
  const answer = needsCatalog ? await catalog?.findTerms?.(edited.map(termName), tables) : undefined;
  const { terms = [], unknown = [] } = answer ?? {};
  const published = new Map(terms.map((term) => [termKey(term.name), term]));
  const result = { drift: [] as Drift[], facts: [] as Fact[], unchecked: [...unknown, ...now.problems] };
  for (const line of unknown) result.facts.push({ condition: 'catalog_gap', message: line });
  const note = (condition: Fact['condition'], message: string, node?: Node, column?: string) => {
    result.drift.push({ kind: 'meaning', model: node?.name, column, message });
    result.facts.push({ condition, node, column, message });
  };

  for (const key of edited) {
    const [current, proposed] = [published.get(key) ?? old.terms.get(key), now.terms.get(key)];
    if (!current || tidy(current.definition) === tidy(proposed?.definition)) continue;
    const was = `${published.has(key) ? 'The catalog' : 'The base'} has ${quote(current.definition)}`;
    const absence = now.problems.length > 0 ? 'can no longer be read' : 'is removed';
    const what = proposed ? `is redefined as ${quote(proposed.definition)}` : absence;
    note('redefined_term', `The term ${termName(key)} ${what}. ${was}.`);
  }

  for (const { node, columns } of altered) {
    for (const column of columns) {
      const [was, labels] = [before.graph.get(node.id), node].map((each) =>
        each?.columns?.find(({ name }) => sameName(name, column)),
      );
      const linked = terms.filter((term) =>
        term.columns.some((each) => sameRelation(each.table, node.relation) && sameName(each.column, column)),
      );
      const keys = [
        ...[was, labels].flatMap((each) => namesSchema.parse(each?.meta.term)),
        ...linked.map(({ name }) => name),
        column,
      ].map(termKey);
      const key = keys.find((each) => published.has(each) || old.terms.has(each));
      const term = key && (published.get(key) ?? old.terms.get(key));
      const isOwn = origins.some((origin) => origin.node === node && origin.column === column);
      const description =
        isOwn && tidy(was?.description) === tidy(labels?.description) && labels?.description;
      const unchanged = term
        ? !edited.includes(key) && `the term ${term.name} still means ${quote(term.definition)}`
        : description && `its description still says ${quote(description)}`;
      if (!unchanged) continue;
      const message = `${node.name}.${column} is computed in a new way, and ${unchanged}.`;
      note('unstated_redefinition', message, node, column);
    }
  }
  return result;
}
