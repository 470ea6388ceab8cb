import type { WebClient } from '@slack/web-api';
import { type CheckResults, type Deployment, distinct, fail, failure, ok, skip, warn } from '../check.js';
import { sendTestAlert } from '../test-alert.js';

const REINSTALL = 'Add it to the Slack app, and reinstall the app.';
const INVITE = "Check the channel's name, and invite the app to it. A private channel needs its id.";

export async function* checkSlack({ config, env, sendTest }: Deployment): CheckResults {
  const audiences = config.workflows.flatMap(({ notifications: { slack, on_call } = {}, owner }) =>
    slack ? [{ slack, who: on_call ?? owner }] : [],
  );
  const channels = distinct(audiences.map(({ slack }) => slack));
  if (!env.SLACK_BOT_TOKEN?.trim()) {
    return yield channels.length > 0
      ? fail(`Nothing can be posted to ${channels.join(', ')}.`, 'Set SLACK_BOT_TOKEN.')
      : skip('No workflow names a channel.');
  }
  const client = (await import('../../notify/slack/client.js')).slackClient(env);
  let scopes: string[];
  try {
    const { user, team, response_metadata } = await client.auth.test();
    scopes = response_metadata?.scopes ?? [];
    yield ok(`Signed in to ${team} as ${user}.`);
  } catch (error) {
    const nextStep = "Set SLACK_BOT_TOKEN to the app's bot token, and check the network.";
    return yield failure('Cannot sign in', nextStep)(error);
  }
  if (!scopes.includes('chat:write')) yield fail('The scope chat:write is missing.', REINSTALL);
  if (channels.length === 0)
    yield warn('No workflow names a channel.', 'Set "notifications.slack" in a workflow.');
  for (const channel of channels)
    yield await checkChannel(client, channel, scopes).catch(failure(channel, INVITE));
  for (const who of distinct(audiences.map((audience) => audience.who)))
    yield await checkMention(client, who);
  if (!sendTest) return;

  const { SlackNotifier } = await import('../../notify/slack/slack-notifier.js');
  for (const slack of channels) {
    yield await sendTestAlert(new SlackNotifier(env, () => {}), { slack }).then(
      () => ok(`Sent a test alert to ${slack}.`),
      failure(`Cannot post to ${slack}`, INVITE),
    );
  }
}

async function checkChannel(client: WebClient, name: string, scopes: string[]) {
  if (!scopes.includes('channels:read') && !scopes.includes('groups:read')) {
    return warn(`Cannot look ${name} up without channels:read, so a crash may repeat a message.`, REINSTALL);
  }
  const channel = await (await import('../../notify/slack/client.js')).findChannel(client, name);
  if (!channel || channel.is_archived) return fail(`${name} was not found, or is archived.`, INVITE);
  if (!channel.is_member) {
    return scopes.includes('chat:write.public')
      ? warn(`The app cannot read ${name}, so a crash may repeat a message.`, 'Invite the app to it.')
      : fail(`The app is not in ${name}.`, 'Invite the app to it.');
  }
  const history = channel.is_private ? 'groups:history' : 'channels:history';
  return scopes.includes(history)
    ? ok(`The app is in ${name}.`)
    : warn(`Without the scope ${history}, a crash may repeat a message in ${name}.`, REINSTALL);
}

async function checkMention(client: WebClient, who: string) {
  const { findMention } = await import('../../notify/slack/client.js');
  if (await findMention(client, who).catch(() => undefined)) return ok(`${who} can be mentioned.`);
  return warn(
    `${who} cannot be mentioned, so nobody is notified of an outcome.`,
    `Set "on_call" to a member's email address (scope users:read.email) or a group's handle (usergroups:read).`,
  );
}
