// The commands on a run's page. Each must work as it is pasted.
import { html } from 'hono/html';
import { shellQuote } from '../../../../lib/util/text.js';
import { listApprovers } from '../../../chains/chains.js';
import { revertCommandLine } from '../../../pull-requests/revert.js';
import type { EndedRun } from '../../../store/run.js';
import type { RunView } from '../../../store/run-views.js';
import { command, type Content, note, words } from '../parts.js';

/** How a reader reaches this server. */
export interface ServerAddress {
  /** The path that every link starts with. */
  base: string;
  url: string;
  needsToken: boolean;
  /** MIDWATCH_HOME, if it is set. */
  home?: string;
}

const TOKEN_NOTE = 'Your shell needs `MIDWATCH_TOKEN`, the token that you signed in with.';

export function approvalCommands(server: ServerAddress, run: EndedRun): Content {
  const step = run.request.next?.[run.report.outcome];
  const [first, ...others] = listApprovers({ step, run });
  const as = first ? ` --as ${shellQuote(first)}` : '';
  const approve = `midwatch approve ${run.id} --url ${shellQuote(server.url)}${as}`;
  const needsFeedback = step?.after === 'feedback';
  const notes = [
    others.length > 0 && `Put your own name after \`--as\`: ${others.join(', ')} may decide too.`,
    needsFeedback && 'Put your own instructions after `--feedback`.',
    server.needsToken && TOKEN_NOTE,
  ];
  return [
    command(needsFeedback ? `${approve} --feedback 'Go ahead as diagnosed.'` : approve),
    html`<p>Or reject it:</p>`,
    command(`${approve} --reject`),
    note(notes.some(Boolean) && words(notes.filter(Boolean).join(' '))),
  ];
}

/** A manual run is reverted where it ran, since the server may not be allowed to publish. */
export function revertCommand(server: ServerAddress, view: RunView): Content {
  const { id, request, destination } = findProposer(view);
  if (destination)
    return [
      command(revertCommandLine(id, request.publish, server.url)),
      note(server.needsToken && words(TOKEN_NOTE)),
    ];
  const home = server.home ? `MIDWATCH_HOME=${shellQuote(server.home)} ` : '';
  return [
    command(home + revertCommandLine(id, request.publish)),
    note('This run was started from a terminal. Run the command on that machine.'),
  ];
}

/** The run that opened the pull request which this one is about. */
export function findProposer({ run, related }: RunView): RunView['run'] {
  const { mode, earlier } = run.request;
  if (mode !== 'follow_up' && mode !== 'verify') return run;
  return related.find((other) => other.run.id === earlier?.run_id)?.run ?? run;
}
