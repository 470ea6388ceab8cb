import type { RunEvent } from '../../lib/contracts/run-report.js';
import { redactAll } from '../../lib/util/secrets.js';

/** Where an event can quote an error or a row. Names stay: a weak password may equal a branch's or a table's. */
const PROSE =
  /^(message|error|content|title|root_cause|evidence|tried|next_step|reply|unchecked|pull_request_body|diff)$/;

/** A stage can redact only the secrets that it holds. This redacts the dispatcher's too. */
export function redactEvent(event: RunEvent): RunEvent {
  const json = JSON.stringify(event, function (this: object, key, value: unknown) {
    // A record's `evidence` is under its digest, and quotes no value.
    return PROSE.test(key) && value !== undefined && !('digests' in this) ? redactAll(value) : value;
  });
  return JSON.parse(json) as RunEvent;
}
