import { listEmailRecipients } from '../../store/outbox.js';
import { type CheckResults, type Deployment, distinct, fail, failure, ok, skip, warn } from '../check.js';
import { sendTestAlert } from '../test-alert.js';

const CHECK_SERVER = 'Check the host, port and login in SMTP_URL. Port 465 needs smtps://.';
const CHECK_ADDRESS = 'Check the address, and that the server lets MIDWATCH_EMAIL_FROM send.';

export async function* checkEmail({ config, pipelines, env, sendTest }: Deployment): CheckResults {
  const { workflows } = config;
  const listed = distinct(workflows.flatMap(({ notifications }) => notifications?.email ?? []));
  const owners = distinct(
    [...workflows, ...pipelines].flatMap(({ owner }) => listEmailRecipients({ owner })),
  );
  if (!env.SMTP_URL?.trim()) {
    const nextStep = 'Set SMTP_URL and MIDWATCH_EMAIL_FROM.';
    if (listed.length > 0) return yield fail(`No email can be sent to ${listed.join(', ')}.`, nextStep);
    return yield owners.length > 0
      ? warn('Owners get no email.', nextStep)
      : skip('No workflow names an address.');
  }
  const { EmailNotifier, readSender, smtpTransport } = await import('../../notify/email/email-notifier.js');
  const { from } = readSender(env);
  const verified = await smtpTransport(env)
    .verify()
    .then(
      () => ok(`The mail server accepts SMTP_URL. Mail is from ${from}.`),
      failure('Cannot use the mail server', CHECK_SERVER),
    );
  yield verified;
  if (!sendTest || verified.status !== 'ok') return;

  // Not to each pipeline's owner, of whom there may be hundreds.
  const addresses = distinct(
    workflows.flatMap(({ notifications, owner }) => listEmailRecipients({ ...notifications, owner })),
  );
  if (addresses.length === 0)
    yield warn('There is nobody to send a test to.', 'Set "notifications.email" in a workflow.');
  for (const address of addresses) {
    yield await sendTestAlert(new EmailNotifier(env, () => {}), { email: [address] }).then(
      () => ok(`Sent a test alert to ${address}.`),
      failure(`Cannot send to ${address}`, CHECK_ADDRESS),
    );
  }
}
