// The exposures that a failure affects, from the manifest's lineage, before any Job has run.
import { z } from 'zod';
import type { AffectedExposure } from '../../lib/contracts/exposures.js';
import { isSource, lenient, PASSED } from '../../lib/dbt/artifacts.js';
import { findAncestors, type ParentMap } from './dbt-lineage.js';

const MAX_EXPOSURES = 200;

const text = lenient(z.string().min(1).max(200));
/** By id, as in manifest.json. */
export const exposuresSchema = z.record(
  z.string(),
  z.object({ type: text, owner: lenient(z.object({ name: text, email: text })) }),
);

interface Run {
  args?: { which?: string };
  results: { unique_id: string; status: string }[];
  parent_map?: ParentMap;
  exposures?: z.output<typeof exposuresSchema>;
}

const isExposure = (id: string) => id.startsWith('exposure.');
const isTest = (id: string) => /^(unit_)?test\./.test(id);

/** What a failed node says something about: a test's tables, or the node itself. */
const findSubjects = (id: string, parents: ParentMap) =>
  isTest(id) ? findAncestors([id], parents, parents[id]?.length) : [id];

/** Returns a function that gives the exposures of one failed node. */
export function traceExposures({ args, results, parent_map: parents = {}, exposures = {} }: Run) {
  const built = new Set(
    results.flatMap(({ unique_id, status }) => (PASSED.includes(status) ? unique_id : [])),
  );
  // `dbt test` comes after the models have run, so nothing was held back.
  const isBuilt = (id: string) => args?.which === 'test' || built.has(id);
  const fresh = Object.fromEntries(Object.entries(parents).filter(([id]) => isExposure(id) || isBuilt(id)));
  const traced = Object.keys(parents)
    .filter(isExposure)
    .slice(0, MAX_EXPOSURES)
    .map((id) => ({
      id,
      upstream: new Set(findAncestors([id], parents)),
      reads: new Set(findAncestors([id], fresh)),
    }));

  return (failed: string, status: string): AffectedExposure[] | undefined => {
    const subjects = findSubjects(failed, parents);
    // A unit test stops its model from being built, and a test that could not run says nothing about the data.
    const isDataTest = failed.startsWith('test.');
    const found = traced.flatMap(({ id, upstream, reads }): AffectedExposure | [] => {
      if (!subjects.some((subject) => upstream.has(subject))) return [];
      const isWrong = isDataTest && status === 'fail' && subjects.some((subject) => reads.has(subject));
      const isUnsure = isDataTest || (isSource(failed) && status !== 'error');
      const { type, owner } = exposures[id] ?? {};
      const name = id.split('.').slice(2).join('.');
      return {
        name,
        type,
        owner: owner?.email ?? owner?.name,
        state: isWrong ? 'wrong' : isUnsure ? 'probably_stale' : 'stale',
      };
    });
    // The lineage may be partial, so none here does not mean that there is none.
    return found.length > 0 ? found : undefined;
  };
}

/** The nodes on the paths from these failures to an exposure, the exposures included. */
export function findPathsToExposures(failed: string[], parents: ParentMap): string[] {
  const children: ParentMap = Object.create(null);
  for (const [id, own] of Object.entries(parents))
    for (const parent of own) (children[parent] ??= []).push(id);
  const subjects = failed.flatMap((id) => findSubjects(id, parents));
  const below = findAncestors(subjects, children);
  const exposures = below.filter(isExposure).slice(0, MAX_EXPOSURES);
  const above = new Set([...exposures, ...findAncestors(exposures, parents)]);
  return below.filter((id) => above.has(id));
}
