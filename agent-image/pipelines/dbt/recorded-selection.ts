import { replayable } from '../../../lib/dbt/selection.js';
import type { Job } from '../../job.js';
import type { Build } from '../pipeline.js';

/** With no selection at all, dbt would apply the project's default selector. */
const EVERYTHING = ['--select=fqn:*'];
/** dbt's errors for `state:`, `result:` and `source_status:` with no artifacts. */
const LACKS_STATE = /no comparison (manifest|run_results)|state comparison freshness results/i;

type Command = (flags: string[]) => Promise<Build>;

/** Runs dbt commands on what the failed run selected, as far as that can be repeated. */
export function recordedSelection(job: Job): (command: Command) => Promise<Build> {
  const { failure } = job.spec;
  const { select = [], exclude = [] } = replayable(failure);
  let flags = [...select.map((item) => `--select=${item}`), ...exclude.map((item) => `--exclude=${item}`)];
  if (flags.length === 0 && (failure.select?.length || failure.exclude?.length || failure.selector))
    flags = EVERYTHING;
  return async (command) => {
    const build = await command(flags);
    // Only dbt can resolve a selector in selectors.yml.
    if (flags === EVERYTHING || !LACKS_STATE.test(build.fatal?.error ?? '')) return build;
    const message = "The project's selector needs earlier dbt artifacts, so this run leaves it out";
    await job.report({ type: 'progress', message });
    flags = EVERYTHING;
    return command(flags);
  };
}
