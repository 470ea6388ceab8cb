import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { simpleParser, type ParsedMail } from 'mailparser';
import { SMTPServer } from 'smtp-server';
import { onTestFinished } from 'vitest';

const PASSWORD = 'mail/p@ss-for-tests';
const refusal = (responseCode: number, message: string) =>
  Object.assign(new Error(message), { responseCode });

/** A real SMTP server that wants a login, until the test ends. */
export async function startSmtp({ host = '127.0.0.1' } = {}) {
  const mails: (ParsedMail & { recipients: string[] })[] = [];
  /** The reply code for addresses that it does not take. */
  const refused = new Map<string, number>();
  const state = { down: false };
  const server = new SMTPServer({
    disabledCommands: ['STARTTLS'],
    allowInsecureAuth: true,
    disableReverseLookup: true,
    closeTimeout: 100,
    onConnect: (_session, done) => done(state.down ? refusal(421, 'Try later') : undefined),
    onAuth: ({ password }, _session, done) =>
      password === PASSWORD ? done(null, { user: 'midwatch' }) : done(refusal(535, 'Wrong password')),
    onRcptTo({ address }, _session, done) {
      const code = refused.get(address);
      done(code ? refusal(code, 'Not this mailbox') : undefined);
    },
    onData(stream, { envelope }, done) {
      simpleParser(stream).then((mail) => {
        mails.push({ ...mail, recipients: envelope.rcptTo.map(({ address }) => address) });
        done();
      }, done);
    },
  });
  // A killed client resets its connection.
  server.on('error', () => {});
  await once(server.listen(0, host), 'listening');
  onTestFinished(() => new Promise<void>((resolve) => server.close(resolve)));

  const { port } = server.server.address() as AddressInfo;
  const url = `smtp://midwatch:${encodeURIComponent(PASSWORD)}@${host}:${port}`;
  return {
    url,
    port,
    env: { SMTP_URL: url, MIDWATCH_EMAIL_FROM: 'midwatch <midwatch@example.com>' },
    mails,
    refused,
    setDown: (down: boolean) => void (state.down = down),
  };
}
