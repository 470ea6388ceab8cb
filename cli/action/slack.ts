import type { Proof } from '../../lib/contracts/proof.js';
import { dataPassage } from '../../lib/summary/data.js';
import { describeConsumer, isFlagged } from '../../lib/summary/proof.js';
import { listPassage } from '../../lib/summary/word-budget.js';
import { hashTag } from '../../orchestrator/notify/notifier.js';
import { fitSummary, line, link } from '../../orchestrator/notify/parts.js';
import { partsMessage } from '../../orchestrator/notify/slack/blocks.js';
import { slackClient } from '../../orchestrator/notify/slack/client.js';
import { findTagged, postTagged } from '../../orchestrator/notify/slack/tagged.js';

import type { ActionContext } from './judge.js';

const LOOK_BACK_MS = 24 * 3600_000;

export async function notifySlack(context: ActionContext, proof: Proof, channel: string, token: string) {
  const { env, name, event } = context;
  const client = slackClient({ ...env, SLACK_BOT_TOKEN: token });
  const tag = hashTag(name, event.html_url, event.head.sha);
  // The comment records what was sent. This covers a run that could not write the comment, if the bot can read history.
  if (await findTagged(client, { channel }, tag, Date.now() - LOOK_BACK_MS).catch(() => undefined)) return;

  const passages = [
    { label: 'Verdict', lead: `${proof.verdict}${proof.without_data ? ' (data not checked)' : ''}` },
    dataPassage(proof),
    listPassage('Consumers', (proof.consumers ?? []).filter(isFlagged).map(describeConsumer)),
    listPassage('Drift', proof.drift?.map(({ message }) => message) ?? []),
  ];
  const title = line(`${proof.severity}: ${event.title}`, 140);
  const footer = `${name} · ${event.github.owner}/${event.github.repo} · ${event.head.sha.slice(0, 10)}`;
  const summary = fitSummary({ title, footer }, passages, link('Pull request', event.html_url));
  await postTagged(client, { channel }, tag, partsMessage(summary));
}
