import { randomUUID } from 'node:crypto';
import type { Notifier } from '../notify/notifier.js';
import type { Audience } from '../store/notice.js';

/** Bypasses the outbox, so that a failure shows here and nothing is left to be sent later. */
export async function sendTestAlert(notifier: Notifier, audience: Audience): Promise<void> {
  const text = 'Someone ran midwatch doctor --send-test. Nothing has failed.';
  await notifier.deliver({
    notice: { kind: 'alert', id: randomUUID(), audience, title: 'Test alert', text },
    memory: {},
    remember: async () => {},
  });
}
