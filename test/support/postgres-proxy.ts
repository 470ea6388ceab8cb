import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { onTestFinished } from 'vitest';

/** With `cut after`, the server has acted on the statement. A `hang` lasts as long as its connection. */
export type WireFault = 'hang' | 'cut before' | 'cut after';

/** Stands between a client and the loopback PostgreSQL at `target`, until the test ends. */
export async function postgresProxy(target: string, onHang = () => {}) {
  const { hostname, port, username, pathname } = new URL(target);
  const [clients, hung] = [new Set<Socket>(), new Set<Socket>()];
  let plan: { statement: RegExp; fault: WireFault | (() => Promise<void>) } | undefined;
  let isDown = false;

  function relay(client: Socket): void {
    const upstream = connect(Number(port), hostname).on('error', () => {});
    clients.add(client.on('error', () => {}));
    client.on('close', () => {
      for (const set of [clients, hung]) set.delete(client);
      upstream.destroy();
    });
    upstream.pipe(client);
    client.on('data', (chunk: Buffer) => {
      if (hung.has(client)) return;
      const fault = plan?.statement.test(chunk.toString('latin1')) ? plan.fault : undefined;
      if (fault) plan = undefined;
      if (typeof fault === 'function') return void fault().then(() => upstream.write(chunk));
      if (fault === 'cut before') return void client.resetAndDestroy();
      if (fault === 'hang') {
        hung.add(client);
        return onHang();
      }
      if (fault)
        upstream
          .unpipe(client)
          .once('data', () => client.resetAndDestroy())
          .resume();
      upstream.write(chunk);
    });
  }

  const server = createServer({ noDelay: true }, (client) =>
    isDown ? client.resetAndDestroy() : relay(client),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const cutAll = () => clients.forEach((client) => client.destroy());
  onTestFinished(() => {
    server.close();
    cutAll();
  });

  return {
    url: `postgres://${username}@127.0.0.1:${(server.address() as AddressInfo).port}${pathname}`,
    /** The next statement that matches meets the fault, or waits for the function. */
    fail: (statement: RegExp, fault: NonNullable<typeof plan>['fault']) => void (plan = { statement, fault }),
    isPending: () => plan !== undefined,
    setDown(down: boolean) {
      isDown = down;
      if (down) cutAll();
    },
    /** Hung connections that their client has not closed. */
    hung: () => hung.size,
  };
}
