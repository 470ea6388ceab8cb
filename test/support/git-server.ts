import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

/** Git's own HTTP backend for the bare repositories under `root`, on loopback, until the test ends. */
export async function startGitServer(
  root: string,
  onRequest?: (request: IncomingMessage) => void,
): Promise<string> {
  const server = createServer((request, response) => {
    onRequest?.(request);
    const [PATH_INFO, QUERY_STRING = ''] = (request.url ?? '').split('?');
    const backend = spawn('git', ['http-backend'], {
      env: {
        PATH: process.env.PATH,
        GIT_PROJECT_ROOT: root,
        GIT_HTTP_EXPORT_ALL: '1',
        // With a user, it takes pushes.
        REMOTE_USER: 'midwatch',
        REQUEST_METHOD: request.method,
        CONTENT_TYPE: request.headers['content-type'],
        HTTP_CONTENT_ENCODING: request.headers['content-encoding'],
        PATH_INFO,
        QUERY_STRING,
      },
      stdio: ['pipe', 'pipe', 'ignore'],
    });
    request.pipe(backend.stdin.on('error', () => {}));
    void buffer(backend.stdout).then((output) => {
      const end = output.indexOf('\r\n\r\n');
      const head = output.subarray(0, end).toString();
      const header = (name: string) => new RegExp(`^${name}: (\\S+)`, 'm').exec(head)?.[1];
      response.writeHead(Number(header('Status') ?? 200), { 'content-type': header('Content-Type') ?? '' });
      response.end(output.subarray(end + 4));
    });
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}
