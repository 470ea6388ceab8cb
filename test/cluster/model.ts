import type { Part, Script } from '../support/messages-server.js';
import { brokenExample } from '../support/pipelines.js';

const JOIN = 'on r.station_id = s.id';
const IN_FORCE = `${JOIN}\n    and r.ride_date >= s.valid_from\n    and (r.ride_date < s.valid_until or s.valid_until is null)`;
const LOOK: Part[] = [{ tool: 'query', input: { sql: 'select count(*) from raw.stations' } }];
const FIX: Part[] = [
  { tool: 'edit_file', input: { path: 'marts/rides.sql', old_text: JOIN, new_text: IN_FORCE } },
  {
    tool: 'finish',
    input: {
      outcome: 'pull_request',
      title: 'Join rides to the station of the day',
      root_cause: 'raw.stations keeps history.',
      evidence: [],
      next_step: 'Review it.',
    },
  },
];

/**
 * A failure that only the agent fixes. The model answers once, then thinks until `answer` is called,
 * which holds the pod in `repair` for as long as a test needs.
 */
export async function slowModel() {
  let answer = () => {};
  const released = new Promise<void>((resolve) => (answer = resolve));
  let requests = 0;
  const script: Script = async (_, index) => {
    requests = index + 1;
    return index === 0 ? LOOK : released.then(() => FIX);
  };
  const plan = { script, example: await brokenExample('sql', 'move-station') };
  return { plan, answer, requests: () => requests };
}
