import { count } from '../../../lib/util/text.js';
import type { FormResult } from '../../../lib/warehouses/forms.js';
import { type CheckResults, type Deployment, fail, failure, ok, skip, warn } from '../check.js';

const REJECTED =
  'If the error is about a privilege, grant it. Otherwise report it as a bug in midwatch, with this statement.';
const UNAVAILABLE = 'Grant or enable it if you can. Until then, runs list what it would give as not checked.';
const NO_WAREHOUSE = 'Give a pipeline in midwatch.json a "warehouse", or a local "repo" with a dbt profile.';

/** Once for each database, since hundreds of pipelines may share one, and statements cost money. */
export async function* checkLive({ pipelines, live }: Deployment): CheckResults {
  if (!live) return;
  const done = new Set<string>();
  const unknown: string[] = [];
  for (const pipeline of new Map(pipelines.map((each) => [each.id, each])).values()) {
    if (live.signal.aborted) return;
    const target = await live.findTarget(pipeline).catch(failure(pipeline.id, NO_WAREHOUSE));
    if (!target) unknown.push(pipeline.id);
    else if ('status' in target) yield target;
    else if (!done.has(target.name)) {
      done.add(target.name);
      live.say(`Running each form of statement on ${target.name}`);
      yield* reportForms(target.name, target.run(live.signal));
    }
  }
  if (done.size === 0) yield fail('No warehouse was found, so no statement ran.', NO_WAREHOUSE);
  else if (unknown.length > 0)
    yield skip(
      `Not run for ${count(unknown.length, 'pipeline')} with no "warehouse", such as ${unknown[0]}.`,
    );
}

/** A line for each statement that failed, then the totals. */
export async function* reportForms(subject: string, results: AsyncIterable<FormResult>): CheckResults {
  let [forms, passed, sent] = [0, 0, 0];
  try {
    for await (const { form, statements, problems } of results) {
      forms++;
      sent += statements;
      if (problems.length === 0) passed++;
      for (const { statement, error, isUnavailable } of problems) {
        const message = `${subject}, ${form}: ${error}`;
        yield { ...(isUnavailable ? warn(message, UNAVAILABLE) : fail(message, REJECTED)), form, statement };
      }
    }
  } catch (error) {
    const nextStep = 'Run `midwatch doctor --live` again, once any other failure here is corrected.';
    return yield failure(`${subject}: stopped after ${count(forms, 'form')}`, nextStep)(error);
  }
  if (passed > 0)
    yield ok(`${subject}: ${passed} of ${count(forms, 'form')} passed, in ${count(sent, 'statement')}.`);
}
