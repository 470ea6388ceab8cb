import { maskErrorValues } from '../../lib/row-values.js';
import { createRedactor, extractSecretFields, mapStrings } from '../../lib/util/secrets.js';
import { clip } from '../../lib/util/text.js';
import { type Config, findPipelineEntry } from '../config/config.js';
import type { Trigger } from '../incidents/trigger.js';

const MAX_NAME_LENGTH = 500;
const MAX_ERROR_LENGTH = 4000;
/** Far more is redacted than is kept, so that no secret is truncated before it is matched. */
const MAX_REDACTED_LENGTH = 50_000;
/** Each costs a pass over every text. */
const MAX_SECRET_VARIABLES = 100;

/** Redacts every text that a sender wrote, before anything stores or shows it. */
export function sanitizeTrigger(config: Config, trigger: Trigger): Trigger {
  const { pipeline_id, error, failures, passed, invocation, conclusion, alert, revert, key } = trigger;
  // An error may quote a variable's value without its name.
  const { rest: vars, secrets } = extractSecretFields(invocation.vars);
  const redact = createRedactor(process.env, secrets.slice(0, MAX_SECRET_VARIABLES));
  const redactStart = (text: string) => redact(text.slice(0, MAX_REDACTED_LENGTH));
  const toName = (text: string) => clip(text.replace(/\p{Cc}/gu, ' ').trim(), MAX_NAME_LENGTH);

  const id = toName(pipeline_id);
  const entry = findPipelineEntry(config, id);
  const cleanError = (text?: string) =>
    text && maskErrorValues(clip(redactStart(text), MAX_ERROR_LENGTH), entry?.row_values);
  return {
    ...trigger,
    ...mapStrings({ key, passed, conclusion, alert, revert, invocation: { ...invocation, vars } }, redact),
    pipeline_id: entry?.id.toLowerCase() === id.toLowerCase() ? id : toName(redactStart(pipeline_id)),
    error: cleanError(error),
    failures: failures.map((failure) => ({
      ...failure,
      node: toName(redactStart(failure.node)),
      error: cleanError(failure.error),
      upstream: failure.upstream?.map(redact),
    })),
  };
}
