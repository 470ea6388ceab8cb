import { describeImpact, type Proof } from '../../lib/contracts/proof.js';
import { hashTag } from '../../orchestrator/notify/notifier.js';
import { partsMessage } from '../../orchestrator/notify/slack/blocks.js';
import { slackClient } from '../../orchestrator/notify/slack/client.js';
import { findTagged, postTagged } from '../../orchestrator/notify/slack/tagged.js';
import { line, type Part } from '../../orchestrator/notify/wording.js';
import type { ActionContext } from './judge.js';

const MAX_LINES = 5;
const LOOK_BACK_MS = 24 * 3600_000;

export async function notifySlack(context: ActionContext, proof: Proof, channel: string, token: string) {
  const { env, name, event } = context;
  const client = slackClient({ ...env, SLACK_BOT_TOKEN: token });
  const tag = hashTag(name, event.html_url, event.head.sha);
  // The comment records what was sent. This covers a run that could not write the comment, if the bot can read history.
  if (await findTagged(client, { channel }, tag, Date.now() - LOOK_BACK_MS).catch(() => undefined)) return;

  const affected = (proof.consumers ?? [])
    .filter(({ impact }) => impact === 'broken' || impact === 'distorted')
    .map(
      ({ name, impact, owners }) => `${name}: ${describeImpact(impact)} (${owners.join(', ') || 'no owner'})`,
    );
  const parts: Part[] = [
    { label: 'Verdict', text: `${proof.verdict}${proof.without_data ? ' (data not checked)' : ''}` },
    ...listPart('Consumers', affected),
    ...listPart('Drift', proof.drift?.map(({ message }) => message) ?? []),
    { label: 'Pull request', text: event.html_url, style: 'link' },
  ];
  const title = line(`${proof.severity}: ${event.title}`, 140);
  const footer = `${name} · ${event.github.owner}/${event.github.repo} · ${event.head.sha.slice(0, 10)}`;
  await postTagged(client, { channel }, tag, partsMessage({ title, parts, footer }));
}

function listPart(label: string, items: string[]): Part[] {
  const lines = items.slice(0, MAX_LINES).map((item) => line(item, 300));
  if (items.length > MAX_LINES) lines.push(`And ${items.length - MAX_LINES} more.`);
  return lines.length > 0 ? [{ label, text: lines.join('\n') }] : [];
}
