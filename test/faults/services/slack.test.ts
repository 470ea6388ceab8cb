import { expect, it } from 'vitest';
import { SEND_TIMEOUT_MS } from '../../../orchestrator/notify/notifier.js';
import { incident, outbox, REPORT } from '../../orchestrator/notify/harness.js';
import { fastClock } from '../../support/fast-clock.js';
import { faultProxy, FAULTS } from '../../support/fault-proxy.js';
import { startSlack } from '../../support/slack-server.js';

const clock = fastClock(1);

it.each(FAULTS)(
  'keeps one thread through a %s of the post, the search, the edit and the reply',
  async (fault) => {
    const slack = await startSlack();
    const proxy = await faultProxy(slack.url, () => clock.skip(SEND_TIMEOUT_MS));
    const box = await outbox({ ...slack.env, SLACK_API_URL: `${proxy.url}/api/` });

    proxy.fail(/postMessage/, fault);
    await box.send(incident());
    // Slack has surely not taken a post that it limited, so only that needs no search.
    proxy.fail(/history/, fault);
    await box.after(60_000);
    await box.after(60_000);
    proxy.fail(/update/, fault);
    await box.send(incident({ report: REPORT }));
    proxy.fail(/postMessage/, fault);
    await box.after(60_000);
    await box.after(60_000);

    expect(proxy.injected()).toBe(fault === '429' ? 3 : 4);
    expect(slack.posts()).toMatchObject([{ text: 'Fix ready for review: shop / orders' }]);
    expect(slack.replies()).toHaveLength(1);
    expect(await box.undelivered()).toBe(0);
    expect(box.logs.filter((line) => line.includes('will be tried again'))).toHaveLength(proxy.injected());
    await expect.poll(proxy.hung).toBe(0);
  },
);
