import { z } from 'zod';

/**
 * From worst to best. `wrong`: it reads data that fails a test. `may_be_down`: it reads a view that fails.
 * `probably_stale`: a failed test is further upstream, which normally stops the run before it.
 * `stale`: a model that it needs did not build.
 */
export const EXPOSURE_STATES = ['wrong', 'may_be_down', 'probably_stale', 'stale'] as const;

/** A dashboard, or another declared use of the project's tables, that a failure affects. */
export const affectedExposureSchema = z.object({
  name: z.string(),
  /** Such as `dashboard` or `ml`. */
  type: z.string().optional(),
  owner: z.string().optional(),
  state: z.enum(EXPOSURE_STATES),
});
export type AffectedExposure = z.infer<typeof affectedExposureSchema>;

const MAX_EXPOSURES = 200;

/** Each once, in its worst state, and the worst first. */
export function mergeExposures(exposures: AffectedExposure[]): AffectedExposure[] {
  const rank = ({ state }: AffectedExposure) => EXPOSURE_STATES.indexOf(state);
  const merged = new Map<string, AffectedExposure>();
  for (const each of exposures.toSorted((a, b) => rank(a) - rank(b))) {
    const { type = each.type, owner = each.owner, state = each.state } = merged.get(each.name) ?? {};
    merged.set(each.name, { name: each.name, type, owner, state });
  }
  return [...merged.values()].slice(0, MAX_EXPOSURES);
}
