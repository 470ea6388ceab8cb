// Which dashboards a failure leaves stale or wrong, so that the reader knows whether it can wait.
import { type AffectedExposure, EXPOSURE_STATES } from '../../lib/contracts/exposures.js';
import { clipWords, type Passage } from '../../lib/summary/word-budget.js';
import { number } from '../../lib/util/text.js';
import type { IncidentNotice } from '../store/notice.js';
import { line, list, type Part } from './parts.js';

const STATES: Record<AffectedExposure['state'], string> = {
  wrong: 'Wrong (data fails a test)',
  may_be_down: 'Down or stale (its view fails)',
  probably_stale: 'Stale, possibly wrong',
  stale: 'Stale',
};
const MAX_NAMED = 6;
const MAX_IN_THREAD = 25;

export function dashboardsPassage({ exposures, report }: IncidentNotice): Passage {
  const unknown = report ? 'Not known: midwatch did not trace what this failure affects.' : 'Not known yet.';
  const none = 'None known: the project declares no dashboard downstream of this failure.';
  const lead = exposures ? describeGroups(exposures) || none : unknown;
  return { label: 'Dashboards', lead, isEssential: true };
}

/** For the thread. The run may have corrected the first message, and an edit notifies nobody. */
export function allDashboards({ exposures = [] }: IncidentNotice): Part[] {
  const lines = exposures.map((each) => `${STATES[each.state]}: ${describeExposure(each)}`);
  return list('Dashboards', lines, MAX_IN_THREAD);
}

function groupByState(exposures: AffectedExposure[]) {
  const states = EXPOSURE_STATES.filter((state) => exposures.some((each) => each.state === state));
  const share = exposures.length <= MAX_NAMED ? MAX_NAMED : Math.floor(MAX_NAMED / states.length);
  return states.map((state) => {
    const all = exposures.filter((each) => each.state === state);
    return { state, named: all.slice(0, share), more: all.length - share };
  });
}

function describeGroups(exposures: AffectedExposure[]): string {
  const lines = groupByState(exposures).map(({ state, named, more }) => {
    const names = named.map(describeExposure).join(', ');
    return `${STATES[state]}: ${names}${more > 0 ? ` and ${number(more)} more` : ''}.`;
  });
  return lines.join('\n');
}

function describeExposure({ name, type = 'dashboard', owner = 'no owner' }: AffectedExposure): string {
  const short = (text: string, words: number, limit: number) => clipWords(line(text, limit), words);
  return `${short(name, 3, 80)} (${type === 'dashboard' ? '' : `${short(type, 1, 12)}, `}${short(owner, 3, 50)})`;
}
