import type { Failure } from '../contracts/run-spec.js';
import { clip } from '../util/text.js';

/** These methods compare with the artifacts of an earlier dbt run, which midwatch does not have. */
const NEEDS_STATE = /^@?(\d*\+)?(state|result|source_status)(\.[\w.]*)?:/;
const needsState = (criterion: string) => NEEDS_STATE.test(criterion);

type Selection = Pick<Failure, 'select' | 'exclude'>;

/** As dbt reads it: spaces make a union, and commas an intersection. */
function parseUnion(items: string[] = []): string[][] {
  return items.flatMap((item) => item.split(' ').filter(Boolean)).map((term) => term.split(','));
}

function findStatefulCriteria({ select = [], exclude = [] }: Selection): string[] {
  const criteria = parseUnion([...select, ...exclude]).flat();
  return [...new Set(criteria.filter(needsState))];
}

/** The selection without what needs state. It selects all that the original did, and perhaps more. */
export function toReplayableSelection(selection: Selection): Selection {
  if (findStatefulCriteria(selection).length === 0)
    return { select: selection.select, exclude: selection.exclude };
  const select = parseUnion(selection.select).map((term) => term.filter((each) => !needsState(each)));
  const exclude = parseUnion(selection.exclude).filter((term) => !term.some(needsState));
  const format = (terms: string[][]) => (terms.length > 0 ? terms.map((term) => term.join()) : undefined);
  const isEverything = select.some((term) => term.length === 0);
  return { select: isEverything ? undefined : format(select), exclude: format(exclude) };
}

/** Caveats for a selection that a run cannot repeat. */
export function selectionCaveats({ selector, ...selection }: Failure): string[] {
  if (selector) return [`The failed run used the selector "${clip(selector, 200)}", which this run did not.`];
  const dropped = findStatefulCriteria(selection);
  if (dropped.length === 0) return [];
  return [
    `The failed run's selection used ${clip(dropped.join(' and '), 200)}, which this run left out: it has no earlier dbt artifacts to compare with. It may have built models that the failed run did not.`,
  ];
}
