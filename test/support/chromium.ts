import { existsSync } from 'node:fs';
import { delimiter, resolve } from 'node:path';

const NAMES = ['chromium', 'chromium-browser', 'google-chrome'];

/** Where there is none, vitest.config.ts leaves out the test files with `chromium` in their name. */
export function chromiumPath(): string | undefined {
  const folders = (process.env.PATH ?? '').split(delimiter);
  const onPath = NAMES.flatMap((name) => folders.map((folder) => resolve(folder, name)));
  return [process.env.TEST_CHROMIUM ?? '', ...onPath].find(existsSync);
}

export async function launchChromium() {
  const { chromium } = await import('playwright-core');
  return chromium.launch({
    executablePath: chromiumPath(),
    args: [
      '--disable-gpu',
      '--disable-quic',
      '--no-first-run',
      '--disable-background-networking',
      '--disable-component-update',
      '--disable-sync',
      '--no-proxy-server',
      // Whatever else it tries, it can look up no host but this one.
      '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost',
    ],
  });
}
